"""The arcs of a batch of lattices, and scores that carry them."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.engine.jit import kernel
from loglinear.engine.rows import SparseRows
from loglinear.structures.base import Scores


class Graph(NamedTuple):
    """Which stretch of its example each site stands for. A *unit* is a character or a token.

    An example of n units has three runs of sites: n for "a segment starts with this unit", its
    arcs in order of stop and then of start, and n for "a segment ends with this unit". A segment
    labels one site of each run, so what depends on one end alone is scored once and not for each
    arc. `stops` is −1 in the first run, and `starts` in the last.
    """

    lengths: Array  # n, for each example
    starts: Array
    stops: Array
    limits: SparseRows | None = None  # the labels that each site may take; an empty row allows all
    barred: Array | None = None  # the arcs that partial labels rule out

    @property
    def is_arc(self) -> Array:
        """For each site, whether it is an arc."""
        return (self.starts >= 0) & (self.stops >= 0)

    def between(self, first: int, last: int, lo: int, hi: int) -> "Graph":
        """A view of the examples from `first` to `last`, whose sites run from `lo` to `hi`."""
        return Graph(
            self.lengths[first:last],
            self.starts[lo:hi],
            self.stops[lo:hi],
            self.limits and self.limits.between(lo, hi),
            None if self.barred is None else self.barred[lo:hi],
        )

    def relabelled(self, numbers: Array) -> "Graph":
        """With label k renumbered to `numbers[k]`."""
        if self.limits is None:
            return self
        ids = numbers[self.limits.ids].astype(np.uint32)
        return self._replace(limits=self.limits._replace(ids=ids))

    def carried_by(self, scores: Scores) -> "GraphScores":
        """The same tables, with this graph."""
        carrier = GraphScores(*scores)
        carrier.graph = self
        return carrier

    def labellings(self, sites: range, labels: int, stop: int | None = None) -> Iterator[list[int]]:
        """Every output of the example with these sites, as far as `stop`, by brute force."""
        units = int(self.stops[sites[-1]]) if sites else 0
        stop = units if stop is None else stop
        if not stop:
            yield [-1] * len(sites)
        for place, arc in enumerate(sites):
            if (start := int(self.starts[arc])) >= 0 and self.stops[arc] == stop:
                listed = self.limits.between(arc, arc + 1).ids.tolist() if self.limits else []
                for label in listed or range(labels):
                    for before in self.labellings(sites, labels, start):
                        before[start] = before[place] = before[stop - 1 - units] = label
                        yield before


class GraphScores(Scores):
    """The scores of lattices. Only arcs have edges, and column K of the nodes is in use: it is
    added whatever the site's label, so its marginal is the sum of the row's others."""

    graph: Graph

    def _replace(self, **changes: Any) -> Self:
        return self.graph.carried_by(Scores(*self)._replace(**changes))  # type: ignore[return-value]

    def limit(self, allowed: SparseRows) -> None:
        super().limit(allowed)
        if self.graph.barred is not None:
            self.nodes[self.graph.barred, : self.labels] = -np.inf

    def walk(self, labelling: Array, add: Array, totals: Array) -> None:
        sites = np.flatnonzero(labelling >= 0)  # few, and a test of each in turn is a toss-up
        _walk(self[:4], self.graph[1:3], (sites, labelling), add, totals)


@kernel
def _walk(
    scores: tuple[Array, Array, Array, int],
    ends: tuple[Array, Array],
    labelled: tuple[Array, Array],
    add: Array,
    totals: Array,
) -> None:
    (nodes, edges, bounds, k), (starts, stops), (sites, labelling), n = scores, ends, labelled, 0
    for i in range(len(bounds) - 1):
        previous, total, amount = -1, 0.0, nodes.dtype.type(add[i] if len(add) else 0)
        while n < len(sites) and sites[n] < bounds[i + 1]:
            site, n = np.uintp(sites[n]), n + 1
            label = labelling[site]
            if len(add):
                nodes[site, label] += amount
                nodes[site, k] += amount
            else:
                total += np.float64(nodes[site, label]) + nodes[site, k]
            if starts[site] >= 0 and stops[site] >= 0:
                edge = site if len(edges) > 1 else np.uintp(0)
                if previous >= 0 and len(add):
                    edges[edge, previous * k + label] += amount
                elif previous >= 0:
                    total += edges[edge, previous * k + label]
                previous = label
        if not len(add):
            totals[i] = total
