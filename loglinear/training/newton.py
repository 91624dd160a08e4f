"""Newton's method, with each step found by preconditioned conjugate gradients."""

from collections.abc import Callable, Iterator

import numpy as np

from loglinear.engine.arrays import Array, add_scaled, dot
from loglinear.training.curvature import Curvature, centred
from loglinear.training.gap import Gap, Iterate
from loglinear.training.objective import Objective
from loglinear.training.prior import Prior

_POWER = 0.5
_FORCING = 0.3


def newton(objective: Objective, prior: Prior, w: Array, convex: bool = True) -> Iterator[Iterate]:
    """Iterates from w, until rounding error stops all progress."""
    curvature, gap = Curvature(objective, prior), Gap(prior, convex)
    w = centred(w, curvature)
    value, gradient = prior.apply(w, *objective.evaluate(w))
    noise, decrement, first = np.finfo(w.dtype).eps, value, None
    loose = prior.free + np.flatnonzero(prior.l2s[prior.free :] == 0)
    while True:
        precondition, hessian = curvature.at(w, _POWER), objective.hessian(w)
        first = precondition.diagonal if first is None else first
        forcing = min(_FORCING, max(1e-4, (decrement / max(value, 1e-300)) ** 0.25))
        direction = _solve(hessian, prior.l2s, gradient, precondition, forcing)
        previous, decrement = decrement, max(0.0, -dot(gradient, direction) / 2)
        # Below rounding error the objective cannot judge a step, but the decrement still can.
        unseen, length = decrement <= 16 * noise * value, min(1.0, value / max(decrement, 1e-300))
        for _ in range(40):
            trial = w + w.dtype.type(length) * direction
            loss, raw = objective.evaluate(trial)
            new_value, new_gradient = prior.apply(trial, loss, raw)
            if new_value <= value + (1e3 * noise * value if unseen else -2e-4 * length * decrement):
                break
            length /= 3
        else:
            if w.dtype == np.float64:
                yield Iterate(w.copy, value, decrement)
            return
        w, value, gradient = trial, new_value, new_gradient
        iterate = gap.iterate(w, value, loss, raw)
        if not iterate.bound or (unseen and w.dtype == np.float64 and iterate.relative_gap > 1e-9):
            # The decrement was the gap before this step, but for the solve's being inexact.
            estimate = 3 * decrement if length == 1 else np.inf
            # A long step that gains nothing runs along a ridge with no end.
            stride = np.max((direction**2 * first)[loose], initial=0)
            diverging = bool(stride > max(0.01, 1e3 * decrement))
            iterate = iterate._replace(gap=estimate, bound=False, diverging=diverging)
        yield iterate
        if iterate.diverging and decrement < 1e-9 * value:
            return
        if unseen and (decrement > previous / 2 or decrement <= 1e-3 * noise * value):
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
