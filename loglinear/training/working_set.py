"""L1 problems, solved on a growing set of the weights that may be non-zero."""

import functools
from collections.abc import Iterator

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.training.gap import Gap, Iterate, extrapolated
from loglinear.training.lbfgs import lbfgs
from loglinear.training.objective import Objective
from loglinear.training.prior import Prior

_SMALLEST = 4000
_MARGIN, _GROWTH = 0.2, 0.4


def working_set(
    objective: Objective, prior: Prior, w: Array, convex: bool, tol: float
) -> Iterator[Iterate]:
    """OWL-QN on the weights that are non-zero or close to it, with the full gradient in between."""
    if objective.size <= _SMALLEST:
        yield from lbfgs(objective, prior, w, convex)
        return
    whole, values = Gap(objective, prior, convex), list[float]()
    kept, steps = np.zeros(len(w), bool), iter(list[Iterate]())
    spent = False  # whether the solver on `kept` has come to its end
    while True:
        loss, raw = objective.evaluate(w)
        value, gradient = prior.apply(w, loss, raw)
        pressure = np.abs(gradient) - prior.l1s  # positive where a weight at 0 wants to move
        pressure[: prior.free] = pressure[w != 0] = np.inf
        left_out = bool(np.any(pressure[~kept] > 0))
        if values or not left_out:
            iterate = whole.iterate(w, value, loss, raw, np.inf)
            estimate = extrapolated(values) if left_out or not (spent or not values) else 0.0
            if iterate.relative_gap > tol and estimate < iterate.gap:
                iterate = iterate._replace(gap=estimate, bound=False)
            yield iterate
        if not left_out and (spent or not values):
            return
        room = min(len(w), max(_SMALLEST, 2 * int(np.isinf(pressure).sum())))
        wanted = pressure >= max(np.partition(pressure, -room)[-room], -_MARGIN * prior.l1)
        if left_out or wanted.sum() < 0.6 * kept.sum():
            kept = wanted
            steps = lbfgs(objective.keeping(kept), prior.keeping(kept), w[kept], convex)
        spent, before = True, len(values)
        for last in steps:
            values.append(last.objective)
            yield Iterate(functools.partial(_embed, kept, last), last.objective, np.inf)
            run = len(values) - before
            if run >= 6 + before * _GROWTH or (
                run >= 6 and extrapolated(values) < tol * values[-1]
            ):
                spent = False
                break
        if len(values) == before or (spent and values[-1] >= value):
            if w.dtype == np.float64:
                yield Iterate(w.copy, value, 0.0 if not values else abs(value - values[-1]))
            return
        w = _embed(kept, last)


def _embed(kept: Array, iterate: Iterate) -> Array:
    some = iterate.weights()
    w = np.zeros(len(kept), some.dtype)
    w[kept] = some
    return w
