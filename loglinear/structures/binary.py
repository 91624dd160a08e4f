"""Binary: each cell is a yes or no of its own, and "no" has the score 0.

A classifier of two labels is trained in this form, on the difference of their scores.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from loglinear.engine.arrays import Array
from loglinear.engine.jit import inline
from loglinear.engine.vectors import exp, item, log, maximum, minimum, store, total, zeros1
from loglinear.structures.base import Scores, Structure
from loglinear.structures.protocols import Visit
from loglinear.structures.softmax_step import MOST_STEPS, NEVER, SETTLED


class Binary(Structure):
    """Logistic regression: one site with one score z, and Z = 1 + exp(z). Label −1 is "no"."""

    independent = True

    def sites(self, x: Any) -> Sequence[Any]:
        return (x,)

    def labellings(self, sites: int, labels: int) -> Iterable[Sequence[int]]:
        return itertools.product((-1, 0), repeat=sites)

    def widths(self, labels: int) -> tuple[int, int]:
        return 1, 0

    def contrast(self, labels: int) -> None:
        return None

    def marginals(self, scores: Scores, weights: Array) -> Array:
        z = scores.nodes[:, 0]
        odds = np.exp(-np.abs(z))  # of the less likely answer
        log_z = np.add(np.maximum(z, 0), np.log1p(odds), dtype=float)
        np.multiply(np.maximum(odds, z > 0) / (1 + odds), weights, z)
        return log_z

    def best(self, scores: Scores) -> Array:
        return (scores.nodes[:, 0] > 0) - 1

    def covariance(self, scores: Scores, weights: Array) -> Callable[[Scores], None]:
        odds = np.exp(-np.abs(scores.nodes))
        variances = (weights[:, None] * odds / (1 + odds) ** 2).astype(odds.dtype)

        def scale(direction: Scores) -> None:
            direction.nodes[:] *= variances

        return scale

    @property
    def proposer(self) -> Callable[..., tuple[float, float]]:
        return _propose

    def workspace(self, shape: Scores, longest: int, dtype: DTypeLike) -> tuple[()]:
        return ()


@inline
def _propose(visit: Visit, workspace: tuple[()]) -> tuple[float, float]:
    """The step of `softmax_step` with numbers in place of vectors.

    With d the log odds of the wrong answer under p, and α its old probability, the new log odds t
    solve t + q · σ(t) = d + q · α.
    """
    kind, zero = visit.scores.dtype.type, zeros1(visit.scores)
    weight, one = kind(item(visit.weights, 0)), kind(1)
    wrong, curvature = kind(-1 - 2 * item(visit.gold, 0)), kind(visit.curvature)
    d, q = wrong * item(visit.scores, 0), curvature * weight
    target = d + curvature * wrong * item(visit.residuals, 0)
    # Naming the answers so that the root is negative makes the left side convex there.
    flipped = kind(target + target > q)
    sign = one - flipped - flipped
    t, target = minimum(zero + sign * d, 0), flipped * q + sign * target
    odds = exp(t)
    beta, loss = odds / (1 + odds), log(1 + exp(zero - abs(d))) + maximum(zero + d, 0)
    for _ in range(MOST_STEPS):
        step = (target - t - q * beta) / (1 + q * beta * (1 - beta))
        step = minimum(step, minimum(0 - t, 2 - 0.5 * t))  # exp would overshoot a long step up
        t = maximum(t + step, NEVER)
        odds = exp(t)
        beta = odds / (1 + odds)
        if total((q * beta + beta) * step * step) < SETTLED:
            break
    store(visit.proposal, 0, (flipped + sign * beta) * (wrong * weight))
    return total(loss * weight), total((log(1 + odds) - beta * t) * weight)
