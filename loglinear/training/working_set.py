"""L1 problems, solved on a growing set of the weights that may be non-zero."""

import functools
from collections.abc import Iterator

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.training.gap import Gap, Iterate
from loglinear.training.lbfgs import lbfgs
from loglinear.training.objective import Objective
from loglinear.training.prior import Prior

_SMALLEST = 4000


def working_set(
    objective: Objective, prior: Prior, w: Array, convex: bool, tol: float
) -> Iterator[Iterate]:
    """OWL-QN on the weights that are non-zero or close to it, with the full gradient in between."""
    if objective.size <= _SMALLEST:
        yield from lbfgs(objective, prior, w, convex)
        return
    rounds, inner, previous = Gap(objective, prior, convex), np.inf, np.inf
    last: Iterate | None = None
    budget = 8
    while True:
        loss, raw = objective.evaluate(w)
        value, gradient = prior.apply(w, loss, raw)
        pressure = np.abs(gradient) - prior.l1s  # positive where a weight at 0 wants to move
        active = w != 0
        active[: prior.free] = True
        if last is not None:
            whole = rounds.iterate(w, value, loss, raw)
            outside = np.maximum(pressure[~kept], 0)
            if whole.bound:
                gap = min(whole.gap, last.gap + float(outside**2 @ (0.5 / prior.l2s[~kept])))
            else:
                gap = inner if not outside.any() else max(inner, previous - value)
            yield whole._replace(gap=gap)
            if value >= previous:
                return
        previous = value
        pressure[active] = np.inf
        room = min(len(w) - 1, max(_SMALLEST, 3 * int(active.sum())))
        kept = pressure >= max(np.partition(pressure, -room)[-room], -0.2 * prior.l1)
        if not kept.any():
            return
        budget = budget * 3 // 2
        embed = functools.partial(_embed, kept)
        last = Iterate(functools.partial(w.__getitem__, kept), value, 0.0)
        solver = lbfgs(objective.keeping(kept), prior.keeping(kept), w[kept], convex)
        for step, last in enumerate(solver):
            yield Iterate(functools.partial(embed, last), last.objective, np.inf)
            if step >= budget or last.gap < tol * last.objective / 2:
                break
        w, inner = embed(last), last.gap


def _embed(kept: Array, iterate: Iterate) -> Array:
    some = iterate.weights()
    w = np.zeros(len(kept), some.dtype)
    w[kept] = some
    return w
