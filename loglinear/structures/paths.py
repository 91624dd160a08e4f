"""What the chain and the lattice share: outputs are paths of labelled arcs across positions.

In a chain, site t is the one arc from position t to t + 1.
"""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.engine.jit import inline, kernel
from loglinear.limits import require
from loglinear.structures.base import Scores, Structure


class Paths(Structure):
    """A structure with constraints, partial labels and n best outputs."""

    linked = partial = True

    @abstractmethod
    def as_arcs(self, scores: Scores) -> tuple[Array, Array, Array]:
        """Each example's length, and each site's start and stop, either of which is −1 if it is
        not an arc. Stops never fall. It may overwrite the scores, to bring them onto the arcs."""

    def penalise(self, scores: Scores, penalties: Array) -> None:
        """Add penalties[previous, next] to the scores; index K is the start, or the end."""
        _penalise(*scores, penalties)

    def n_best(self, scores: Scores, n: int) -> tuple[Array, Array]:
        """Labellings of the arcs (n × sites), best first, and their scores (n × examples; −inf
        past the last). May overwrite the scores."""
        (lengths, starts, stops), k = self.as_arcs(scores), scores.labels
        longest, sites = int(lengths.max()), len(scores.nodes)
        n = min(n, (2 * k) ** min(longest, 64))  # each unit has a label, and a cut or none
        require(8 * n * (sites + 5 * k * (longest + 1)), f"the {n:,} best outputs", "ask for fewer")
        shape = longest + 1, k, n
        lists = _Lists(
            np.empty((longest + 1, k, n + 1)),
            np.empty((*shape, 2), np.int64),
            np.empty(shape),
            np.empty(shape, np.int64),
            np.empty(k, np.int64),
        )
        labellings, totals = np.full((n, sites), -1), np.full((len(lengths), n), -np.inf)
        _n_best(scores[:3], (lengths, starts, stops), lists, labellings, totals)
        return labellings, totals.T


@kernel
def _penalise(nodes: Array, edges: Array, bounds: Array, labels: int, penalties: Array) -> None:
    for e in range(len(edges)):
        for i in range(labels):
            for k in range(labels):
                edges[e, i * labels + k] += penalties[i, k]
    for n in range(len(bounds) - 1):
        for k in range(labels if bounds[n + 1] > bounds[n] else 0):
            nodes[bounds[n], k] += penalties[labels, k]
            nodes[bounds[n + 1] - 1, k] += penalties[k, labels]


class _Lists(NamedTuple):
    """For each position and label, n paths, best first. A *pointer* is label · n + rank."""

    ending: Array  # the scores of the paths that end there with the label, then one −inf
    ways: Array  # the last arc of each, and a pointer among the paths that end at its start
    entering: Array  # the scores of the paths that go on from there to the label
    sources: Array  # a pointer for each of those
    taken: Array


@inline
def _merge(lists: _Lists, p: int, edge: Array, k: int, scores: Array, pointers: Array) -> None:
    """The best paths that end at p, with their edges to label k unless that is −1."""
    labels, n = len(lists.taken), len(scores)
    for j in range(labels):
        lists.taken[j] = 0
    for rank in range(n):
        highest, label = -np.inf, 0
        for j in range(labels):
            score = lists.ending[p, j, lists.taken[j]] + (edge[j * labels + k] if k >= 0 else 0)
            if score > highest:
                highest, label = score, j
        scores[rank], pointers[rank] = highest, label * n + lists.taken[label]
        lists.taken[label] += 1


@inline
def _extend(lists: _Lists, arc: int, start: int, stop: int, k: int, score: float) -> None:
    """Merge the paths through an arc into those that end at its stop, in place, from the worst."""
    old, ways, new = lists.ending[stop, k], lists.ways[stop, k], lists.entering[start, k]
    kept = added = 0
    for _ in range(len(new)):
        better = new[added] + score > old[kept]
        kept, added = kept + (not better), added + better
    while added:
        to = kept + added - 1
        if kept and old[kept - 1] < new[added - 1] + score:
            kept -= 1
            old[to], ways[to, 0], ways[to, 1] = old[kept], ways[kept, 0], ways[kept, 1]
        else:
            added -= 1
            old[to], ways[to, 0], ways[to, 1] = (
                new[added] + score,
                arc,
                lists.sources[start, k, added],
            )


@kernel
def _n_best(
    scores: tuple[Array, Array, Array],
    arcs: tuple[Array, Array, Array],
    lists: _Lists,
    labellings: Array,
    totals: Array,
) -> None:
    (nodes, edges, bounds), (lengths, starts, stops) = scores, arcs
    labels, n = len(lists.taken), len(labellings)
    for i, length in enumerate(lengths):
        if length == 0:
            totals[i, 0] = 0.0
            continue
        for p, k, rank in np.ndindex(length + 1, labels, n + 1):
            lists.ending[p, k, rank] = -np.inf
        for k, rank in np.ndindex(labels, n):
            lists.entering[0, k, rank] = -np.inf if rank else 0.0
        merged = 0  # shared edges are applied once at each position, own ones for each arc
        for arc in range(bounds[i], bounds[i + 1]):
            start, stop, edge = starts[arc], stops[arc], edges[min(arc, len(edges) - 1)]
            if start < 0 or stop < 0:
                continue
            for p in range(merged + 1 if len(edges) == 1 else max(start, 1), start + 1):
                for k in range(labels):
                    _merge(lists, p, edge, k, lists.entering[p, k], lists.sources[p, k])
            merged = max(merged, start)
            for k in range(labels):
                _extend(lists, arc, start, stop, k, nodes[arc, k])
        _merge(lists, length, edges[0], -1, totals[i], lists.sources[length, 0])
        for rank in range(n):
            p, pointer = length if totals[i, rank] > -np.inf else 0, lists.sources[length, 0, rank]
            while p:
                label, place = divmod(pointer, n)
                arc, pointer = lists.ways[p, label, place, 0], lists.ways[p, label, place, 1]
                labellings[rank, arc], p = label, starts[arc]
