"""The n best labellings of a chain with many labels. They are exact.

Viterbi's δₜ(k) = maxⱼ (δₜ₋₁(j) + edge(j, k)) + nodes[t, k] skips each j that cannot win at any k.
Then a beam of n suffixes goes back, and loses nothing, as δ is the best score before each.
"""

from typing import NamedTuple

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.engine.jit import inline, kernel
from loglinear.engine.vectors import item
from loglinear.limits import require
from loglinear.structures.base import Scores
from loglinear.structures.links import Links


class _Edges(NamedTuple):
    """edge(j, k) is the background's entry, plus the score of their link if they have one."""

    links: Links
    scores: Array  # of the links: a row for each site, or one for all
    highest: Array  # of each such row, and at least 0
    background: Array  # a row for each j, or one for all
    ceilings: Array  # the highest of each such row


class _Beam(NamedTuple):
    """The labels and parents have a row of n for each token of a sequence."""

    labels: Array
    parents: Array  # the rank of the suffix that follows
    totals: Array  # two rows, in turn: the best whole labelling with each suffix
    row: Array  # two rows of K, to work in


def n_best(scores: Scores, links: Links, background: Array, n: int) -> tuple[Array, Array]:
    """See `Paths.n_best`. The edges of `scores` are those of the links."""
    nodes, edges, bounds, k = scores
    longest = int(np.diff(bounds).max(initial=0))
    n = min(n, k ** min(longest, 64))
    require(8 * n * (len(nodes) + 2 * longest), f"the {n:,} best outputs", "ask for fewer")
    labels, parents = np.empty((2, longest, n), np.int64)
    beam = _Beam(labels, parents, np.empty((2, n)), np.empty((2, k), nodes.dtype))
    given = _Edges(links, edges, edges.max(axis=1, initial=0), background, background.max(axis=1))
    labellings, totals = np.full((n, len(nodes)), -1), np.full((n, len(bounds) - 1), -np.inf)
    _n_best((nodes, bounds), given, beam, labellings, totals)
    return labellings, totals


@inline
def _offer(edges: _Edges, site: int, j: int, score: float, floor: float, rows: Array) -> None:
    """rows[0, k] ← max(it, score + edge(j, k)), where no entry is below the floor."""
    links, top, kept, at = edges.links, rows[0], rows[1], min(j, len(edges.background) - 1)
    scores, behind = edges.scores[min(site, len(edges.scores) - 1)], edges.background[at]
    own = range(item(links.leaving, j), item(links.leaving, j + 1))
    for e in own:
        k = item(links.targets, e)
        kept[k] = max(top[k], score + behind[k] + item(scores, e))
    if score + edges.ceilings[at] > floor:
        for label in range(np.uintp(len(top))):
            top[label] = max(top[label], score + behind[label])
    for e in own:
        top[item(links.targets, e)] = kept[item(links.targets, e)]


@inline
def _advance(nodes: Array, site: int, edges: _Edges, rows: Array) -> None:
    """The site's scores ← δ."""
    before, top, leader, floor = nodes[site - 1], rows[0], 0, np.inf
    for k in range(len(top)):
        top[k], leader = -np.inf, k if item(before, k) > item(before, leader) else leader
    _offer(edges, site, leader, before[leader], -np.inf, rows)
    for k in range(len(top)):
        floor = min(floor, item(top, k))
    needed, last = floor - edges.highest[min(site, len(edges.highest) - 1)], len(edges.ceilings) - 1
    for j in range(len(top)):
        if item(before, j) + item(edges.ceilings, min(j, last)) > needed:
            _offer(edges, site, j, before[j], floor, rows)
    for k in range(len(top)):
        nodes[site, k] += top[k]


@inline
def _arriving(nodes: Array, site: int, k: int, edges: _Edges, out: Array) -> None:
    """out[j] ← δ(j) at the site, plus edge(j, k) unless k is −1."""
    links, background = edges.links, edges.background
    stride = background.shape[1] * (len(background) > 1)
    for j in range(len(out)):
        out[j] = nodes[site, j] + (item(background, j * stride + k) if k >= 0 else 0)
    if k >= 0:
        scores = edges.scores[min(site + 1, len(edges.scores) - 1)]
        for m in range(links.entering[k], links.entering[k + 1]):
            out[item(links.sources, m)] += scores[item(links.numbers, m)]


@inline
def _extend(beam: _Beam, t: int, parent: int, scores: Array, offset: float) -> None:
    """Insert a suffix's extensions among the best so far."""
    totals, labels, parents = beam.totals[t & 1], beam.labels[t], beam.parents[t]
    for j in range(len(scores)):
        rank, total = len(totals) - 1, item(scores, j) + offset
        if total > item(totals, rank):
            while rank and total > totals[rank - 1]:
                rank -= 1
                totals[rank + 1], labels[rank + 1] = totals[rank], labels[rank]
                parents[rank + 1] = parents[rank]
            totals[rank], labels[rank], parents[rank] = total, j, parent


@inline
def _go_back(nodes: Array, first: int, length: int, edges: _Edges, beam: _Beam) -> None:
    scores, n = beam.row[0], beam.totals.shape[1]
    for t in range(length - 1, -1, -1):
        totals, later = beam.totals[t & 1], beam.totals[~t & 1]
        for rank in range(n):
            totals[rank] = -np.inf
        if t == length - 1:
            _arriving(nodes, first + t, -1, edges, scores)
            _extend(beam, t, 0, scores, 0.0)
            continue
        for rank in range(n):
            if later[rank] > totals[n - 1]:
                _arriving(nodes, first + t, beam.labels[t + 1, rank], edges, scores)
                highest = -np.inf
                for score in scores:
                    highest = max(highest, score)
                _extend(beam, t, rank, scores, later[rank] - highest)


@kernel
def _n_best(
    chains: tuple[Array, Array], edges: _Edges, beam: _Beam, labellings: Array, totals: Array
) -> None:
    nodes, bounds = chains
    for i in range(len(bounds) - 1):
        first, length = bounds[i], bounds[i + 1] - bounds[i]
        if length == 0:
            totals[0, i] = 0.0
            continue
        for site in range(first + 1, first + length):
            _advance(nodes, site, edges, beam.row)
        _go_back(nodes, first, length, edges, beam)
        for rank in range(len(labellings)):
            totals[rank, i], place = beam.totals[0, rank], rank
            for t in range(length if totals[rank, i] > -np.inf else 0):
                labellings[rank, first + t], place = beam.labels[t, place], beam.parents[t, place]
