"""l2="auto": the strength with the lowest log loss on held-out examples."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from loglinear.encoding.minibatch import Minibatch, Problem
from loglinear.engine.arrays import Array
from loglinear.inference.result import Search
from loglinear.training.elastic_net import ElasticNet
from loglinear.training.objective import Objective
from loglinear.training.solve import Minimiser, Watcher

_FOLDS = 5
_FACTORS = 10 ** np.arange(2, -3.25, -0.5)  # of the default strength, strongest first
Split = tuple[int, Array]  # the seed, and the labels that may be held out


def search(solver: Minimiser, prior: ElasticNet, seen: bool, watch: Watcher) -> Search:
    """Weaken the prior, each fit starting from the last, until the loss rises."""
    whole = solver.objective
    split = solver.seed, whole.sum(_trained_labels, solver.seed)[0] > 0
    training, held = (
        Objective(whole.problem, whole.shards.map(_side, split, side), whole.dtype)
        for side in (False, True)
    )
    marks, weight, rest = whole.sum(_marks, split)
    if not weight or not rest:
        raise ValueError(
            'l2="auto" needs more examples, so that some can be held out: set l2 to a number'
        )
    if seen:  # a pair seen only in held-out examples would give them away
        kept = training.observed_counts(np.zeros(whole.size, whole.dtype)) != 0
        kept[: whole.problem.layout.starts[1]] = True
        for grid, some in zip(
            whole.problem.layout.grids, whole.problem.layout.split(kept), strict=True
        ):
            some |= grid.pairs is None
        training, held = training.keeping(kept), held.keeping(kept)
        prior = prior.restricted(np.flatnonzero(kept), prior.free)
    path, w = replace(solver, objective=training, polish=False), None
    strengths, losses = [], []
    for factor in _FACTORS:
        strengths.append(float(f"{prior.l2 * factor:.3g}"))
        w, _ = path.solve(replace(prior, l2=strengths[-1]), w, watch)
        losses.append(held.loss(w) / weight)
        if len(losses) > 1 and losses[-1] > losses[-2] * (1 + 10 * solver.tol):
            break
    return Search(tuple(strengths), tuple(losses), np.concatenate(marks))


def _fifths(batch: Minibatch, seed: int) -> tuple[Array, Array]:
    """Each example's label (a sequence's first), and flags on a random fifth of each label's."""
    random = np.random.default_rng([seed, len(batch.gold), int(batch.gold.sum()) & 0xFFFFFFFF])
    labels = np.append(batch.gold, -1)[batch.bounds[:-1]]
    order = np.lexsort((random.random(len(labels)), labels))
    flags = np.zeros(len(labels), bool)
    flags[order[random.integers(_FOLDS) :: _FOLDS]] = True
    return labels, flags


def _trained_labels(batches: Iterable[Minibatch], problem: Problem, seed: int) -> tuple[Array]:
    counts = np.zeros(problem.labels + 1)  # the last is for −1, no label
    for batch in batches:
        labels, flags = _fifths(batch, seed)
        counts[labels[~flags]] = 1
    return (counts,)


def _held_out(batch: Minibatch, split: Split) -> Array:
    """A label with no example left to learn from would only favour the strongest prior."""
    labels, flags = _fifths(batch, split[0])
    return flags & split[1][labels]


def _side(batch: Minibatch, split: Split, held: bool) -> Iterator[Minibatch]:
    yield replace(batch, weights=batch.weights * (_held_out(batch, split) == held))


def _marks(
    batches: Iterable[Minibatch], problem: Problem, split: Split
) -> tuple[list[Array], float, float]:
    marks, weight, rest = [], 0.0, 0.0
    for batch in batches:
        marks.append(_held_out(batch, split))
        weight, rest = (
            weight + batch.weights[marks[-1]].sum(),
            rest + batch.weights[~marks[-1]].sum(),
        )
    return marks, weight, rest
