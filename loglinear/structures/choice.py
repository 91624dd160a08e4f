"""Choice: y is one of an example's candidates. Each is a site with a single score."""

import numpy as np
from numpy.typing import DTypeLike

from loglinear.engine.arrays import Array
from loglinear.engine.jit import inline, kernel
from loglinear.engine.rows import SparseRows
from loglinear.structures.base import Scores
from loglinear.structures.enumeration import Enumeration


class _Scores(Scores):
    def limit(self, allowed: SparseRows) -> None:
        """Rule out the candidates whose rows are empty."""
        self.nodes[allowed.sizes == 0] = -np.inf


class Choice(Enumeration, name="Choice"):
    """The structure of a choice among candidates: Z is a sum over the sites of an example."""

    labels_every_site = False

    def widths(self, labels: int) -> tuple[int, int]:
        return labels, 0

    def blank(self, bounds: Array, labels: int, dtype: DTypeLike, own_edges: bool) -> Scores:
        return _Scores(*super().blank(bounds, labels, dtype, own_edges))

    def marginals(self, scores: Scores, weights: Array) -> Array:
        # Candidates do not fill whole vectors, so all are exponentiated together.
        cells, bounds = scores.nodes.reshape(-1), scores.bounds * scores.labels
        log_z, sums = np.empty(len(weights)), np.empty(len(weights))
        _subtract_maxima(cells, bounds, log_z)
        _normalise(np.exp(cells, out=cells), bounds, weights, sums)
        return log_z + np.log(sums)


@inline
def _cells(bounds: Array, i: int) -> range:
    return range(np.uintp(bounds[i]), np.uintp(bounds[i + 1]))


@kernel
def _subtract_maxima(cells: Array, bounds: Array, maxima: Array) -> None:
    for i in range(len(maxima)):
        top = cells[bounds[i]]
        for at in _cells(bounds, i):
            top = max(top, cells[at])
        for at in _cells(bounds, i):
            cells[at] -= top
        maxima[i] = top


@kernel
def _normalise(cells: Array, bounds: Array, weights: Array, sums: Array) -> None:
    for i in range(len(weights)):
        mass = 0.0
        for at in _cells(bounds, i):
            mass += cells[at]
        factor, sums[i] = weights[i] / mass, mass
        for at in _cells(bounds, i):
            cells[at] *= factor
