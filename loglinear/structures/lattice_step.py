"""Dual ascent's proposal for some lattices: the residuals of the model's own distribution."""

import math
from typing import NamedTuple

import numpy as np

from loglinear.engine.jit import inline
from loglinear.engine.vectors import LANES, item, load, store, total, zeros16
from loglinear.structures.forward_backward import exponentiate, span_of, transpose
from loglinear.structures.lattice_sums import SAFE_SPANS, Arcs, Scratch, one_example
from loglinear.structures.protocols import Visit

_LABEL, _START, _STOP = range(_ENTRIES := 3)  # of `Visit.gold`, for each site


class Workspace(NamedTuple):
    """Room for the sums, and for the graph of one example."""

    room: Scratch
    arcs: Arcs


@inline
def _subtract_gold(visit: Visit, first: int, last: int, weight: float) -> float:
    """From the marginals of one example's sites. Returns the score of its gold path."""
    out, labels, previous, score = visit.proposal, visit.labels, -1, 0.0
    for site in range(first, last):
        gold, at = visit.gold[_ENTRIES * site :], visit.shared + site * visit.width
        if gold[_LABEL] >= 0:
            for cell in (at + gold[_LABEL], at + labels):
                out[cell] -= weight
                score += visit.scores[cell]
            if gold[_START] >= 0 and gold[_STOP] >= 0:
                if previous >= 0:
                    out[previous * labels + gold[_LABEL]] -= weight
                    score += visit.scores[previous * labels + gold[_LABEL]]
                previous = gold[_LABEL]
    return score


@inline
def propose(visit: Visit, workspace: Workspace) -> tuple[float, float]:
    """See `Visitable.proposer`."""
    (room, arcs), out, shared, labels = workspace, visit.proposal, visit.shared, visit.labels
    if not span_of(visit.scores, shared) < SAFE_SPANS[out.itemsize // 8]:
        return math.nan, 0.0
    zero, size, loss = zeros16(out), shared + len(visit.gold) // _ENTRIES * visit.width, 0.0
    exponentiate(visit.scores, 0, labels, room.forward)
    transpose(room.forward, labels, room.backward)
    for at in range(0, size, LANES):
        store(out, at, load(visit.scores, at, zero) if at >= shared else zero)
    for i in range(len(visit.weights)):
        first, last = visit.bounds[i] - visit.bounds[0], visit.bounds[i + 1] - visit.bounds[0]
        for site in range(last - first):
            arcs.starts[site] = item(visit.gold, _ENTRIES * (first + site) + _START)
            arcs.stops[site] = item(visit.gold, _ENTRIES * (first + site) + _STOP)
        if last > first:
            arcs.bounds[1], arcs.lengths[0] = last - first, arcs.stops[last - first - 1]
            nodes, weight = out[shared + first * visit.width :], visit.weights[i]
            log_z = one_example(nodes, labels, arcs, np.int64(0), weight, room, visit.width)
            loss += weight * (log_z - _subtract_gold(visit, first, last, weight))
    for j in range(labels):
        for k in range(labels):
            out[j * labels + k] += room.counts[j, k] * room.forward[j, k]
            room.counts[j, k] = 0
    height = zero
    for at in range(0, size, LANES):
        height += load(out, at, zero) * load(visit.scores, at, zero)
    return loss, loss - total(height)
