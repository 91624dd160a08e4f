"""Preconditioned L-BFGS. With an L1 term it is OWL-QN: each step stays within one orthant."""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from loglinear.engine.arrays import Array, add_scaled, dot
from loglinear.engine.jit import kernel
from loglinear.training.curvature import Curvature, centred
from loglinear.training.gap import Gap, Iterate
from loglinear.training.objective import Objective
from loglinear.training.prior import Prior

_MEMORY = 8
_POWER = 0.5
_REFRESH = 2.0
History = deque[tuple[Array, Array, float]]  # a step s, the change y in the gradient, and s · y


def lbfgs(objective: Objective, prior: Prior, w: Array, convex: bool = True) -> Iterator[Iterate]:
    """Iterates from w, until rounding error stops all progress."""
    curvature, gap = Curvature(objective, prior), Gap(prior, convex)
    w = centred(w, curvature)
    loss, raw = objective.evaluate(w)
    value, gradient = prior.apply(w, loss, raw)
    history: History = deque(maxlen=_MEMORY)
    steps, refresh, scale = 0, 0.0, 1.0
    while True:
        if steps >= refresh:
            precondition, refresh = curvature.at(w, _POWER), max(steps * _REFRESH, 4)
            if history:
                scale = _scale(history, precondition)
        steepest = gradient
        if prior.l1:
            steepest = np.empty_like(w)
            _pseudo_gradient(w, gradient, prior.l1s, steepest)
        direction = _direction(history, steepest, precondition, scale)
        if prior.l1:
            _release_downhill_only(w, steepest, direction)
        slope, length = dot(steepest, direction), 1.0
        for _ in range(30 if slope < 0 else 0):
            trial = w + direction if length == 1 else w + w.dtype.type(length) * direction
            if prior.l1:
                _stop_at_zero(w, prior.l1s, trial)
            loss, raw = objective.evaluate(trial)
            new_value, new_gradient = prior.apply(trial, loss, raw)
            step = trial - w
            if new_value < value + min(0.0, 1e-4 * dot(steepest, step)):
                break
            # The minimum of the parabola through both values and the slope, within reason.
            excess = new_value - value - slope * length
            length *= min(0.5, max(0.01, -slope * length / (2 * excess))) if excess > 0 else 0.01
            if -slope * length < np.finfo(w.dtype).eps * abs(value) / 64:
                slope = 0
                break
        else:
            slope = 0
        if not slope < 0:
            if not history:
                return
            history.clear()
            continue
        change = new_gradient - gradient
        if prior.l1:
            change *= step != 0  # curvature among the weights that can move
        if (bend := dot(step, change)) > 0:
            history.append((step, change, bend))
            scale = _scale(history, precondition)
        w, value, gradient, steps = trial, new_value, new_gradient, steps + 1
        yield gap.iterate(w, value, loss, raw)


def _scale(history: History, precondition: Callable[[Array], Array]) -> float:
    _, change, bend = history[-1]
    return bend / max(dot(change, precondition(change)), 1e-300)  # type: ignore[no-any-return]


def _direction(
    history: History, gradient: Array, precondition: Callable[[Array], Array], scale: float
) -> Array:
    """−H · gradient by the two-loop recursion, each update fused with the next dot product."""
    q, kind, shares = -gradient, gradient.dtype.type, []
    product = dot(q, history[-1][0]) if history else 0.0
    for n in reversed(range(len(history))):
        shares.append(product / history[n][2])
        product = add_scaled(q, kind(-shares[-1]), history[n][1], history[max(n - 1, 0)][0])
    q = precondition(q)
    q *= kind(scale)
    product = dot(q, history[0][1]) if history else 0.0
    for n, (step, _, bend) in enumerate(history):
        following = history[min(n + 1, len(history) - 1)][1]
        product = add_scaled(q, kind(shares.pop() - product / bend), step, following)
    return q


@kernel
def _pseudo_gradient(w: Array, gradient: Array, l1: Array, out: Array) -> None:
    """The smallest subgradient of the objective with its L1 term."""
    for j in range(len(w)):
        up, down = gradient[j] + l1[j], gradient[j] - l1[j]
        out[j] = up if w[j] > 0 else down if w[j] < 0 else min(up, 0) + max(down, 0)


@kernel
def _release_downhill_only(w: Array, steepest: Array, direction: Array) -> None:
    for j in range(len(w)):
        direction[j] = 0 if w[j] == 0 and direction[j] * steepest[j] >= 0 else direction[j]


@kernel
def _stop_at_zero(w: Array, l1: Array, trial: Array) -> None:
    for j in range(len(w)):
        trial[j] = 0 if l1[j] > 0 and trial[j] * w[j] < 0 else trial[j]
