"""The best labelling of a chain: δₜ(k) = maxᵢ (δₜ₋₁(i) + edges[i, k]) + nodes[t, k]."""

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.engine.jit import kernel
from loglinear.engine.vectors import LANES, item, load, maximum, store, zeros16


@kernel
def best(nodes: Array, edges: Array, bounds: Array, labels: int, labelling: Array) -> None:
    """Overwrites nodes with δ. Pointers are not kept: the way back finds each again in K steps."""
    zero, width = zeros16(nodes), nodes.shape[1]
    for n in range(len(bounds) - 1):
        for t in range(bounds[n] + 1, bounds[n + 1]):
            edge = min(t, len(edges) - 1) * edges.shape[1]
            for k in range(0, width, LANES):
                even = odd = zero - np.inf  # two maxima in turn, so that neither waits
                for i in range(labels):
                    way = load(edges, edge + i * labels + k, zero) + item(
                        nodes, (t - 1) * width + i
                    )
                    even, odd = odd, maximum(even, way)
                store(nodes, t * width + k, maximum(even, odd) + load(nodes, t * width + k, zero))
        following = -1
        for t in range(bounds[n + 1] - 1, bounds[n] - 1, -1):
            edge, highest, label = min(t + 1, len(edges) - 1) * edges.shape[1], -np.inf, -1
            for i in range(labels):
                score = item(nodes, t * width + i)
                score += item(edges, edge + i * labels + following) if following >= 0 else 0
                if score > highest:
                    highest, label = score, i
            labelling[t] = following = label
