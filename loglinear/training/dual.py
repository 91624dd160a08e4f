"""Dual coordinate ascent, for a classifier on sparse features with a Gaussian prior.

Each example has a distribution α over the labels, and W = Σ s · x ⊗ (gold − α) / l2. A visit makes
one α optimal given the rest and updates that example's rows of W. The duality gap is
Σ s · KL(α ‖ p), so it says both when to stop and which examples most need a visit.
"""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from loglinear.encoding.minibatch import Minibatch, Problem
from loglinear.engine.arrays import Array, aligned_zeros, dot, offsets, ranges, round_up
from loglinear.engine.blocks import SparseBlock
from loglinear.engine.rows import SparseRows, join, stack
from loglinear.engine.threads import run_groups
from loglinear.engine.vectors import LANES
from loglinear.parallel.disk import FiledRows, SpillingShards
from loglinear.training import dual_binary, dual_kernels
from loglinear.training.gap import Iterate, bias_reach
from loglinear.training.objective import Objective
from loglinear.training.prior import Prior

_WORK_AT_ONCE = 1 << 27  # multiplications between chances for Ctrl-C
_RECENTRINGS = 3  # of the bias, in each iteration
_BIAS_SHARE = 0.02  # the bias moves as a feature would that had this share of ‖x‖²


def suits(objective: Objective, prior: Prior) -> bool:
    """Whether the problem has the form that this solver needs, on this machine."""
    problem, shards = objective.problem, objective.shards
    grids = [grid for grid in problem.layout.grids if grid.size]
    if not (
        problem.structure.enumerated
        and isinstance(shards, SpillingShards)
        and all(grid.whole for grid in grids)
        and [grid.size for grid in grids[:-1]] == [prior.free] * bool(prior.free)
        and prior.weakest > 0
        and not prior.l1
    ):
        return False
    dense, sizes, _ = objective.sum(_survey)
    each = 64 + 4 * round_up(problem.labels) * (shards.in_memory() is not None)  # bytes held
    return not dense and sum(sizes) * each <= shards.budget


def _survey(batches: Iterable[Minibatch], problem: Problem) -> tuple[int, list[int], int]:
    """Blocks that are not sparse, the examples in each batch, and all entries."""
    dense, sizes, entries = 0, [], 0
    for batch in batches:
        blocks = [block for block in batch.blocks if isinstance(block, SparseBlock)]
        dense += len(batch.blocks) - len(blocks)
        entries += sum(len(block.rows.ids) for block in blocks)
        sizes.append(len(batch.weights))
    return dense, sizes, entries


class _Pool(NamedTuple):
    """Batches joined, so that visits can go in random order. `examples` numbers them among all."""

    examples: Array | slice
    rows: SparseRows
    gold: Array
    weights: Array
    norms: Array


class DualAscent:
    """Keeps its dual variables between calls, so that a path of priors starts warm."""

    def __init__(self, objective: Objective, prior: Prior, threads: int, seed: int) -> None:
        assert isinstance(objective.shards, SpillingShards)
        grids, dtype = objective.problem.layout.grids, objective.dtype
        self.objective, self.shards, self.threads = objective, objective.shards, threads
        self.number = max(n for n, grid in enumerate(grids) if grid.size)
        self.grid, self.random = grids[self.number], np.random.default_rng(seed)
        # An attribute with a stronger prior than the weakest is one with smaller values.
        self.shrink = np.ones((1, 1), dtype)
        if isinstance(prior.l2, np.ndarray):
            each = prior.l2[prior.free :: self.grid.columns]
            self.shrink = np.sqrt(prior.weakest / each).astype(dtype)[:, None]
        _, sizes, self.entries = objective.sum(_survey)
        self.starts, self.whole = offsets(sizes), None
        if self.shards.in_memory() is not None:
            self.whole = self._pool(np.arange(len(sizes)))._replace(examples=slice(None))

        self.binary, self.l2 = self.grid.columns == 2, 0.0
        self.steps: Any = dual_binary if self.binary else dual_kernels
        self.table = (
            np.zeros(self.grid.attributes, dtype) if self.binary else self.grid.blank(dtype)
        )
        self.lanes = (0,) * min(self.grid.width, LANES)
        self.bias = np.full(self.grid.width, -1e30, dtype)  # no probability for padding
        self.bias[: self.grid.columns] = 0
        self.residual = np.zeros(self.grid.columns)  # Σ s · (gold − α), which a free bias makes 0
        shape, self.live = (self.starts[-1], len(self.bias)), np.empty(self.starts[-1], bool)
        self.logs: Any = (FiledRows if self.whole is None else aligned_zeros)(shape, dtype)
        for pool in self._pools():
            logs = self.logs[pool.examples]
            logs[:] = dual_kernels.NEVER
            logs[np.arange(len(logs)), pool.gold] = 0
            self.logs[pool.examples], self.live[pool.examples] = logs, pool.weights > 0

    def _pool(self, numbers: Array) -> _Pool:
        batches = [self.shards.item(number) for number in numbers]
        parts = [
            [b.rows for b in batch.blocks if isinstance(b, SparseBlock) and b.operand > self.number]
            for batch in batches
        ]
        rows = stack([join(some) for some in parts])
        rows = rows.merged() if len(parts[0]) > 1 else rows
        values = (
            rows.full_values() * self.shrink[rows.ids, 0] if len(self.shrink) > 1 else rows.values
        )
        rows = rows._replace(values=values.astype(self.objective.dtype, copy=False))
        return _Pool(
            ranges(self.starts[numbers], np.diff(self.starts)[numbers]),
            rows,
            np.concatenate([batch.gold for batch in batches]),
            np.concatenate([batch.weights for batch in batches]),
            rows.squared_norms(),
        )

    def _pools(self) -> Iterable[_Pool]:
        """All the data at once or, if it is on disk, random batches as many as the budget holds."""
        if self.whole is not None:
            return [self.whole]
        order = self.random.permutation(len(self.starts) - 1)
        count = min(len(order), 1 + 48 * self.entries // self.shards.budget)
        return map(self._pool, np.array_split(order, count))

    def resume(self, prior: Prior, w: Array) -> None:
        """Start from α = p(w), unless the dual objective is lower there than with no start."""
        free, prior = prior.free, replace(prior, dtype=w.dtype)
        loss, gradient = self.objective.evaluate(w)
        value, slope = prior.apply(w, loss, gradient)
        if dot(slope, slope) / (2 * prior.weakest) > value:
            return
        self.table, self.bias[:free] = self._spread(w[free:], 1 / self.shrink), w[:free]
        for pool in self._pools():
            logs = self.logs[pool.examples]
            self.steps.believe(*pool.rows, self.table, self.bias, self.lanes, logs, self._scratch())
            self.logs[pool.examples] = logs
        self.l2 = prior.weakest
        self.table = self._spread(gradient[free:], self.shrink / -self.l2)
        self.residual[:free] = -gradient[:free]

    def _spread(self, w: Array, factors: Array) -> Array:
        table = self.grid.spread(w)
        table *= factors
        return (table[:, 1] - table[:, 0]) / 2 if self.binary else table

    def __call__(self, prior: Prior) -> Iterator[Iterate]:
        """Iterates, each of about one pass of visits and one of scoring."""
        if self.l2:
            self.table *= self.l2 / prior.weakest
        self.l2 = prior.weakest
        # A free bias constrains the dual. A proximal term, moved to each new bias, meets that.
        reach = bias_reach(self.objective, self.l2) if prior.free else 0.0
        chances, (gaps, need) = self.live.astype(float), np.zeros((2, len(self.live)))
        at_zero = self.objective.weight * np.log(self.grid.columns)
        while True:
            for pool in self._pools():
                self._visit(pool, chances[pool.examples], _BIAS_SHARE * reach)
            loss = sum(self._measure(pool, gaps) for pool in self._pools())
            value = loss + self.l2 * dot(flat := self.table.reshape(-1), flat) / (2 - self.binary)
            gap = max(0.0, gaps.sum()) + reach * dot(self.residual, self.residual) / 2
            gap = max(gap, value - at_zero)  # a bias that has run away fools the estimate
            yield Iterate(functools.partial(self._weights, prior.free), value, gap, not prior.free)
            # Need fades slowly: of two examples that contradict each other, only the one that
            # was not visited last shows a gap, yet they progress only if visited in turn.
            need = np.maximum(np.sqrt(np.maximum(gaps, 0)), need / 3)
            chances = (need / max(need[self.live].mean(), 1e-300) + 0.1) * self.live

    def _visit(self, pool: _Pool, chances: Array, give: float) -> None:
        """Visit each example `chances` times, on average. `give` is how far the bias yields."""
        visits = (chances + self.random.random(len(chances))).astype(np.int64)
        order, logs, k = (
            np.repeat(np.arange(len(visits)), visits),
            self.logs[pool.examples],
            len(self.residual),
        )
        self.random.shuffle(order)
        state = *pool.rows, self.table, self.bias, self.lanes, logs, pool.gold, pool.weights
        stiffness = pool.weights * (pool.norms / self.l2 + give)
        for part in np.array_split(order, _RECENTRINGS if give and self.whole else 1):
            before = self.bias[:k].astype(float)
            for some in self._slices(part):
                self.steps.visit(*state, some, self._scratch(), stiffness, 1 / self.l2, give)
            if give:
                self.residual += (self.bias[:k] - before) / give
                self.bias[:k] += give * self.residual
        self.logs[pool.examples] = logs

    def _measure(self, pool: _Pool, gaps: Array) -> float:
        """Write each example's share of the gap, and return the loss."""
        state = (
            *pool.rows,
            self.table,
            self.bias,
            self.lanes,
            self.logs[pool.examples],
            pool.gold,
            pool.weights,
        )
        found = np.zeros((2, len(pool.gold)))

        def measure(slices: Iterable[Array]) -> None:
            for some in slices:
                self.steps.measure(*state, some, self._scratch(), *found)

        threads = self.threads if len(pool.rows.ids) * len(self.bias) > 1 << 20 else 1
        parts = np.array_split(np.flatnonzero(pool.weights), threads)
        run_groups(measure, [self._slices(part) for part in parts])
        gaps[pool.examples] = found[0]
        return float(found[1].sum())

    def _slices(self, order: Array) -> list[Array]:
        size = max(1, int(_WORK_AT_ONCE / ((self.entries / len(self.live) + 20) * len(self.bias))))
        return [order[start : start + size] for start in range(0, len(order), size)]

    def _scratch(self) -> Array:
        return np.zeros((4, len(self.bias)), self.bias.dtype)

    def _weights(self, free: int) -> Array:
        w = np.empty(free + self.grid.size, self.table.dtype)
        w[:free] = self.bias[:free] - self.bias[: self.grid.columns].mean()
        rows = w[free:].reshape(-1, self.grid.columns)
        if self.binary:
            np.negative(np.multiply(self.table, self.shrink[:, 0], rows[:, 1]), rows[:, 0])
        else:
            np.multiply(self.table[:, : self.grid.columns], self.shrink, rows)
        return w
