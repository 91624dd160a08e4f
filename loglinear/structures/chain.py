"""The linear chain: y gives every token a label, and neighbouring labels interact."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from loglinear.engine.arrays import Array, aligned_zeros
from loglinear.structures import forward_backward, viterbi
from loglinear.structures.base import Scores, Structure

# Scaling flushes terms below the smallest float, and edges whose scores span R can later favour
# such a term by at most e^2R. These spans keep what is lost below rounding error.
_SAFE_SPAN = {4: 32.0, 8: 300.0}


class Chain(Structure, name="Chain"):
    """The structure of a linear-chain CRF."""

    linked = partial = True

    def sites(self, x: Any) -> Sequence[Any]:
        if type(x) is list:
            return x
        if isinstance(x, str | bytes | dict):
            raise TypeError(
                f"a sequence must be a list of tokens, not a {type(x).__name__}: "
                "pass [tokens], or split each text"
            )
        return x if hasattr(x, "shape") or isinstance(x, list | tuple) else list(x)

    def labelling(self, x: Any, y: Any) -> Sequence[Any]:
        if isinstance(y, str | bytes | dict) or not isinstance(y, Iterable):
            raise TypeError(f"each y must be a list with a label for each token, not {y!r:.60}")
        return y.tolist() if hasattr(y, "tolist") else list(y)

    def labellings(self, sites: int, labels: int) -> Iterable[Sequence[int]]:
        return itertools.product(range(labels), repeat=sites)

    def marginals(self, scores: Scores, weights: Array) -> Array:
        nodes, edges, bounds, _ = scores
        span, longest = forward_backward.extent(edges, bounds)
        safe = span < _SAFE_SPAN[nodes.itemsize]
        if not safe and nodes.dtype == np.float32:
            wide = scores.astype(np.float64)
            log_z = self.marginals(wide, weights)
            nodes[:], edges[:] = wide[:2]
            return log_z
        log_z, width = np.zeros(len(weights)), nodes.shape[1]
        abreast = forward_backward.ABREAST if safe else 1
        messages = aligned_zeros((2, (longest + 1) * abreast, width), nodes.dtype)
        matrices = aligned_zeros((3, width, width), nodes.dtype)
        if safe:
            groups = _groups(bounds, abreast if len(edges) == 1 else 1)
            scales, totals = (
                np.empty(longest * abreast, nodes.dtype),
                np.zeros((scores.labels,) * 2),
            )
            scratch = *messages, scales, *matrices, totals
            forward_backward.scaled(*scores, weights, log_z, groups, *scratch)
        else:
            forward_backward.in_log_space(*scores, weights, log_z, *messages, matrices[0])
        return log_z

    def best(self, scores: Scores) -> Array:
        labelling = np.empty(len(scores.nodes), np.int64)
        viterbi.best(*scores, labelling)
        return labelling

    def penalise(self, scores: Scores, penalties: Array) -> None:
        """Add penalties[previous, next] to the scores; index K is the start, or the end."""
        viterbi.penalise(*scores, penalties)

    def n_best(self, scores: Scores, n: int) -> tuple[Array, Array]:
        """Labellings (n × sites), best first, and scores (n × examples; −inf past the last)."""
        longest = int(np.diff(scores.bounds).max())
        n = min(n, scores.labels ** min(longest, 64))
        labellings = np.zeros((n, len(scores.nodes)), np.int64)
        totals = np.full((n, len(scores.bounds) - 1), -np.inf)
        lists = np.empty((2, scores.labels, n + 1))
        pointers = np.empty((longest + 1, scores.labels, n), np.int64)
        viterbi.n_best(
            *scores, labellings, totals, lists, pointers, np.empty(scores.labels, np.int64)
        )
        return labellings, totals


def _groups(bounds: Array, size: int) -> Array:
    """Sequences of like length, `size` to a row, longest first. −1 fills the rows."""
    order = (bounds[:-1] - bounds[1:]).argsort()
    groups = np.full((-(-len(order) // size), forward_backward.ABREAST), -1)
    groups[:, :size].flat[: len(order)] = order
    return groups
