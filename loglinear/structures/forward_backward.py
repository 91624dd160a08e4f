"""Forward-backward. Both kernels overwrite scores with weighted marginals, as `Structure` asks."""

import math
from typing import Any

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.engine.jit import inline, kernel
from loglinear.engine.vectors import (
    LANES,
    exp,
    item,
    largest,
    load,
    maximum,
    store,
    total,
    zeros16,
    zeros32,
)

ABREAST = 4  # sequences that step together: they share loads, and hide each other's latency
_RUN = 64  # tokens whose transitions are summed in one go


@kernel
def extent(edges: Array, bounds: Array) -> tuple[float, int]:
    """The span of the edges' scores, and the length of the longest sequence."""
    high = low = zeros16(edges)
    for at in range(0, edges.size, LANES):
        row = load(edges, at, high)
        high, low = maximum(high, row), maximum(low, 0 - row)
    longest = 0
    for i in range(len(bounds) - 1):
        longest = max(longest, bounds[i + 1] - bounds[i])
    return largest(high) + largest(low), longest


@inline
def _strip(
    left: Array, start: int, across: int, along: int, right: Array, terms: int, k: int, zero: Any
) -> Any:
    """Four rows r of Σⱼ left[start + r·across + j·along] · right[j], in the columns from k."""
    a = b = c = d = zero
    for j in range(terms):
        row, at = load(right, j * right.shape[1] + k, zero), start + j * along
        a += row * item(left, at)
        b += row * item(left, at + across)
        c += row * item(left, at + 2 * across)
        d += row * item(left, at + 3 * across)
    return a, b, c, d


@inline
def _put(out: Array, at: int, rows: Any, add: bool) -> None:
    for r in range(4):
        to = at + r * out.shape[1]
        store(out, to, rows[r] + load(out, to, rows[r]) if add else rows[r])


@inline
def _product(
    left: Array,
    start: int,
    across: int,
    along: int,
    right: Array,
    terms: int,
    out: Array,
    row: int,
    add: bool,
) -> None:
    """Four rows of `out` take, or `add`, a matrix product. See `_strip`."""
    width = out.shape[1]
    for k in range(0, width - 31, 32):
        wide = _strip(left, start, across, along, right, terms, k, zeros32(out))
        _put(out, row * width + k, wide, add)
    if width & 16:
        narrow = _strip(left, start, across, along, right, terms, width - 16, zeros16(out))
        _put(out, (row + 1) * width - 16, narrow, add)


@inline
def _exponentiate(edges: Array, e: int, labels: int, forward: Array, backward: Array) -> None:
    """forward ← exp(edges[e]) as a matrix, and backward ← its transpose."""
    zero, width = zeros16(edges), forward.shape[1]
    for i in range(labels):
        for k in range(0, width, LANES):
            store(
                forward, i * width + k, exp(load(edges, e * edges.shape[1] + i * labels + k, zero))
            )
        for k in range(labels):
            backward[k, i] = forward[i, k]


@inline
def _carry(counts: Array, totals: Array) -> None:
    """Move counts into float64. In a large float32 sum, a probability near 1 rounds to 1."""
    for i in range(len(totals)):
        for k in range(len(totals)):
            totals[i, k], counts[i, k] = totals[i, k] + counts[i, k], 0


@inline
def _flush(counts: Array, totals: Array, factors: Array, edges: Array, e: int) -> None:
    """edges[e] ← all that was counted ⊙ factors; counting starts again."""
    _carry(counts, totals)
    labels = len(totals)
    for i in range(labels):
        for k in range(labels):
            edges[e, i * labels + k], totals[i, k] = totals[i, k] * factors[i, k], 0


@inline
def _emit(nodes: Array, site: int, padding: Any, out: Array, row: int) -> float:
    """out[row] ← exp(nodes[site] − its maximum), which is returned."""
    zero, width = zeros16(nodes), nodes.shape[1]
    at, tail = site * width, width - LANES
    top = last = load(nodes, at + tail, zero) + padding
    for k in range(0, tail, LANES):
        top = maximum(top, load(nodes, at + k, zero))
    shift = largest(top)
    for k in range(0, tail, LANES):
        store(out, row * width + k, exp(load(nodes, at + k, zero) - shift))
    store(out, row * width + tail, exp(last - shift))
    return shift


@kernel
def scaled(
    nodes: Array,
    edges: Array,
    bounds: Array,
    labels: int,
    weights: Array,
    log_z: Array,
    groups: Array,
    alpha: Array,
    beta: Array,
    scales: Array,
    forward: Array,
    backward: Array,
    counts: Array,
    totals: Array,
) -> None:
    """With eₜ = exp(nodes[t] − its maximum), M = exp(edges) and cₜ = Σαₜ:

    αₜ = (αₜ₋₁ · M) ⊙ eₜ / cₜ₋₁        bₜ₋₁ = M · βₜ        βₜ = eₜ ⊙ bₜ / cₜ
    p(yₜ) = αₜ ⊙ bₜ / cₜ              p(yₜ₋₁, yₜ) = (αₜ₋₁ / cₜ₋₁)ᵀ · βₜ ⊙ M

    Dividing by c a step late keeps the sum and the division off the critical path. A row of
    `groups` lists sequences, longest first, or −1. Row t · ABREAST + n of α, β and `scales` (1 / c)
    belongs to the nth of them; β holds e until the way back.
    """
    zero, width, shared = zeros16(nodes), nodes.shape[1], len(edges) == 1
    spare, uncarried = len(alpha) - ABREAST, 0
    for k in range(LANES):
        beta[0, k] = 0 if width - LANES + k < labels else -np.inf
    padding = load(beta, 0, zero)
    if shared:
        _exponentiate(edges, 0, labels, forward, backward)
    for group in groups:
        first, longest = bounds[group[0]], bounds[group[0] + 1] - bounds[group[0]]
        for n in range(ABREAST):
            i, shifts = group[n], 0.0
            length = bounds[i + 1] - bounds[i] if i >= 0 else 0
            for t in range(length):
                shifts += _emit(nodes, bounds[i] + t, padding, beta, t * ABREAST + n)
            for t in range(length, longest):
                for k in range(0, width, LANES):
                    store(beta, (t * ABREAST + n) * width + k, zero)
            if length:
                log_z[i] = shifts

        for t in range(longest):
            if t > 0:
                if not shared:
                    _exponentiate(edges, first + t, labels, forward, backward)
                at = (t - 1) * ABREAST * width
                _product(alpha, at, width, 1, forward, labels, alpha, t * ABREAST, False)
            for row in range(t * ABREAST, (t + 1) * ABREAST):
                mass = zero
                for at in range(row * width, (row + 1) * width, LANES):
                    message = load(beta, at, zero)
                    if t > 0:
                        message = load(alpha, at, zero) * (message * item(scales, row - ABREAST))
                    store(alpha, at, message)
                    mass += message
                c = total(mass)
                scales[np.uintp(row)] = nodes.dtype.type(1) / c if c else c

        for t in range(longest - 1, -1, -1):
            following = (t + 1) * ABREAST
            if t < longest - 1:
                if not shared:
                    _exponentiate(edges, first + t + 1, labels, forward, backward)
                _product(beta, following * width, width, 1, backward, labels, alpha, spare, False)
            for n in range(ABREAST):
                i, row = group[n], t * ABREAST + n
                site, end = item(bounds, max(i, 0)) + t, item(bounds, i + 1)
                if site >= end:  # past its end, a sequence's α and β are 0
                    continue
                scale = zero + item(scales, row)
                for k in range(0, width, LANES):
                    at = row * width + k
                    future = load(alpha, (spare + n) * width + k, zero)
                    future = future if site + 1 < end else zero + 1
                    past = load(alpha, at, zero) * (scale * item(weights, i))
                    store(beta, at, future * (load(beta, at, zero) * scale))
                    store(alpha, at, past)
                    store(nodes, site * width + k, past * future)
            # Shared edges are counted a run of tokens at a time, as one matrix product.
            if t < longest - 1 and (t * ABREAST % _RUN == 0 or not shared):
                run = min(_RUN, longest * ABREAST - following) if shared else 1
                for k in range(0, labels, 4):
                    at = t * ABREAST * width + k
                    _product(alpha, at, 1, width, beta[following:], run, counts, k, True)
                uncarried += run
                if not shared:
                    _flush(counts, totals, forward, edges, first + t + 1)
                elif uncarried >= 4 * _RUN:
                    _carry(counts, totals)
                    uncarried = 0
        if longest and not shared:
            _flush(counts, totals, forward, edges, first)

        for n in range(ABREAST):
            i, product = group[n], 1.0
            for t in range(bounds[i + 1] - bounds[i] if i >= 0 else 0):
                product *= item(scales, t * ABREAST + n)
                if not 1e-100 < product < 1e100 or t + 1 == bounds[i + 1] - bounds[i]:
                    log_z[i], product = log_z[i] - math.log(product), 1.0
    if shared:
        _flush(counts, totals, forward, edges, 0)


@inline
def _log_sum(terms: Array, count: int) -> float:
    top = -np.inf
    for k in range(count):
        top = max(top, terms[k])
    mass = 0.0
    for k in range(count):
        mass += math.exp(terms[k] - top)
    return top + math.log(mass)


@kernel
def in_log_space(
    nodes: Array,
    edges: Array,
    bounds: Array,
    labels: int,
    weights: Array,
    log_z: Array,
    alpha: Array,
    beta: Array,
    counts: Array,
) -> None:
    """The same recurrences on logarithms, which cannot underflow: K² exponentials a token."""
    shared, terms, sums = len(edges) == 1, alpha[-1], beta[-1]
    for n in range(len(weights)):
        start, length = bounds[n], bounds[n + 1] - bounds[n]
        for t in range(length):
            edge = edges[0 if shared else start + t]
            for k in range(labels):
                for i in range(labels if t else 0):
                    terms[i] = alpha[t - 1, i] + edge[i * labels + k]
                alpha[t, k] = nodes[start + t, k] + (_log_sum(terms, labels) if t else 0.0)
            mass = _log_sum(alpha[t], labels)
            for k in range(labels):
                alpha[t, k] -= mass
                beta[t, k] = nodes[start + t, k] - mass
            log_z[n] += mass
        for k in range(labels):
            sums[k] = 0.0
        for t in range(length - 1, -1, -1):
            edge = edges[0 if shared else start + t]
            for k in range(labels):
                nodes[start + t, k] = weights[n] * math.exp(alpha[t, k] + sums[k])
                beta[t, k] += sums[k]
            for i in range(labels):
                for k in range(labels):
                    terms[k] = edge[i * labels + k] + beta[t, k]
                    joint = weights[n] * math.exp(alpha[t - 1, i] + terms[k]) if t else 0.0
                    if shared:
                        counts[i, k] += joint
                    else:
                        edge[i * labels + k] = joint
                sums[i] = _log_sum(terms, labels)
    if shared:
        for i in range(labels):
            for k in range(labels):
                edges[0, i * labels + k] = counts[i, k]
