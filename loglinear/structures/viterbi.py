"""The best labellings of a chain: δₜ(k) = maxᵢ (δₜ₋₁(i) + edges[i, k]) + nodes[t, k]."""

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.engine.jit import kernel
from loglinear.engine.vectors import LANES, load, maximum, store, zeros16


@kernel
def penalise(nodes: Array, edges: Array, bounds: Array, labels: int, penalties: Array) -> None:
    """See `Chain.penalise`."""
    for e in range(len(edges)):
        for i in range(labels):
            for k in range(labels):
                edges[e, i * labels + k] += penalties[i, k]
    for n in range(len(bounds) - 1):
        for k in range(labels if bounds[n + 1] > bounds[n] else 0):
            nodes[bounds[n], k] += penalties[labels, k]
            nodes[bounds[n + 1] - 1, k] += penalties[k, labels]


@kernel
def best(nodes: Array, edges: Array, bounds: Array, labels: int, labelling: Array) -> None:
    """Overwrites nodes with δ. Pointers are not kept: the way back finds each again in K steps."""
    zero, width = zeros16(nodes), nodes.shape[1]
    for n in range(len(bounds) - 1):
        for t in range(bounds[n] + 1, bounds[n + 1]):
            edge = min(t, len(edges) - 1) * edges.shape[1]
            for k in range(0, width, LANES):
                top = zero - np.inf
                for i in range(labels):
                    top = maximum(top, load(edges, edge + i * labels + k, zero) + nodes[t - 1, i])
                store(nodes, t * width + k, top + load(nodes, t * width + k, zero))
        following = -1
        for t in range(bounds[n + 1] - 1, bounds[n] - 1, -1):
            edge, highest, label = min(t + 1, len(edges) - 1), -np.inf, -1
            for i in range(labels):
                score = nodes[t, i] + (edges[edge, i * labels + following] if following >= 0 else 0)
                if score > highest:
                    highest, label = score, i
            labelling[t] = following = label


@kernel
def n_best(
    nodes: Array,
    edges: Array,
    bounds: Array,
    labels: int,
    labellings: Array,
    totals: Array,
    lists: Array,
    pointers: Array,
    taken: Array,
) -> None:
    """Keeps the n best paths into each label, merging the sorted lists of the step before.

    A step past the last token merges all the lists into one. A pointer is label · n + rank.
    """
    n = len(labellings)
    for example in range(len(bounds) - 1):
        start, length = bounds[example], bounds[example + 1] - bounds[example]
        if length == 0:
            totals[0, example] = 0.0
            continue
        for k in range(labels):
            for rank in range(n + 1):
                lists[0, k, rank] = nodes[start, k] if rank == 0 else -np.inf
        for t in range(1, length + 1):
            before, after, edge = lists[(t - 1) & 1], lists[t & 1], min(start + t, len(edges) - 1)
            for k in range(labels if t < length else 1):
                for i in range(labels):
                    taken[i] = 0
                for rank in range(n):
                    highest, label = -np.inf, 0
                    for i in range(labels):
                        score = before[i, taken[i]] + (
                            edges[edge, i * labels + k] if t < length else 0
                        )
                        if score > highest:
                            highest, label = score, i
                    after[k, rank] = highest + (nodes[start + t, k] if t < length else 0)
                    pointers[t, k, rank] = label * n + taken[label]
                    taken[label] += 1
        for rank in range(n):
            totals[rank, example], pointer = lists[length & 1, 0, rank], rank
            for t in range(length if totals[rank, example] > -np.inf else 0, 0, -1):
                pointer = pointers[t, pointer // n, pointer % n]
                labellings[rank, start + t - 1] = pointer // n
