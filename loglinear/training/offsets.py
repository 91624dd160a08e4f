"""Objectives with fixed scores added to A · w, which every solver and bound takes as they are."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from loglinear.encoding.minibatch import Minibatch, Problem
from loglinear.training.objective import Objective


def with_margin(objective: Objective, margin: float) -> Objective:
    """Softmax-margin: the loss with `margin` added to the score of each wrong part."""
    if not margin:
        return objective
    shards = objective.map(_with_margin, float(margin), objective.dtype)
    return objective.changed(objective.problem, shards)


def _with_margin(
    batch: Minibatch, problem: Problem, margin: float, dtype: DTypeLike
) -> Iterator[Minibatch]:
    """A part is a label at a site; in a lattice, at an arc. A label that is allowed is right."""
    scores = problem.structure.blank(batch.bounds, problem.labels, dtype, False)
    scores = scores if batch.graph is None else batch.graph.carried_by(scores)
    costs = scores.nodes[:, : problem.labels]
    if batch.allowed is None:
        costs[:] = margin
        sites = np.flatnonzero(batch.gold >= 0)
        costs[sites, batch.gold[sites]] = 0
    else:
        scores.limit(batch.allowed)
        costs[np.isinf(costs)] = margin
    if batch.graph is not None:
        costs[~batch.graph.is_arc] = 0
    nodes, edges = batch.offsets or (0, scores.edges)
    scores.nodes[:] += nodes
    yield replace(batch, offsets=(scores.nodes, edges))
