"""The chain of many labels. A token costs K + the pairs of labels that have weights."""

from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from loglinear.engine.arrays import Array, round_up
from loglinear.engine.blocks import EDGES
from loglinear.engine.jit import inline, kernel
from loglinear.engine.layout import Grid
from loglinear.engine.vectors import LANES, item
from loglinear.limits import require
from loglinear.structures import beam, lockstep
from loglinear.structures.base import Scores, Structure
from loglinear.structures.chain import Chain
from loglinear.structures.links import MANY_LABELS, Links

# By the size of a float. 1 + (exp(edge) − 1) loses e^−edge units of rounding error, and terms that
# underflow can later be favoured by the square of e^edge.
_LOWEST, _HIGHEST = {4: -6.0, 8: -14.0}, {4: 26.0, 8: 280.0}
_SPARE = 20.0  # float64's rounding error is e^20 times less than that of a result in float32
_DENSEST = 1 / 3  # of the K² pairs; past it, a product with the whole matrix is quicker


class SparseScores(Scores):
    """`edges` has a column for each link. `penalties` are added to every pair of labels."""

    links: Links
    penalties: Array | None = None

    def _replace(self, **changes: Any) -> Self:
        other = type(self)(*Scores(*self)._replace(**changes))
        other.links, other.penalties = self.links, self.penalties
        return other

    def walk(self, labelling: Array, add: Array, totals: Array) -> None:
        Scores(self.nodes, self.edges[:0], *self[2:]).walk(labelling, add, totals)
        _walk_links((self.edges, self.bounds), self.links, labelling, add, totals)


class SparseChain(Chain):
    """A `Chain` in which every pair of labels that is not among the `links` scores 0."""

    workspace = None  # type: ignore[assignment]  # not `Visitable`: it needs many sequences at once

    def __init__(self, links: Links) -> None:
        self.links = links

    def widths(self, labels: int) -> tuple[int, int]:
        return round_up(labels), round_up(len(self.links.pairs) + LANES)

    def blank(self, bounds: Array, labels: int, dtype: DTypeLike, own_edges: bool) -> Scores:
        size = 2 * 8 * int(bounds[-1]) * self.widths(labels)[EDGES] * own_edges  # and a copy
        require(size, "conditioned transitions", "cut long sequences into pieces")
        scores = SparseScores(*super().blank(bounds, labels, dtype, own_edges))
        scores.links = self.links
        return scores

    def marginals(self, scores: Scores, weights: Array) -> Array:
        nodes, edges = scores[:2]
        if self.links.are_all and not lockstep.fills_lanes(scores.bounds):
            return super().marginals(Scores(*scores), weights)
        lowest, highest, size = edges.min(initial=0), edges.max(initial=0), edges.itemsize
        if lowest > _LOWEST[size] and highest < _HIGHEST[size]:
            return lockstep.marginals(scores, self.links, weights)
        if nodes.dtype == np.float64:
            return self._densely(scores, weights)
        wide = scores.astype(np.float64)
        if lowest > _LOWEST[size] - _SPARE and highest < _HIGHEST[8]:
            log_z = lockstep.marginals(wide, self.links, weights)
        else:
            log_z = self._densely(wide, weights)
        nodes[:], edges[:] = wide[:2]
        return log_z

    def _densely(self, scores: Scores, weights: Array) -> Array:
        """With all K² edges, so for one example at a time if each site has its own."""
        (nodes, edges, bounds, k), pairs, chain = scores, self.links.pairs, Chain()
        shared, log_z = len(edges) == 1, np.zeros(len(weights))
        for first, last in pairwise((0, len(weights)) if shared else range(len(bounds))):
            sites = slice(bounds[first], bounds[last])
            own = edges[slice(None) if shared else sites, : len(pairs)]
            dense = chain.blank(bounds[first : last + 1] - bounds[first], k, float, not shared)
            dense.edges[:, pairs] = own
            log_z[first:last] = chain.marginals(
                dense._replace(nodes=nodes[sites]), weights[first:last]
            )
            own[:] = dense.edges[:, pairs]
        edges[:, len(pairs) :] = 0
        return log_z

    def penalise(self, scores: Scores, penalties: Array) -> None:
        assert isinstance(scores, SparseScores)
        super().penalise(scores._replace(edges=scores.edges[:0]), penalties)
        scores.penalties = penalties if scores.penalties is None else scores.penalties + penalties

    def best(self, scores: Scores) -> Array:
        return self.n_best(scores, 1)[0][0]

    def n_best(self, scores: Scores, n: int) -> tuple[Array, Array]:
        assert isinstance(scores, SparseScores)
        background = np.zeros((1, scores.labels)) if scores.penalties is None else scores.penalties
        return beam.n_best(scores, self.links, background, n)


def has_many_labels(structure: Structure, labels: int) -> bool:
    """Whether it is a plain chain with too many labels to pay K² for each token."""
    return type(structure) is Chain and labels > MANY_LABELS


def narrowed(labels: int, grids: list[Grid], own_edges: bool) -> tuple[Chain, list[Grid]]:
    """The chain on the pairs that have any weight, and the grids to match."""
    edges, linked = [grid for grid in grids if grid.target == EDGES], np.zeros(labels**2, bool)
    for grid in edges:
        linked[grid.all_pairs() % labels**2] = True
    if own_edges and linked.all():
        return Chain(), grids
    if linked.mean() > _DENSEST and not own_edges:
        return SparseChain(Links.of(np.arange(labels**2), labels)), grids
    chain = SparseChain(Links.of(pairs := np.flatnonzero(linked), labels))
    width = chain.widths(labels)[EDGES]
    return chain, [grid.narrowed(pairs, width) if grid in edges else grid for grid in grids]


@inline
def _find(links: Links, j: int, k: int) -> int:
    """The number of the link from j to k, or −1."""
    if j < 0:
        return -1
    e, size = links.leaving[j], links.leaving[j + 1] - links.leaving[j]
    while size > 1:
        half = size >> 1
        e, size = e + half * (item(links.targets, e + half) <= k), size - half
    return e if size and links.targets[e] == k else -1


@kernel
def _walk_links(
    chains: tuple[Array, Array], links: Links, labelling: Array, add: Array, totals: Array
) -> None:
    edges, bounds = chains
    for i in range(len(bounds) - 1):
        for site in range(bounds[i] + 1, bounds[i + 1]):
            j, k, row = labelling[site - 1], labelling[site], min(site, len(edges) - 1)
            e = _find(links, j, k)
            if e >= 0 and len(add):
                edges[row, e] += add[i]
            elif e >= 0:
                totals[i] += edges[row, e]
