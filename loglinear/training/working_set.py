"""L1 problems, solved on a changing set of the weights that may be non-zero."""

import functools
from collections.abc import Iterator

import numpy as np

from loglinear.engine.arrays import Array, dot
from loglinear.training.gap import Gap, Iterate, extrapolated
from loglinear.training.lbfgs import lbfgs
from loglinear.training.objective import Objective
from loglinear.training.prior import Prior

_SMALLEST = 4000
_MARGIN = 0.2  # a weight is kept in reach while its gradient is within this share of l1


def working_set(
    objective: Objective, prior: Prior, w: Array, convex: bool, tol: float
) -> Iterator[Iterate]:
    """OWL-QN in stretches on the likely weights, with the full gradient in between."""
    whole, values = Gap(objective, prior, convex), list[float]()
    kept, steps, ended = np.zeros(len(w), bool), iter(list[Iterate]()), False
    inner = np.inf  # the gap as the solver on `kept` sees it
    # About as flat as the objective can be along one weight, which says what it could gain.
    flattest = prior.weakest + prior.l1 * min(1.0, objective.mean_square or 1.0) / 10
    while True:
        loss, raw = objective.evaluate(w)
        value, gradient = prior.apply(w, loss, raw)
        pressure = np.abs(gradient) - prior.l1s  # positive where a weight at 0 wants to move
        pressure[: prior.free] = pressure[w != 0] = np.inf
        left_out = pressure[(pressure > 0) & ~kept]
        if values:
            iterate = whole.iterate(w, value, loss, raw)
            inside = (
                0.0 if ended and w.dtype == np.float64 else max(inner, 2 * extrapolated(values))
            )
            estimate = inside + dot(left_out, left_out) / (2 * flattest)
            if iterate.relative_gap > tol and estimate < iterate.gap:
                iterate = iterate._replace(gap=estimate, bound=False)
            yield iterate
            if ended and not len(left_out):
                return
        elif not _SMALLEST < len(w) > 4 * len(left_out) > 0:  # a set would save too little
            break

        room = min(len(w), max(_SMALLEST, 2 * int(np.isinf(pressure).sum())))
        wanted = pressure >= max(np.partition(pressure, -room)[-room], -_MARGIN * prior.l1)
        if len(left_out) or wanted.sum() < 0.6 * kept.sum():
            kept = wanted
            steps = lbfgs(objective.keeping(kept), prior.keeping(kept), w[kept], convex)
        ended, before = True, len(values)
        for run, last in enumerate(steps, 1):
            values.append(last.objective)
            yield Iterate(functools.partial(_embed, kept, last), last.objective, np.inf)
            if run >= 6 + 0.4 * before or (
                run >= 6 and 2 * extrapolated(values) < tol * values[-1]
            ):
                ended = False
                break
        if len(values) == before or (ended and values[-1] >= value and len(left_out)):
            return
        w, inner = _embed(kept, last), last.gap
    yield from lbfgs(objective, prior, w, convex)


def _embed(kept: Array, iterate: Iterate) -> Array:
    some = iterate.weights()
    w = np.zeros(len(kept), some.dtype)
    w[kept] = some
    return w
