"""l2="auto": the strength with the lowest log loss on held-out examples."""

from dataclasses import replace

import numpy as np

from loglinear.inference.result import Search
from loglinear.training.elastic_net import ElasticNet
from loglinear.training.folds import fold
from loglinear.training.solve import Minimiser, Watcher

_FACTORS = 10 ** np.arange(2, -3.25, -0.5)  # of the default strength, strongest first


def search(solver: Minimiser, prior: ElasticNet, seen: bool, watch: Watcher) -> Search:
    """Weaken the prior, each fit starting from the last, until the loss rises."""
    if (split := fold(solver.objective, prior, seen, solver.seed, 0)) is None:
        raise ValueError(
            'l2="auto" needs more examples, so that some can be held out: set l2 to a number'
        )
    training, held, prior, weight, marks = split
    path, w = replace(solver, objective=training, polish=False), None
    strengths, losses = [], []
    for factor in _FACTORS:
        strengths.append(float(f"{prior.l2 * factor:.3g}"))
        w, _ = path.solve(replace(prior, l2=strengths[-1]), w, watch)
        losses.append(held.loss(w) / weight)
        if len(losses) > 1 and losses[-1] > losses[-2] * (1 + 10 * solver.tol):
            break
    return Search(tuple(strengths), tuple(losses), marks)
