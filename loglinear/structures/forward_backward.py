"""Forward-backward. Both kernels overwrite scores with weighted marginals, as `Structure` asks."""

import math
from typing import Any

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.engine.jit import inline, kernel
from loglinear.engine.vectors import (
    LANES,
    exp,
    largest,
    load,
    maximum,
    store,
    total,
    zeros16,
    zeros32,
)

_RUN = 64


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
def _strip(rows: Array, t: int, matrix: Array, labels: int, k: int, zero: Any) -> Any:
    """Columns from k of rows[t] · matrix, as four sums that do not wait for each other."""
    width = matrix.shape[1]
    a = b = c = d = zero
    for i in range(0, labels, 4):
        at, row, j = i * width + k, np.uintp(t), np.uintp(i)
        a += load(matrix, at, zero) * rows[row, j]
        b += load(matrix, at + width, zero) * rows[row, j + np.uintp(1)]
        c += load(matrix, at + 2 * width, zero) * rows[row, j + np.uintp(2)]
        d += load(matrix, at + 3 * width, zero) * rows[row, j + np.uintp(3)]
    return (a + b) + (c + d)


@inline
def _multiply(rows: Array, t: int, matrix: Array, labels: int, out: Array, at: int) -> None:
    """out[at:] ← rows[t] · matrix."""
    width = matrix.shape[1]
    for k in range(0, width - 31, 32):
        store(out, at + k, _strip(rows, t, matrix, labels, k, zeros32(out)))
    if width & 16:
        store(out, at + width - 16, _strip(rows, t, matrix, labels, width - 16, zeros16(out)))


@inline
def _count_strip(
    alpha: Array, beta: Array, lo: int, hi: int, counts: Array, i: int, k: int, zero: Any
) -> None:
    width, j = counts.shape[1], np.uintp(i)
    at = i * width + k
    a = b = c = d = zero
    for t in range(lo, hi):
        message, row = load(beta, t * width + k, zero), np.uintp(t - 1)
        a += message * alpha[row, j]
        b += message * alpha[row, j + np.uintp(1)]
        c += message * alpha[row, j + np.uintp(2)]
        d += message * alpha[row, j + np.uintp(3)]
    store(counts, at, load(counts, at, zero) + a)
    store(counts, at + width, load(counts, at + width, zero) + b)
    store(counts, at + 2 * width, load(counts, at + 2 * width, zero) + c)
    store(counts, at + 3 * width, load(counts, at + 3 * width, zero) + d)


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


@kernel
def scaled(
    nodes: Array,
    edges: Array,
    bounds: Array,
    labels: int,
    weights: Array,
    log_z: Array,
    alpha: Array,
    beta: Array,
    sums: Array,
    forward: Array,
    backward: Array,
    counts: Array,
    totals: Array,
) -> None:
    """With eₜ = exp(nodes[t] − its maximum), M = exp(edges) and cₜ = Σαₜ:

    αₜ = (αₜ₋₁ · M) ⊙ eₜ / cₜ₋₁        bₜ₋₁ = M · βₜ        βₜ = eₜ ⊙ bₜ / cₜ
    p(yₜ) = αₜ ⊙ bₜ / cₜ              p(yₜ₋₁, yₜ) = (αₜ₋₁ / cₜ₋₁)ᵀ · βₜ ⊙ M

    Dividing by c a step late keeps the sum and the division off the critical path.
    """
    zero, width, shared = zeros16(nodes), nodes.shape[1], len(edges) == 1
    tail, uncarried = width - LANES, 0
    for k in range(LANES):
        beta[0, k] = 0 if tail + k < labels else -np.inf
    padding = load(beta, 0, zero)
    if shared:
        _exponentiate(edges, 0, labels, forward, backward)
    for n in range(len(weights)):
        start, length = bounds[n], bounds[n + 1] - bounds[n]
        base, logs, product = start * width, 0.0, 1.0
        for at in range(base, base + length * width, width):
            top = load(nodes, at + tail, zero) + padding
            store(nodes, at + tail, top)
            for k in range(0, tail, LANES):
                top = maximum(top, load(nodes, at + k, zero))
            shift = largest(top)
            for k in range(at, at + width, LANES):
                store(nodes, k, exp(load(nodes, k, zero) - shift))
            logs += shift

        scale = zero + 1
        for t in range(length):
            if t > 0:
                if not shared:
                    _exponentiate(edges, start + t, labels, forward, backward)
                _multiply(alpha, t - 1, forward, labels, alpha, t * width)
            mass = zero
            for at in range(t * width, (t + 1) * width, LANES):
                message = load(nodes, base + at, zero)
                if t > 0:
                    message = load(alpha, at, zero) * (message * scale)
                store(alpha, at, message)
                mass += message
            sums[t] = total(mass)
            scale = 1 / (zero + sums[t])
            product *= sums[t]
            if not 1e-100 < product < 1e100:
                logs, product = logs + math.log(product), 1.0
        log_z[n] = logs + math.log(product)

        for t in range(length - 1, -1, -1):
            if t < length - 1:
                if not shared:
                    _exponentiate(edges, start + t + 1, labels, forward, backward)
                _multiply(beta, t + 1, backward, labels, beta, t * width)
            scale = 1 / (zero + sums[t])
            for at in range(t * width, (t + 1) * width, LANES):
                future = load(beta, at, zero) if t < length - 1 else zero + 1
                past = load(alpha, at, zero) * (scale * weights[n])
                store(beta, at, future * (load(nodes, base + at, zero) * scale))
                store(alpha, at, past)
                store(nodes, base + at, past * future)
            # Shared edges are counted a run of tokens at a time, as one matrix product.
            if t < length - 1 and (t % _RUN == 0 or not shared):
                lo, hi = t + 1, min(length, t + 1 + _RUN) if shared else t + 2
                for i in range(0, labels, 4):
                    for k in range(0, width - 31, 32):
                        _count_strip(alpha, beta, lo, hi, counts, i, k, zeros32(nodes))
                    if width & 16:
                        _count_strip(alpha, beta, lo, hi, counts, i, tail, zero)
                uncarried += hi - lo
                if not shared:
                    _flush(counts, totals, forward, edges, start + lo)
                elif uncarried >= 4 * _RUN:
                    _carry(counts, totals)
                    uncarried = 0
        if length and not shared:
            _flush(counts, totals, forward, edges, start)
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
