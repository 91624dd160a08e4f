"""The steps of `dual_kernels` for two labels, with numbers in place of vectors.

The two columns of W are opposite, so `table` holds only the second. A row of `logs` need not be
normalised: only its log odds, t = log α₁ − log α₀, counts.
"""

import math
from typing import Any

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.engine.jit import inline, kernel
from loglinear.engine.kernels import prefetch_row
from loglinear.engine.vectors import prefetch
from loglinear.training.dual_kernels import NEVER, SETTLED


@inline
def _log_odds(indptr: Array, ids: Array, values: Array, table: Array, bias: Array, i: int) -> float:
    score = table.dtype.type(0)
    for e in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
        score += table[ids[e]] * values[e] if len(values) else table[ids[e]]
    return 2 * score + bias[1] - bias[0]


def believe(*given: Any) -> None:
    """α ← p."""
    *model, _, logs, _ = given
    order, both = np.arange(len(logs)), np.empty((2, len(logs)), logs.dtype)
    _against_gold(*model, logs, np.zeros_like(order), order, both)
    logs[:, 0], logs[:, 1] = 0, both[1].clip(NEVER, -NEVER)


def measure(*given: Any) -> None:
    """gaps ← s · KL(α ‖ p), and losses ← −s · log p(gold)."""
    *model, _, logs, gold, weights, order, _, gaps, losses = given
    _against_gold(*model, logs, gold, order, both := np.empty((2, len(order)), logs.dtype))
    (t, d), s = both, weights[order]
    log_sum, log_z = np.maximum(both, 0) + np.log1p(np.exp(-np.abs(both)))
    gaps[order], losses[order] = s * (np.exp(t - log_sum) * (t - d) + log_z - log_sum), s * log_z


@kernel
def _against_gold(
    indptr: Array,
    ids: Array,
    values: Array,
    table: Array,
    bias: Array,
    logs: Array,
    gold: Array,
    order: Array,
    out: Array,
) -> None:
    """The log odds of the wrong label, under α and under p."""
    for n, i in enumerate(order):
        sign = 1 - 2 * gold[i]
        out[0, n] = sign * (logs[i, 1] - logs[i, 0])
        out[1, n] = sign * _log_odds(indptr, ids, values, table, bias, i)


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
    """The best new t solves t + q · σ(t) = d + q · α, where d is p's log odds.

    Naming the labels so that the root is negative makes the left side convex there.
    """
    for n in range(len(order)):
        i, later = order[n], order[min(n + 2, len(order) - 1)]
        prefetch(logs, later * len(bias))
        prefetch_row(indptr, ids, values, later)
        t, q = np.float64(logs[i, 1]) - logs[i, 0], 2 * stiffness[i]
        odds = math.exp(t)
        alpha, d = odds / (1 + odds), _log_odds(indptr, ids, values, table, bias, i)
        sign = -1.0 if d + q * alpha > q / 2 else 1.0
        t, d, alpha = sign * t, sign * d, (odds if sign > 0 else 1.0) / (1 + odds)
        beta, highest = alpha, min(max(t, d), 0.0)
        for _ in range(50):
            step = (d - t + q * (alpha - beta)) / (1 + q * beta * (1 - beta))
            before, t = t, max(min(t + step, highest), NEVER)
            odds = math.exp(t)
            beta = odds / (1 + odds)
            if (q + 1) * beta * (t - before) ** 2 < SETTLED:
                break
        logs[i, 0], logs[i, 1] = 0, sign * t
        change = sign * (alpha - beta) * weights[i]
        bias[0], bias[1] = bias[0] - change * give, bias[1] + change * give
        amount = table.dtype.type(change * variance)
        for e in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            table[ids[e]] += amount * values[e] if len(values) else amount
