"""How far an iterate is from the optimum: a bound where one exists, otherwise an estimate."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from loglinear.engine.arrays import Array, dot
from loglinear.engine.jit import kernel
from loglinear.training.objective import Objective
from loglinear.training.prior import Prior


class Iterate(NamedTuple):
    """What a solver yields after each step. `gap` is f − f*, proven if `bound`."""

    weights: Callable[[], Array]
    objective: float
    gap: float
    bound: bool = False
    diverging: bool = False  # some weights have no finite optimum

    @property
    def relative_gap(self) -> float:
        """(f − f*) / f."""
        return float(self.gap / self.objective) if self.objective > 0 else 0.0


def bias_reach(objective: Objective, l2: float) -> float:
    """A free bias whose gradient is r can lower the optimum by about reach · ‖r‖² / 2.

    To cancel r, the dual variables must shift by r in all, which moves w by about x̄ · r / l2; and
    ‖x̄‖² is at most the mean ‖x‖². It also costs entropy, as if one example bore it all.
    """
    return objective.mean_square / l2 + objective.examples / objective.weight


def extrapolated(values: list[float], least: int = 3) -> float:
    """What is left to gain, if progress goes on shrinking as over the last two sixths of a run.

    Never less than the progress of the last sixth itself, which is `least` steps or more.
    """
    window = max(least, len(values) // 6)
    if len(values) <= 2 * window:
        return np.inf
    first, middle, last = values[-2 * window - 1 :: window]
    earlier, later = first - middle, middle - last
    if later <= 0:
        return abs(later) + abs(earlier)
    return later * max(1, 2 * later / (earlier - later)) if earlier > later else np.inf


class Gap:
    """Follows a gradient-based solver. Unless it `mixes`, a bound uses the newest iterate alone."""

    def __init__(
        self, objective: Objective, prior: Prior, convex: bool, mixes: bool = True
    ) -> None:
        self.prior, self.dual, self.mixes = prior, convex and prior.weakest > 0, mixes
        self.bound = self.dual and not prior.free
        self._reach = bias_reach(objective, prior.weakest) if self.dual and prior.free else 0.0
        self._slope: Array | None = None
        self._intercept, self._lower = 0.0, -np.inf

    def iterate(
        self, w: Array, value: float, loss: float, gradient: Array, estimate: float = np.inf
    ) -> Iterate:
        """Take in the objective at w, the loss and its gradient, and the solver's `estimate`."""
        gap = value - self._lower_bound(w, loss, gradient) if self.dual else np.inf
        return Iterate(
            lambda: w, value, max(0.0, gap if self.bound else min(gap, estimate)), self.bound
        )

    def _lower_bound(self, w: Array, loss: float, gradient: Array) -> float:
        """A duality gap. The loss lies above each tangent a + b·v, and so above any mix of them:

            f* ≥ a − Σⱼ (|bⱼ| − l1)₊² / (2 · l2ⱼ)

        The newest tangent alone gives ‖g‖² / (2 · l2). Mixing it into the best so far is tighter.
        """
        free, l1 = self.prior.free, self.prior.l1
        intercept, l2 = loss - dot(gradient, w), self.prior.l2s[free:]
        if self._slope is None or not self.mixes:
            self._slope, share = gradient.copy(), 1.0
        else:
            rise, bend = _derivatives(self._slope[free:], gradient[free:], l2, l1)
            if free:
                step = gradient[:free] - self._slope[:free]
                rise += self._reach * dot(step, self._slope[:free]) - dot(step, w[:free])
                bend += self._reach * dot(step, step)
            share = min(1.0, max(0.0, (intercept - self._intercept - rise) / max(bend, 1e-300)))
        self._intercept += share * (intercept - self._intercept)
        lower = self._intercept - _mix(self._slope[free:], gradient[free:], share, l2, l1)
        if free:
            slope = self._slope[:free]
            slope += share * (gradient[:free] - slope)
            return lower + dot(slope, w[:free]) - self._reach * dot(slope, slope) / 2
        self._lower = max(self._lower, lower)
        return self._lower


@kernel
def _derivatives(slope: Array, gradient: Array, l2: Array, l1: float) -> tuple[float, float]:
    """Of the sum in the bound, as the slope moves towards the gradient."""
    first = second = 0.0
    for j in range(len(slope)):
        b, step = np.float64(slope[j]), np.float64(gradient[j]) - slope[j]
        scaled = step / l2[j]
        first += (max(b - l1, 0.0) + min(b + l1, 0.0)) * scaled
        second += step * scaled if max(abs(b), abs(gradient[j])) > l1 else 0.0
    return first, second


@kernel
def _mix(slope: Array, gradient: Array, share: float, l2: Array, l1: float) -> float:
    """Move the slope a share of the way to the gradient, and return the sum in the bound."""
    total = 0.0
    for j in range(len(slope)):
        b = slope[j] + share * (np.float64(gradient[j]) - slope[j])
        excess = max(abs(b) - l1, 0.0)
        slope[j], total = b, total + excess * excess / l2[j]
    return total / 2
