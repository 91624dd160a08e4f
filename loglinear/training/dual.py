"""Dual coordinate ascent, for a classifier on sparse features with a Gaussian prior.

Each example has a distribution α over the labels, and W = Σ s · x ⊗ (gold − α) / l2. A visit makes
one α optimal given the rest and updates that example's rows of W. The duality gap is
Σ s · KL(α ‖ p), so it says both when to stop and which examples most need a visit.
"""

import functools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from loglinear.engine.arrays import Array, aligned_zeros, dot, round_up
from loglinear.engine.blocks import SparseBlock
from loglinear.engine.jit import inline, kernel
from loglinear.engine.kernels import expect_row, score_row
from loglinear.engine.rows import join, stack
from loglinear.engine.threads import run_groups
from loglinear.engine.vectors import (
    LANES,
    exp,
    largest,
    load,
    maximum,
    minimum,
    prefetch,
    store,
    total,
    zeros16,
)
from loglinear.training.gap import Iterate, bias_reach
from loglinear.training.objective import Objective
from loglinear.training.prior import Prior

_NEVER = -60.0  # the logarithm of a probability too small to matter
_WORK_AT_ONCE = 1 << 27  # multiplications between chances for Ctrl-C
_RECENTRINGS = 3  # of the bias, in each iteration
_BIAS_SHARE = 0.02  # the bias moves as a feature would that had this share of ‖x‖²
_SETTLED = 0.02  # a squared Newton step in log β below which the next would hardly matter


def suits(objective: Objective, prior: Prior) -> bool:
    """Whether the problem has the form that this solver needs."""
    batches, problem = objective.shards.in_memory(), objective.problem
    grids = [grid for grid in problem.layout.grids if grid.size]
    return (
        problem.structure.enumerated
        and batches is not None
        and all(isinstance(block, SparseBlock) for batch in batches for block in batch.blocks)
        and all(grid.whole for grid in grids)
        and [grid.size for grid in grids[:-1]] == [prior.free] * bool(prior.free)
        and prior.free < prior.size
        and not prior.l1
        and prior.weakest > 0
    )


class DualAscent:
    """Keeps its dual variables between calls, so that a path of priors starts warm."""

    def __init__(self, objective: Objective, prior: Prior, threads: int, seed: int) -> None:
        self.objective = objective
        batches, layout = objective.shards.in_memory() or [], objective.problem.layout
        number = max(n for n, grid in enumerate(layout.grids) if grid.size)
        blocks: Any = [[b for b in batch.blocks if b.operand == number + 1] for batch in batches]
        self.rows = stack([join([block.rows for block in some]) for some in blocks])
        if len(blocks[0]) > 1:
            self.rows = self.rows.merged()
        self.rows = self.rows._replace(values=self.rows.values.astype(objective.dtype, copy=False))
        # An attribute with a stronger prior than the weakest is one with smaller values.
        self.shrink = np.ones((1, 1), objective.dtype)
        if isinstance(prior.l2, np.ndarray):
            each = prior.l2[prior.free :: layout.grids[number].columns]
            self.shrink = np.sqrt(prior.weakest / each).astype(objective.dtype)[:, None]
            self.rows = self.rows._replace(
                values=self.rows.full_values() * self.shrink[self.rows.ids, 0]
            )
        self.gold = np.concatenate([batch.gold for batch in batches])
        self.weights = np.concatenate([batch.weights for batch in batches])
        self.sizes, self.norms = self.rows.sizes, self.rows.squared_norms()
        self.grid, self.threads, self.random = (
            layout.grids[number],
            threads,
            np.random.default_rng(seed),
        )
        self.table, self.l2 = self.grid.blank(objective.dtype), 0.0
        width = round_up(self.grid.columns)
        self.logs = aligned_zeros((len(self.gold), width), objective.dtype)  # log α
        self.logs[:] = _NEVER
        self.logs[np.arange(len(self.gold)), self.gold] = 0
        self.bias = np.full(width, -1e30, objective.dtype)  # padding gets no probability
        self.bias[: self.grid.columns] = 0
        self.residual = np.zeros(self.grid.columns)  # Σ s · (gold − α), which a free bias makes 0

    def resume(self, prior: Prior, w: Array) -> None:
        """Start from α = p(w), unless the dual objective is lower there than it is with no start."""
        free, prior = prior.free, replace(prior, dtype=w.dtype)
        loss, gradient = self.objective.evaluate(w)
        value, slope = prior.apply(w, loss, gradient)
        if dot(slope, slope) / (2 * prior.weakest) > value:
            return
        self.table, self.bias[:free] = self.grid.spread(w[free:]) / self.shrink, w[:free]
        _believe(*self.rows, self.table, self.bias, self.logs, self._scratch())
        self.l2 = prior.weakest
        self.table = self.grid.spread(gradient[free:])
        self.table *= self.shrink / -self.l2
        self.residual[:free] = -gradient[:free]

    def __call__(self, prior: Prior) -> Iterator[Iterate]:
        """Iterates, each of about one pass of visits and one of scoring."""
        l2, k, weights = prior.weakest, self.grid.columns, self.weights
        if self.l2:
            self.table *= self.l2 / l2
        self.l2 = l2
        # A free bias is a constraint on the dual: a proximal term, moved to each new bias, meets it.
        reach = bias_reach(self.objective, l2)
        give = _BIAS_SHARE * reach if prior.free else 0.0
        stiffness = weights * (self.norms / l2 + give)
        chances = (weights > 0).astype(float)
        gaps, losses = np.zeros((2, len(weights)))
        steps = max(1, int(_WORK_AT_ONCE / ((self.sizes.mean() + 20) * self.grid.width)))
        everyone = np.flatnonzero(weights)
        shares = [_slices(part, steps) for part in np.array_split(everyone, self.threads)]
        if self.sizes.sum() * self.grid.width < 1 << 20:
            shares = [[everyone]]
        state = *self.rows, self.table, self.bias, self.logs, self.gold, weights

        def measure(slices: Iterable[Array]) -> None:
            for some in slices:
                _measure(*state, some, self._scratch(), gaps, losses)

        while True:
            visits = (chances + self.random.random(len(chances))).astype(np.int64)
            order = np.repeat(np.arange(len(visits)), visits)
            self.random.shuffle(order)
            for part in np.array_split(order, _RECENTRINGS if give else 1):
                before = self.bias[:k].astype(float)
                for some in _slices(part, steps):
                    _visit(*state, some, self._scratch(), stiffness, 1 / l2, give)
                if give:
                    self.residual += (self.bias[:k] - before) / give
                    self.bias[:k] += give * self.residual
            run_groups(measure, shares)
            flat, gap = self.table.reshape(-1), max(0.0, float(gaps.sum()))
            if give:
                gap += reach * float(self.residual @ self.residual) / 2
            value = float(losses.sum()) + l2 * dot(flat, flat) / 2
            yield Iterate(functools.partial(self._weights, prior.free), value, gap, not give)
            need = np.sqrt(np.maximum(gaps, 0))
            chances = (need / max(need[everyone].mean(), 1e-300) + 0.1) * (weights > 0)

    def _scratch(self) -> Array:
        return np.zeros((4, len(self.bias)), self.bias.dtype)

    def _weights(self, free: int) -> Array:
        w = np.empty(free + self.grid.size, self.table.dtype)
        w[:free] = self.bias[:free] - self.bias[: self.grid.columns].mean()
        rows = w[free:].reshape(-1, self.grid.columns)
        np.multiply(self.table[:, : self.grid.columns], self.shrink, rows)
        return w


def _slices(order: Array, size: int) -> list[Array]:
    return [order[start : start + size] for start in range(0, len(order), size)]


@inline
def _log_probabilities(
    indptr: Array, ids: Array, values: Array, table: Array, bias: Array, i: int, out: Array
) -> None:
    """out[0] ← log p(· | xᵢ)."""
    zero, width = zeros16(out), len(bias)
    for k in range(0, width, LANES):
        store(out, k, load(bias, k, zero))
    score_row(ids, values, indptr[i], indptr[i + 1], table, out, 0)
    top, mass = load(out, 0, zero), zero
    for k in range(LANES, width, LANES):
        top = maximum(top, load(out, k, zero))
    shift = largest(top)
    for k in range(0, width, LANES):
        mass += exp(load(out, k, zero) - shift)
    for k in range(0, width, LANES):
        store(out, k, load(out, k, zero) - shift - math.log(total(mass)))


@kernel
def _believe(
    indptr: Array, ids: Array, values: Array, table: Array, bias: Array, logs: Array, scratch: Array
) -> None:
    """α ← p."""
    for i in range(len(logs)):
        _log_probabilities(indptr, ids, values, table, bias, i, scratch)
        for k in range(len(bias)):
            logs[i, k] = max(scratch[0, k], _NEVER)


@kernel
def _measure(
    indptr: Array,
    ids: Array,
    values: Array,
    table: Array,
    bias: Array,
    logs: Array,
    gold: Array,
    weights: Array,
    order: Array,
    scratch: Array,
    gaps: Array,
    losses: Array,
) -> None:
    """gaps ← s · KL(α ‖ p), and losses ← −s · log p(gold)."""
    zero, width = zeros16(logs), len(bias)
    for i in order:
        _log_probabilities(indptr, ids, values, table, bias, i, scratch)
        divergence = zero
        for k in range(0, width, LANES):
            u, log_p = load(logs, i * width + k, zero), maximum(load(scratch, k, zero), -1e9)
            # α·(u − log p) − α + p is never negative, so rounding in Σα cannot hide a gap.
            divergence += exp(u) * (u - log_p - 1) + exp(log_p)
        gaps[i], losses[i] = weights[i] * total(divergence), -weights[i] * scratch[0, gold[i]]


@kernel
def _visit(
    indptr: Array,
    ids: Array,
    values: Array,
    table: Array,
    bias: Array,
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
    zero, width = zeros16(logs), len(bias)
    for n in range(len(order)):
        i, later = order[n], order[min(n + 2, len(order) - 1)]
        prefetch(logs, later * width)
        for e in range(indptr[later], indptr[later + 1], LANES):
            prefetch(ids, e)
            prefetch(values, e)
        _log_probabilities(indptr, ids, values, table, bias, i, scratch)
        q, row = zero + stiffness[i], i * width
        for k in range(0, width, LANES):
            u, log_p = load(logs, row + k, zero), maximum(load(scratch, k, zero), _NEVER)
            alpha, start = exp(u), maximum(u, log_p)
            store(scratch, k, log_p + q * alpha)
            store(scratch, width + k, alpha)
            store(scratch, 2 * width + k, exp(start))
            store(logs, row + k, start)
        for _ in range(50):
            mass = slope = zero
            for k in range(0, width, LANES):
                beta, u = load(scratch, 2 * width + k, zero), load(logs, row + k, zero)
                damping = 1 / (1 + q * beta)
                step = (load(scratch, k, zero) - u - q * beta) * damping
                store(scratch, 3 * width + k, step)
                store(scratch, 2 * width + k, damping)
                mass, slope = mass + beta * (1 + step), slope + beta * damping
            nu, mass, unrest = (total(mass) - 1) / total(slope), zero, zero
            for k in range(0, width, LANES):
                step = load(scratch, 3 * width + k, zero) - load(scratch, 2 * width + k, zero) * nu
                u = load(logs, row + k, zero)
                step = minimum(step, minimum(0 - u, 4 - 0.5 * u))
                beta = exp(u + step)
                store(logs, row + k, maximum(u + step, _NEVER))
                store(scratch, 2 * width + k, beta)
                mass, unrest = (
                    mass + beta,
                    maximum(unrest, step * step * minimum(1, q * beta + beta)),
                )
            if largest(unrest) < _SETTLED:
                break
        norm = total(mass)
        for k in range(0, width, LANES):
            store(logs, row + k, load(logs, row + k, zero) - math.log(norm))
            beta = load(scratch, 2 * width + k, zero) * (1 / norm)
            change = (load(scratch, width + k, zero) - beta) * weights[i]
            store(bias, k, load(bias, k, zero) + change * give)
            store(scratch, k, change * variance)
        expect_row(ids, values, indptr[i], indptr[i + 1], table, scratch, 0)
