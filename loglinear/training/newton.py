"""Newton's method, with each step found by preconditioned conjugate gradients."""

from collections.abc import Callable, Iterator

import numpy as np

from loglinear.engine.arrays import Array, add_scaled, dot
from loglinear.training.curvature import Curvature
from loglinear.training.gap import Gap, Iterate
from loglinear.training.objective import Objective
from loglinear.training.prior import Prior

_FORCING, _DAMPING = 0.3, 1e-13


def newton(objective: Objective, prior: Prior, w: Array, convex: bool = True) -> Iterator[Iterate]:
    """Iterates from w, until rounding error stops all progress."""
    curvature, gap = Curvature(objective, prior), Gap(objective, prior, convex)
    w = curvature.centre(w.copy())
    value, gradient = prior.apply(w, *objective.evaluate(w))
    decrement, first, wide = value, None, w.dtype == np.float64
    loose = prior.free + np.flatnonzero(prior.l2s[prior.free :] == 0)
    while True:
        if decrement >= value / 100 or len(w) > 300:  # near the end it hardly changes
            precondition = curvature.at(w)
        if first is None:  # the diagonal at w = 0, as the scale of each weight
            first = (curvature.at(0 * w) if len(loose) and w.any() else precondition).diagonal
        forcing = min(_FORCING, max(1e-4, (decrement / max(value, 1e-300)) ** 0.5))
        # The damping keeps rounding error from being magnified where the Hessian is singular.
        damped = prior.l2s + first * _DAMPING
        direction = _solve(objective.hessian(w), damped, gradient, precondition, forcing)
        previous, decrement = decrement, max(0.0, -dot(gradient, direction) / 2)
        # Below rounding error the objective cannot judge a step, but the decrement still can.
        noise = objective.noise(value)
        unseen, length = decrement <= noise, min(1.0, value / max(decrement, 1e-300))
        for _ in range(40):
            trial = w + w.dtype.type(length) * direction
            loss, raw = objective.evaluate(trial)
            new_value, new_gradient = prior.apply(trial, loss, raw)
            if new_value <= value + (100 * noise if unseen else -2e-4 * length * decrement):
                break
            length /= 3
        else:
            if wide:
                yield Iterate(w.copy, value, decrement)
            return
        w, value, gradient = trial, new_value, new_gradient
        # An inexact solve understates the gap, by little only if the preconditioner is good.
        estimate = 3 * decrement if curvature.covers else 3 * max(decrement, previous)
        trusted = length == 1 and (curvature.covers or not gap.dual)
        iterate = gap.iterate(w, value, loss, raw, estimate if trusted else np.inf)
        if wide and value <= noise:
            iterate = iterate._replace(gap=0.0, bound=False)
        elif wide and unseen and iterate.relative_gap > 1e-9:
            iterate = iterate._replace(gap=3 * decrement, bound=False)
        # A long step that gains nothing runs along a ridge with no end.
        stride = np.max(direction[loose] ** 2 * first[loose], initial=0)
        yield iterate._replace(diverging=(diverging := bool(stride > max(0.01, 1e3 * decrement))))
        if value <= noise or (diverging and decrement < 1e-8 * value):
            return
        if unseen and (decrement > previous / 2 or decrement <= 1e-4 * noise):
            return


def _solve(
    hessian: Callable[[Array], Array],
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
        product = hessian(direction)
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
