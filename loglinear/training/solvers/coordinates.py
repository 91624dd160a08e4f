"""Newton's step under an L1 prior, by coordinate descent on a working set.

The step d minimises g · d + dᵀ H d / 2 + Σ l1ⱼ · |wⱼ + dⱼ|. H = Aᵀ · Cov · A is never formed: the
kernels walk one column of A at a time, and keep Cov · A · d up to date.
"""

from typing import cast

import numpy as np

from loglinear.engine.arrays import Array, dot
from loglinear.engine.rows import ABSENT
from loglinear.structures.protocols import Flat
from loglinear.training.conjugate_gradients import conjugate_gradients
from loglinear.training.iterate import Task
from loglinear.training.objective import Objective
from loglinear.training.solvers import columns
from loglinear.training.solvers.columns import Columns, Quadratic, Working
from loglinear.training.solvers.design import design_of, first_rows, has_design

_FIRST_SET = 1000  # weights; after that the working set at most doubles those that are not zero
_MOST_ROUNDS = 50  # the next step goes on from wherever this one ends
_SLOW = 0.5  # a sweep that leaves this share of the last one's gain is crawling
_PRODUCTS = 20  # of conjugate gradients, before the signs are looked at again


def suits(objective: Objective) -> bool:
    """Whether the problem has the form that this step needs, on this machine."""
    flat = isinstance(objective.problem.structure, Flat)
    return flat and has_design(objective) and objective.shards.in_memory() is not None


class Descent:
    """Steps for `newton`."""

    def __init__(self, task: Task) -> None:
        self.task, self.objective, problem = task, task.objective, task.objective.problem
        batches, self.layout = self.objective.shards.in_memory() or [], problem.layout
        self.width, self.firsts = (
            problem.structure.widths(problem.labels)[0],
            first_rows(self.layout),
        )
        sizes = np.concatenate([np.diff(batch.bounds) for batch in batches])
        design = design_of(batches, self.layout, self.width)
        self.columns = Columns.of(design, self.firsts[-1], self.layout.size, self.width, sizes)
        self.weights = np.repeat(np.concatenate([batch.weights for batch in batches]), sizes)
        self.independent, self.examples = cast(Flat, problem.structure).independent, len(sizes)

    def evaluate(self, w: Array) -> tuple[float, Array]:
        loss, gradient, self.residuals = self.objective.evaluate_parts(w)
        return loss, gradient

    def step(self, w: Array, gradient: Array, forcing: float) -> Array:
        penalty, quadratic = self.task.penalty, self._quadratic()
        working = self._working(places := self._chosen(w, gradient), w, gradient)
        columns.diagonal(self.columns, quadratic, working)
        # A bound needs each weight's slope within tol of l1, and no more than that.
        enough = self.task.tol * penalty.l1 / 4 if forcing > self.task.tol**1.5 else 0.0
        forcing = max(forcing, 0.1)
        gain, first = np.inf, None
        for _ in range(_MOST_ROUNDS):
            previous, (gain, steepest) = gain, columns.sweep(self.columns, quadratic, working)
            first = gain if first is None else first
            if gain <= forcing**2 * first or steepest <= enough:
                break
            if gain > _SLOW * previous:
                self._along_the_face(quadratic, working, forcing * (first / gain) ** 0.5)
                gain = np.inf
        direction = np.zeros_like(w)
        direction[places] = working.point - working.origin
        return direction

    def _quadratic(self) -> Quadratic:
        """The covariance at the last point evaluated, label after label, and a step of zero."""
        batches, labels = self.objective.shards.in_memory() or [], self.objective.problem.labels
        gold = np.concatenate([batch.gold for batch in batches])
        weighted = np.concatenate([nodes[:, :labels].T for nodes in self.residuals], 1, dtype=float)
        weighted[gold[gold >= 0], np.flatnonzero(gold >= 0)] += self.weights[gold >= 0]
        inverse = np.divide(1, self.weights, np.zeros(len(gold)), where=self.weights > 0)
        if self.independent:
            weighted, roots = weighted * (1 - weighted * inverse), weighted[:0]
        else:
            roots = weighted * np.sqrt(inverse)
        means = np.zeros(self.examples * len(roots[:1]))
        return Quadratic(weighted.ravel(), roots.ravel(), np.zeros(weighted.size), means)

    def _chosen(self, w: Array, gradient: Array) -> Array:
        """The weights that are not zero, and those that most want to leave it."""
        penalty = self.task.penalty
        moving = (w != 0) | (np.abs(gradient) > penalty.l1)
        moving[: penalty.free] = True
        places = np.flatnonzero(moving)
        pressure = np.where(
            (w[places] != 0) | (places < penalty.free), np.inf, np.abs(gradient[places])
        )
        room = max(_FIRST_SET, 2 * int(np.isinf(pressure).sum()))
        return (
            places
            if len(places) <= room
            else np.sort(places[np.argpartition(-pressure, room)[:room]])
        )

    def _working(self, places: Array, w: Array, gradient: Array) -> Working:
        numbers, labels = self.firsts[-1] + places, np.zeros(len(places), np.int64)
        spans = np.searchsorted(places, self.layout.starts)
        for number, grid in enumerate(self.layout.grids):
            some = slice(spans[number], spans[number + 1])
            if grid.shape[0] and some.stop > some.start:
                pairs = grid.pairs_at(places[some] - self.layout.starts[number])
                attributes, label = np.divmod(pairs, grid.columns)
                rows = attributes if grid.whole else grid.table_rows[attributes].astype(np.int64)
                numbers[some] = np.where(rows == ABSENT, numbers[some], self.firsts[number] + rows)
                labels[some] = label * (rows != ABSENT)
        starts, stops = self.columns.starts[numbers], self.columns.starts[numbers + 1]
        penalty = self.task.penalty
        each = (v[places].astype(float) for v in (w, w, gradient, penalty.l1s, penalty.l2s))
        # Label by label for the cache; the longest columns last, as the others disturb them most.
        order = np.argsort(labels * len(self.weights) + (stops - starts), stable=True)
        bases, diagonal = labels * len(self.weights), np.empty(len(places))
        return Working._make([order, starts, stops, bases, *each, diagonal])

    def _along_the_face(self, quadratic: Quadratic, working: Working, forcing: float) -> None:
        """Conjugate gradients with the signs held, which correlated columns slow far less."""
        point, l1 = working.point, working.l1
        face = working._replace(order=working.order[((point != 0) | (l1 == 0))[working.order]])
        trial = quadratic._replace(changes=0 * quadratic.changes, means=0 * quadratic.means)
        columns.slopes(self.columns, quadratic, face, slope := np.zeros(len(point)))
        slope += working.gradient + working.l2 * (point - working.origin) + l1 * np.sign(point)
        slope[(point == 0) & (l1 > 0)] = 0

        def times(v: Array) -> Array:
            columns.spread(self.columns, trial, face, v)
            columns.slopes(self.columns, trial, face, product := np.zeros(len(v)))
            return product + working.l2 * v

        change = conjugate_gradients(
            times, slope, (1 / working.diagonal).__mul__, forcing, _PRODUCTS
        )
        crossing = (l1 > 0) & (point * (point + change) < 0)
        stops = np.divide(-point, change, np.full(len(point), np.inf), where=crossing)
        length = 1.0
        while True:  # weights stop at zero, and going as far as the first stop always gains
            moved = np.where(stops <= length, -point, length * change)
            if dot(moved, times(moved) / 2 + slope) < 0:
                point += moved
                quadratic.changes[:] += trial.changes
                quadratic.means[:] += trial.means
                return
            if length <= stops.min():
                return
            length = max(length / 4, stops.min())
