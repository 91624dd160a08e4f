"""The weights as dual ascent keeps them.

At the optimum w = shrunk(u) / l2, where u = −Aᵀ·r holds the observed less the expected counts. A
rare feature's weights follow u at once. Were a common feature's to do so, each visit would shake
every other example's scores, and steps would have to be short. So they are *damped*: they have a
second prior, of strength κ, whose centre c moves to them again and again, so that its pull falls to
zero (a proximal point method). With the gain η = 1 / (l2 + κ), w = shrunk(η · (u + κ · c)). A free
bias is the case l2 = 0.
"""

from typing import Any, NamedTuple

import numpy as np

from loglinear.engine.arrays import Array, aligned_zeros
from loglinear.engine.blocks import EDGES, CellBlock
from loglinear.engine.jit import kernel
from loglinear.structures.protocols import is_independent
from loglinear.training.objective import Objective
from loglinear.training.penalty import Penalty
from loglinear.training.solvers.design import first_rows
from loglinear.training.solvers.dual_kernels import Parts

_UNDAMPED = 5.0  # the exposure up to which the data holds a weight no firmer than the prior does
_DAMPING = 0.5  # the least η · l2, times √(‖x‖² / l2), as accelerated methods have it
_BIAS_SHARE = 0.02  # the bias moves as a feature would that had this share of ‖x‖²


class Sums(NamedTuple):
    """Over the weights, with R the penalty."""

    conjugate: float  # R*(u), which the dual objective takes from the entropies
    gap: float  # R(w) + R*(u) − u · w, the damped weights' share of the duality gap
    imbalance: float  # about what it would cost to bring the bias's u to 0


class _Damped(NamedTuple):
    """Some rows of one of the `Parts`."""

    rows: Array
    gains: Array
    l2: Array
    counts: Array  # u
    last: Array  # the rows when u was last brought up to date


class Placement:
    """Where each of the flat weights lies in the `Parts`."""

    def __init__(self, objective: Objective, free: int) -> None:
        problem, self.dtype = objective.problem, objective.dtype
        self.layout, (self.width, edges) = problem.layout, problem.structure.widths(problem.labels)
        # The bias is a part of its own if every site has all of it, and otherwise single weights.
        self.skipped = int(free == problem.labels and self.layout.grids[0].shape[0] == 1)
        self.independent = is_independent(problem.structure)
        self.firsts = first_rows(self.layout, self.skipped)
        self.shapes = [
            (int(self.firsts[-1]), self.width),
            (1, edges) if problem.structure.linked else (0, 0),
            (self.layout.size * (CellBlock in objective.totals.blocks), 1),
            (self.skipped, self.width),
        ]
        self.holes = any(grid.pairs is not None and grid.shape[0] for grid in self.layout.grids)

    def _tables(self, parts: Parts) -> list[Array]:
        """Each grid's table."""
        tables = np.split(parts.table, self.firsts[1:-1])
        tables[: self.skipped] = [parts.bias] * self.skipped
        grids = zip(self.layout.grids, tables, strict=True)
        return [parts.edges[: g.shape[0]] if g.target == EDGES else table for g, table in grids]

    def spread(self, w: Array | None) -> Parts:
        """Flat weights, or zeros, as parts."""
        parts = Parts(*(aligned_zeros(shape, self.dtype) for shape in self.shapes))
        if w is not None:
            for grid, table, some in zip(
                self.layout.grids, self._tables(parts), self.layout.split(w), strict=True
            ):
                if table.size:
                    table += grid.spread(some)  # several grids may share the edges
            if len(parts.singles):
                parts.singles[:, 0] = w - self.collect(parts)
        return parts

    def collect(self, parts: Parts) -> Array:
        """The inverse of `spread`."""
        w = (
            parts.singles[:, 0].copy()
            if len(parts.singles)
            else np.zeros(self.layout.size, self.dtype)
        )
        for grid, table, some in zip(
            self.layout.grids, self._tables(parts), self.layout.split(w), strict=True
        ):
            grid.collect(table, some)
        return w


class DualWeights:
    """`parts` and `gains` are what the kernels read. `exposures` has Σ min(1, s · x² / l2) for each
    row of the table and each single weight. All damping is `easing` times weaker than usual."""

    def __init__(
        self,
        placement: Placement,
        objective: Objective,
        penalty: Penalty,
        exposures: tuple[Array, Array],
        easing: float,
    ) -> None:
        self.placement, self.penalty, dtype = placement, penalty, objective.dtype
        weakest, totals = penalty.weakest, objective.totals
        self.shrinkage = dtype.type(penalty.l1 / weakest)
        self.threshold: Any = self.shrinkage if penalty.l1 or placement.holes else None
        self.parts = placement.spread(None)
        if placement.holes:
            present = placement.spread(np.ones(placement.layout.size, dtype))
            for part, some in zip(self.parts[:2], present, strict=False):
                part[some == 0] = np.nan

        stiffness = totals.squared_norm / max(totals.decisions, 1) / weakest
        least = min(1.0, easing * _DAMPING / max(stiffness, 1e-30) ** 0.5)
        bias_gain = _BIAS_SHARE * (
            objective.mean_square / weakest + totals.examples / totals.weight
        )
        l2s = [np.full(1, weakest, dtype)] * 3 + [np.zeros(1, dtype)]
        if penalty.varies or (penalty.free and not placement.skipped):
            l2s[:3] = (
                part.max(axis=1, initial=0).clip(weakest)
                for part in placement.spread(penalty.l2s)[:3]
            )
            l2s[2][: penalty.free * (not placement.skipped)] = 0
        gains, self.damped, every = [], [], np.full(1, np.inf)
        for part, l2, exposure in zip(
            self.parts, l2s, (exposures[0], every, exposures[1], every), strict=True
        ):
            shares = np.clip(easing * _UNDAMPED / np.maximum(exposure, _UNDAMPED), least, 1)
            gain = np.where(l2 > 0, 1 / np.maximum(l2, weakest / shares), bias_gain).astype(dtype)
            odd = (shares < 1) | (l2 != dtype.type(weakest))
            rows = (
                np.flatnonzero(np.broadcast_to(odd, len(part)))
                if odd.any()
                else np.empty(0, np.int64)
            )
            each = (np.broadcast_to(values, len(part))[rows] for values in (gain, l2))
            gains.append(gain)
            self.damped.append(
                _Damped(rows, *each, *np.zeros((2, len(rows), part.shape[1]), dtype))
            )
        self.gains = Parts(*gains)
        self.settle(recentre=True)

    def settle(self, recentre: bool) -> Sums:
        """Bring u up to date and, if asked, move each centre to its weight."""
        self._flat: Array | None = None
        sums = np.zeros(3)
        for part, damped in zip(self.parts, self.damped, strict=True):
            if len(damped.rows):
                sums += _settle(part, damped, self.penalty.weakest, self.penalty.l1, recentre)
        return Sums(*sums)

    def conjugate(self) -> float:
        """R*(u), were no weight damped. `Sums.conjugate` corrects that."""
        squares = sum(_squares(part.reshape(-1), self.shrinkage) for part in self.parts)
        return self.penalty.weakest * squares / 2

    def flat(self) -> Array:
        """w."""
        if self._flat is None:
            self._flat = w = self.placement.collect(self.parts)
            if self.penalty.l1:
                w -= w.clip(-self.shrinkage, self.shrinkage)
            if self.penalty.free > 1 and not self.placement.independent:
                w[: self.penalty.free] -= w[: self.penalty.free].mean()
        return self._flat

    def like(self, w: Array) -> Parts:
        """Other weights as parts."""
        return self.placement.spread(w + self.shrinkage * np.sign(w))

    def counts(self) -> Parts:
        """u."""
        counts = Parts(*(part * self.penalty.weakest for part in self.parts))
        for part, damped in zip(counts, self.damped, strict=True):
            part[damped.rows] = damped.counts
        return counts

    def start(self, counts: Parts, w: Array) -> None:
        """Take these counts, with the centres at w."""
        for part, u, centres, damped in zip(
            self.parts, counts, self.like(w), self.damped, strict=True
        ):
            part[:] = u / self.penalty.weakest
            damped.counts[:] = u[damped.rows]
            part[damped.rows] = damped.last[:] = centres[damped.rows] + 0 * damped.counts
        self.settle(recentre=True)

    def level(self, bias: Array) -> None:
        """Put the bias back, now that its counts are 0."""
        number = 3 if self.placement.skipped else 2
        part, damped = self.parts[number], self.damped[number]
        part.reshape(-1)[: len(bias)] = damped.last.reshape(-1)[: len(bias)] = bias
        damped.counts.reshape(-1)[: len(bias)] = 0


@kernel
def _settle(
    part: Array, damped: _Damped, weakest: float, l1: float, recentre: bool
) -> tuple[float, float, float]:
    """The kernels shrink every weight by l1 / weakest, so a row holds its weights plus the rest."""
    conjugate = gap = imbalance = 0.0
    threshold = l1 / weakest
    for n in range(len(damped.rows)):
        row, counts, last = part[damped.rows[n]], damped.counts[n], damped.last[n]
        gain, l2 = np.float64(damped.gains[n]), np.float64(damped.l2[n])
        own, variance, inverse = l1 * (l2 > 0), 1 / l2 if l2 > 0 else 0.0, 1 / gain
        for k in range(len(row)):
            x, u = np.float64(row[k]), counts[k] + (np.float64(row[k]) - last[k]) * inverse
            w = max(x - threshold, 0.0) + min(x + threshold, 0.0)
            if recentre:
                v = gain * u + (1 - gain * l2) * w
                x = v + np.copysign(threshold - gain * own, v)
                w = max(x - threshold, 0.0) + min(x + threshold, 0.0)
            row[k], last[k], counts[k] = x, x, u
            if x == x:
                excess = max(abs(u) - own, 0.0) ** 2 * variance / 2
                conjugate += excess - weakest * w * w / 2
                gap += (excess + own * abs(w) + l2 * w * w / 2 - u * w) * (l2 > 0)
                imbalance += gain * u * u / 2 * (l2 == 0)
    return conjugate, gap, imbalance


@kernel
def _squares(weights: Array, threshold: float) -> float:
    total = 0.0
    for j in range(len(weights)):
        size = abs(weights[j]) - threshold
        size = size if size > 0 else weights.dtype.type(0)  # NaN too
        total += size * size
    return total
