"""The steps of dual ascent. `logs` holds log α, and `table` W, both padded as the scores are.

The length of the tuple `lanes` is the width of the vectors.
"""

import math

from loglinear.engine.arrays import Array
from loglinear.engine.jit import inline, kernel
from loglinear.engine.kernels import expect_row, prefetch_row, score_row
from loglinear.engine.vectors import (
    exp,
    largest,
    load,
    maximum,
    minimum,
    prefetch,
    store,
    total,
    zeros_as,
)

NEVER = -60.0  # the logarithm of a probability too small to matter
SETTLED = 0.1  # what a Newton step leaves unsolved, (q + 1) · β · step², that hardly matters


@inline
def _log_probabilities(
    indptr: Array,
    ids: Array,
    values: Array,
    table: Array,
    bias: Array,
    lanes: tuple[int, ...],
    i: int,
    out: Array,
) -> None:
    """out[0] ← log p(· | xᵢ)."""
    zero, width = zeros_as(out, lanes), len(bias)
    for k in range(0, width, len(lanes)):
        store(out, k, load(bias, k, zero))
    score_row(ids, values, indptr[i], indptr[i + 1], table, out, 0)
    top, mass = load(out, 0, zero), zero
    for k in range(len(lanes), width, len(lanes)):
        top = maximum(top, load(out, k, zero))
    shift = largest(top)
    for k in range(0, width, len(lanes)):
        mass += exp(load(out, k, zero) - shift)
    for k in range(0, width, len(lanes)):
        store(out, k, load(out, k, zero) - shift - math.log(total(mass)))


@kernel
def believe(
    indptr: Array,
    ids: Array,
    values: Array,
    table: Array,
    bias: Array,
    lanes: tuple[int, ...],
    logs: Array,
    scratch: Array,
) -> None:
    """α ← p."""
    for i in range(len(logs)):
        _log_probabilities(indptr, ids, values, table, bias, lanes, i, scratch)
        for k in range(len(bias)):
            logs[i, k] = max(scratch[0, k], NEVER)


@kernel
def measure(
    indptr: Array,
    ids: Array,
    values: Array,
    table: Array,
    bias: Array,
    lanes: tuple[int, ...],
    logs: Array,
    gold: Array,
    weights: Array,
    order: Array,
    scratch: Array,
    gaps: Array,
    losses: Array,
) -> None:
    """gaps ← s · KL(α ‖ p), and losses ← −s · log p(gold)."""
    zero, width = zeros_as(logs, lanes), len(bias)
    for i in order:
        _log_probabilities(indptr, ids, values, table, bias, lanes, i, scratch)
        divergence = zero
        for k in range(0, width, len(lanes)):
            u, log_p = load(logs, i * width + k, zero), maximum(load(scratch, k, zero), -1e9)
            # α·(u − log p) − α + p is never negative, so rounding in Σα cannot hide a gap.
            divergence += exp(u) * (u - log_p - 1) + exp(log_p)
        gaps[i], losses[i] = weights[i] * total(divergence), -weights[i] * scratch[0, gold[i]]


@kernel
def visit(
    indptr: Array,
    ids: Array,
    values: Array,
    table: Array,
    bias: Array,
    lanes: tuple[int, ...],
    logs: Array,
    gold: Array,
    weights: Array,
    order: Array,
    scratch: Array,
    stiffness: Array,
    variance: float,
    give: float,
) -> None:
    """The best new β solves log β + q·β = log p + q·α − ν with Σβ = 1, where q is the stiffness.

    Newton's method finds u = log β and ν together, from max(α, p): the root lies between the two.
    Rows of `scratch`: the right-hand side, α, β, and the step.
    """
    zero, width = zeros_as(logs, lanes), len(bias)
    for n in range(len(order)):
        i, later = order[n], order[min(n + 2, len(order) - 1)]
        prefetch(logs, later * width)
        prefetch_row(indptr, ids, values, later)
        _log_probabilities(indptr, ids, values, table, bias, lanes, i, scratch)
        q, row = zero + stiffness[i], i * width
        for k in range(0, width, len(lanes)):
            u, log_p = load(logs, row + k, zero), maximum(load(scratch, k, zero), NEVER)
            alpha, start = exp(u), maximum(u, log_p)
            store(scratch, k, log_p + q * alpha)
            store(scratch, width + k, alpha)
            store(scratch, 2 * width + k, exp(start))
            store(logs, row + k, start)
        for _ in range(50):
            mass = slope = zero
            for k in range(0, width, len(lanes)):
                beta, u = load(scratch, 2 * width + k, zero), load(logs, row + k, zero)
                damping = 1 / (1 + q * beta)
                step = (load(scratch, k, zero) - u - q * beta) * damping
                store(scratch, 3 * width + k, step)
                store(scratch, 2 * width + k, damping)
                mass, slope = mass + beta * (1 + step), slope + beta * damping
            nu, mass, unrest = (total(mass) - 1) / total(slope), zero, zero
            for k in range(0, width, len(lanes)):
                step = load(scratch, 3 * width + k, zero) - load(scratch, 2 * width + k, zero) * nu
                u = load(logs, row + k, zero)
                step = minimum(step, minimum(0 - u, 4 - 0.5 * u))
                beta = exp(u + step)
                store(logs, row + k, maximum(u + step, NEVER))
                store(scratch, 2 * width + k, beta)
                mass, unrest = (
                    mass + beta,
                    maximum(unrest, step * step * (q * beta + beta)),
                )
            if largest(unrest) < SETTLED:
                break
        shift = math.log(total(mass))
        for k in range(0, width, len(lanes)):
            u = load(logs, row + k, zero) - shift
            store(logs, row + k, u)
            # β is rounded just as the next visit will find it, or W would drift away from α.
            change = (load(scratch, width + k, zero) - exp(u)) * weights[i]
            store(bias, k, load(bias, k, zero) + change * give)
            store(scratch, k, change * variance)
        expect_row(ids, values, indptr[i], indptr[i + 1], table, scratch, 0, False)
