"""Newton's method. A step comes from the Hessian itself, or from conjugate gradients."""

from collections.abc import Callable, Iterator

import numpy as np

from loglinear.engine.arrays import Array, add_scaled, dot
from loglinear.training import hessian
from loglinear.training.curvature import Curvature
from loglinear.training.gap import Gap, Iterate
from loglinear.training.lasso import lasso_step
from loglinear.training.objective import Objective
from loglinear.training.prior import Prior

_FORCING, _DAMPING = 0.3, 1e-13


class _Exact:
    """Steps by solving with the Hessian, which comes with each gradient."""

    exact = faithful = True

    def __init__(self, curvature: Curvature) -> None:
        self.curvature, self.derivatives = curvature, hessian.derivatives(curvature.objective)

    def evaluate(self, w: Array) -> tuple[float, Array]:
        loss, gradient, self.hessian = self.derivatives(w)
        return loss, gradient

    def diagonal(self, w: Array) -> Array:
        return self.hessian.diagonal() + self.curvature.prior.l2s

    def step(self, w: Array, gradient: Array, l2: Array, distance: float) -> Array:
        diagonal = (self.hessian.diagonal() + l2) * (1 + 100 * _DAMPING)
        self.hessian.flat[:: len(w) + 1] = np.where(diagonal > 0, diagonal, 1)
        if (prior := self.curvature.prior).l1:
            return self.curvature.centre(lasso_step(self.hessian, gradient, w, prior.l1s))
        return self.curvature.centre(np.linalg.solve(self.hessian, -gradient))


class _Truncated:
    """Steps by preconditioned conjugate gradients, more precise as the `distance` left shrinks."""

    exact = False

    def __init__(self, curvature: Curvature) -> None:
        self.curvature, self.faithful = curvature, False
        self.evaluate, self.at = curvature.objective.evaluate, np.empty(0)

    def diagonal(self, w: Array) -> Array:
        if self.at is not w:
            self.precondition, self.at = self.curvature.at(w), w
            self.faithful = self.precondition.faithful
        return self.precondition.diagonal

    def step(self, w: Array, gradient: Array, l2: Array, distance: float) -> Array:
        if distance >= 0.01 or len(w) > 300:  # near the end the preconditioner hardly changes
            self.diagonal(w)
        forcing = min(_FORCING, max(1e-4, distance**0.5))
        return _solve(self.curvature.objective.hessian(w), l2, gradient, self.precondition, forcing)


def newton(objective: Objective, prior: Prior, w: Array, convex: bool = True) -> Iterator[Iterate]:
    """Iterates from w, until rounding error stops all progress. L1 needs a cheap Hessian."""
    # Under L1 the mix of tangents moves too warily to keep up with Newton's few steps.
    curvature, gap = Curvature(objective, prior), Gap(objective, prior, convex, not prior.l1)
    steps = _Exact(curvature) if hessian.is_cheap(objective, prior) else _Truncated(curvature)
    w, wide = curvature.centre(w.copy()), w.dtype == np.float64
    loss, raw = steps.evaluate(w)
    value, gradient = prior.apply(w, loss, raw)
    decrement = value
    loose = prior.free + np.flatnonzero((prior.l2s + prior.l1s)[prior.free :] == 0)
    # The diagonal at w = 0 is the scale of each weight.
    first = curvature.at(0 * w).diagonal if len(loose) and w.any() else steps.diagonal(w)
    # The damping keeps rounding error from being magnified where the Hessian is singular.
    damped = prior.l2s + first * _DAMPING
    while True:
        direction = steps.step(w, gradient, damped, decrement / max(value, 1e-300))
        rise = dot(prior.l1s, np.abs(w + direction) - np.abs(w)) if prior.l1 else 0.0
        previous, decrement = decrement, max(0.0, -(dot(gradient, direction) + rise) / 2)
        # A long step that gains nothing runs along a ridge with no end.
        stride = np.max(direction[loose] ** 2 * first[loose]) if len(loose) else 0.0
        diverging = bool(stride > max(0.01, 1e3 * decrement))
        # Below rounding error the objective cannot judge a step, but the decrement still can.
        noise = objective.noise(value)
        unseen, length = decrement <= noise, min(1.0, value / max(decrement, 1e-300))
        # Near the end, the next decrement is about c · decrement². A pass over much data is not
        # worth checking a step that ends within 1e-13 of the optimum.
        left = 9 * max(decrement / max(previous**2, 1e-300), 1 / max(value, 1e-300)) * decrement**2
        quick = decrement < previous / 30 and left < 1e-13 * value
        settled = unseen or (quick and objective.examples > 10_000 and not gap.bound)
        if steps.exact and settled and not diverging and noise < value / 1e9:
            last = gap.iterate(w, value, loss, raw, min(left, decrement))
            if last.relative_gap > 1e-9:  # large values magnify the rounding error in a bound
                last = last._replace(gap=decrement, bound=False)
            yield last._replace(weights=(w + direction).copy, objective=value - decrement)
            return
        for _ in range(40):
            trial = w + w.dtype.type(length) * direction
            loss, raw = steps.evaluate(trial)
            new_value, new_gradient = prior.apply(trial, loss, raw)
            if new_value < value + (100 * noise if unseen else -2e-4 * length * decrement):
                break
            length /= 3
        else:
            if wide:
                yield Iterate(w.copy, value, decrement)
            return
        w, value, gradient = trial, new_value, new_gradient
        # An inexact solve understates the gap, by little only if the preconditioner is good.
        estimate = 3 * decrement if steps.faithful else 3 * max(decrement, previous)
        trusted = length == 1 and (steps.faithful or not gap.dual)
        iterate = gap.iterate(w, value, loss, raw, estimate if trusted else np.inf)
        if wide and value <= noise:
            iterate = iterate._replace(gap=0.0, bound=False)
        elif wide and unseen and iterate.relative_gap > 1e-9:
            iterate = iterate._replace(gap=3 * decrement, bound=False)
        yield iterate._replace(diverging=diverging)
        if value <= noise or (diverging and decrement < 1e-8 * value):
            return
        if unseen and (decrement > previous / 2 or decrement <= 1e-4 * noise):
            return


def _solve(
    times: Callable[[Array], Array],
    l2: Array,
    gradient: Array,
    precondition: Callable[[Array], Array],
    forcing: float,
) -> Array:
    """d with (H + L) · d ≈ −gradient, once the residual has shrunk by the factor `forcing`."""
    solution, residual, kind = np.zeros_like(gradient), -gradient, gradient.dtype.type
    direction = precondition(residual)
    size = first = dot(residual, direction)
    for step in range(min(500, 10 + 2 * len(gradient))):
        if not size > forcing**2 * first:
            break
        product = times(direction)
        product += l2 * direction
        if not (bend := dot(direction, product)) > 0:
            return solution if step else direction
        add_scaled(solution, kind(size / bend), direction, direction)
        add_scaled(residual, kind(-size / bend), product, product)
        following = precondition(residual)
        previous, size = size, dot(residual, following)
        add_scaled(following, kind(size / previous), direction, direction)
        direction = following
    return solution
