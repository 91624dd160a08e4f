"""The temperature of a model that was fitted with a margin, which inflates its scores."""

import math
from collections.abc import Iterator
from dataclasses import replace

from loglinear.engine.arrays import Array
from loglinear.training.elastic_net import ElasticNet
from loglinear.training.folds import FOLDS, fold
from loglinear.training.objective import Objective
from loglinear.training.offsets import with_margin
from loglinear.training.solve import Minimiser, Watcher

Trial = tuple[Objective, Array]  # held-out examples, and weights that were fitted without them

_TOL = 1e-3  # a trial's held-out answers are settled long before its objective is
_ENOUGH = 500  # held-out decisions, which give a temperature to about a twentieth
_RANGE = math.log(1 / 30), math.log(300)  # of log T


def trials(
    solver: Minimiser, prior: ElasticNet, seen: bool, margin: float, watch: Watcher, enough: float
) -> Iterator[Trial]:
    """Fits on one fold after another, until `enough` decisions have been held out."""
    for number in range(FOLDS):
        if enough > 0 and (some := fold(solver.objective, prior, seen, solver.seed, number)):
            objective, tol = with_margin(some.training, margin), max(solver.tol, _TOL)
            trial = replace(solver, objective=objective, tol=tol, polish=False)
            yield some.held, trial.solve(some.prior, None, watch)[0]
            enough -= some.held.totals.decisions


def temperature(
    solver: Minimiser, prior: ElasticNet, seen: bool, margin: float, watch: Watcher
) -> float:
    """The T for which the weights w / T have the lowest log loss on held-out examples.

    A standard normal prior on log T keeps it finite when all of a few examples are right.
    """
    from scipy.optimize import minimize_scalar

    found = list(trials(solver, prior, seen, margin, watch, _ENOUGH))
    if not found:
        return 1.0
    totals = [held.totals for held, _ in found]
    each = sum(some.weight for some in totals) / max(sum(some.decisions for some in totals), 1)

    def surprise(log: float) -> float:
        return sum(held.loss(w * math.exp(-log)) for held, w in found) + each * log**2 / 2

    return math.exp(minimize_scalar(surprise, bounds=_RANGE, options={"xatol": 0.03}).x)
