"""Newton's step under an L1 prior, by coordinate descent on a working set.

The step d minimises g · d + dᵀ H d / 2 + Σ l1ⱼ · |wⱼ + dⱼ|. H = Aᵀ · Cov · A is never formed: the
kernels walk one column of A at a time, and keep Cov · A · d up to date.
"""

import numpy as np

from loglinear.engine.arrays import Array, dot, offsets
from loglinear.engine.rows import ABSENT
from loglinear.structures.gold import joined
from loglinear.structures.protocols import is_independent
from loglinear.training.conjugate_gradients import conjugate_gradients
from loglinear.training.iterate import Task
from loglinear.training.objective import Objective
from loglinear.training.solvers import columns
from loglinear.training.solvers.columns import Columns, Quadratic, Working
from loglinear.training.solvers.design import design_of, first_rows, has_design
from loglinear.training.solvers.lasso import lasso_step

_FIRST_SET = 1000  # weights; after that the working set at most doubles those that are not zero
_MOST_TURNS = 50  # the next step goes on from wherever this one ends
_TIGHTEST = 0.03  # factor on the residual: past it, the model's own error is the larger
_SLOW = 0.5  # a sweep that leaves this share of the last one's gain is crawling
_PRODUCTS = 40  # of conjugate gradients, before the signs are looked at again
_PATIENCE = 5  # turns, which include a run of conjugate gradients, before the Hessian is formed
_MOST_SOLVED, _MOST_CELLS = 1500, 1 << 25  # its weights, and those times the sites: about a second
_BLAS = 50  # multiplications of dense matrices in the time that a sweep takes for one entry
_NEAR, _REPAIRS = 0.1, 12  # slopes within this share of l1 are watched, for so many sweeps


def suits(objective: Objective) -> bool:
    """Whether the problem has the form that this step needs, on this machine."""
    flat = objective.flat
    return flat and has_design(objective) and objective.shards.in_memory() is not None


class Descent:
    """Steps for `newton`."""

    def __init__(self, task: Task) -> None:
        self.task, self.objective, problem = task, task.objective, task.objective.problem
        batches, self.layout = self.objective.shards.in_memory() or [], problem.layout
        width, self.firsts = problem.structure.widths(problem.labels)[0], first_rows(self.layout)
        sizes = np.concatenate([np.diff(batch.bounds) for batch in batches])
        design = design_of(batches, self.layout, width)
        self.columns = Columns.of(design, self.firsts[-1], self.layout.size, width, sizes)
        self.weights = np.repeat(np.concatenate([batch.weights for batch in batches]), sizes)
        self.bounds = offsets(sizes)
        self.by_label = problem.labels == 1 or not len(design.ids)  # no column has two labels
        self.gold = joined([batch.gold for batch in batches]).reshape(-1)
        variances, roots, changes = np.zeros((3, problem.labels * len(self.weights)), np.float32)
        self.model = Quadratic(variances, roots, changes, np.zeros(len(sizes), np.float32))
        if is_independent(problem.structure):
            self.model = self.model._replace(roots=roots[:0], means=None)

    def evaluate(self, w: Array) -> tuple[float, Array]:
        loss, gradient, self.residuals = self.objective.evaluate_parts(w)
        return loss, gradient

    def step(self, w: Array, gradient: Array, forcing: float) -> Array:
        penalty, model = self.task.penalty, self._model()
        places, working = self._working(self._chosen(w, gradient), w, gradient)
        # Far from the optimum, a wrong and sure example has a slope but no curvature.
        columns.set_diagonal(self.columns, model, working, forcing**2 * penalty.l1)
        # A bound needs each weight's slope within tol of l1, and no more than that.
        enough, gain, wanted = self.task.tol * penalty.l1 / 4, np.inf, None
        for turn in range(_MOST_TURNS):
            previous, (gain, steepest) = gain, columns.sweep(self.columns, model, working)
            if wanted is None:
                wanted, enough = (
                    gain * max(forcing, _TIGHTEST) ** 2,
                    min(enough, steepest * _TIGHTEST),
                )
            if gain <= wanted or steepest <= enough:
                break
            if gain > _SLOW * previous and self._should_solve(working, turn):
                self._solve(model, working)
                break
            if gain > _SLOW * previous:
                self._along_the_face(model, working, max(enough / steepest, (wanted / gain) ** 0.5))
                gain = np.inf
        return _added(0 * w, places, working.point - working.origin)

    def feasible(self, w: Array, gradient: Array, allowed: float) -> Array:
        """Weights near w at which no slope of the loss exceeds l1, so that the tangent is a bound.

        The nearest solve a lasso problem from zero. That is quicker than the next step, since no
        weight has to shrink. A margin below l1 lets it end, at half of the gap `allowed`.
        """
        penalty, model = self.task.penalty, self._model()
        near = np.abs(gradient) > (1 - _NEAR) * penalty.l1s
        places, working = self._working(np.flatnonzero(near), 0 * w, gradient)
        columns.set_diagonal(self.columns, model, working, 0.0)
        margin = min(_NEAR, allowed / 2 / max(penalty.value(w), 1e-300))
        working.l1[:] *= 1 - margin
        for _ in range(_REPAIRS):
            if columns.sweep(self.columns, model, working)[1] < margin * penalty.l1:
                break
        return _added(w, places, working.point)

    def _model(self) -> Quadratic:
        """The covariance at the last point evaluated, and a step of zero."""
        model, first = _cleared(self.model), 0
        for residuals in self.residuals:
            columns.set_covariance(residuals, self.gold, self.weights, first, model)
            first += len(residuals)
        return model

    def _should_solve(self, working: Working, turns: int) -> bool:
        """Whether the Hessian fits, and the turns so far have cost as much as it would."""
        size, sites = len(working.point), len(self.weights)
        walked = turns * _PRODUCTS * int((working.stops - working.starts).sum())
        due = turns >= _PATIENCE and _BLAS * walked >= sites * size**2
        return due and self.by_label and size <= _MOST_SOLVED and sites * size <= _MOST_CELLS

    def _solve(self, model: Quadratic, working: Working) -> None:
        """Finish the step with the Hessian itself, which no correlation slows."""
        columns.slopes(self.columns, model, working, slope := np.empty(len(working.point)))
        slope += working.gradient + working.l2 * (working.point - working.origin)
        hessian = columns.hessian(self.columns, model, working, self.bounds)
        hessian.flat[:: len(slope) + 1] = np.maximum(hessian.diagonal() + working.l2, 1e-100) * (
            1 + 1e-10
        )
        working.point[:] += lasso_step(hessian, slope, working.point, working.l1)

    def _chosen(self, w: Array, gradient: Array) -> Array:
        """The weights that are not zero, and those that most want to leave it."""
        penalty = self.task.penalty
        moving = (w != 0) | (gradient > penalty.l1) | (gradient < -penalty.l1)
        moving[: penalty.free] = True
        places = np.flatnonzero(moving)
        kept = (w[places] != 0) | (places < penalty.free)
        if len(places) <= (room := max(_FIRST_SET, 2 * int(kept.sum()))):
            return places
        pressure = np.where(kept, np.inf, np.abs(gradient[places]))
        return np.sort(places[np.argpartition(-pressure, room)[:room]])

    def _working(self, places: Array, w: Array, gradient: Array) -> tuple[Array, Working]:
        """The weights in the order of a sweep, and their part of the problem."""
        numbers, labels = self.firsts[-1] + places, np.zeros(len(places), np.int64)
        spans = np.searchsorted(places, self.layout.starts).tolist()
        for number, grid in enumerate(self.layout.grids):
            some = slice(spans[number], spans[number + 1])
            if grid.shape[0] and some.stop > some.start:
                pairs = grid.pairs_at(places[some] - self.layout.starts[number])
                attributes, label = np.divmod(pairs, grid.columns)
                rows = attributes if grid.whole else grid.table_rows[attributes].astype(np.int64)
                numbers[some] = np.where(rows == ABSENT, numbers[some], self.firsts[number] + rows)
                labels[some] = label * (rows != ABSENT)
        starts, stops = self.columns.starts[numbers], self.columns.starts[numbers + 1]
        # Label by label for the cache; the longest columns last, as the others disturb them most.
        bases, penalty = labels * len(self.weights), self.task.penalty
        order = np.argsort(bases + stops - starts, stable=True)
        places = places[order]
        each = (v[places].astype(float) for v in (w, w, gradient, penalty.l1s, penalty.l2s, w))
        return places, Working._make([starts[order], stops[order], bases[order], *each])

    def _along_the_face(self, model: Quadratic, working: Working, forcing: float) -> None:
        """Conjugate gradients with the signs held, which correlated columns slow far less."""
        live = np.flatnonzero((working.point != 0) | (working.l1 == 0))
        face = Working._make(field[live] for field in working)
        columns.slopes(self.columns, model, face, slope := np.empty(len(live)))
        slope += (
            face.gradient + face.l2 * (face.point - face.origin) + face.l1 * np.sign(face.point)
        )

        def times(v: Array) -> Array:
            columns.spread(self.columns, moved := _cleared(model), face, v)
            columns.slopes(self.columns, moved, face, product := np.empty(len(v)))
            return product + face.l2 * v

        change = conjugate_gradients(times, slope, (1 / face.diagonal).__mul__, forcing, _PRODUCTS)
        crossing = (face.l1 > 0) & (face.point * (face.point + change) < 0)
        stops = np.divide(-face.point, change, np.full(len(live), np.inf), where=crossing)
        length, shortest = 1.0, stops.min(initial=1.0)
        while True:  # weights stop at zero, and going as far as the first stop always gains
            step = np.where(stops <= length, -face.point, length * change)
            if length == shortest or dot(step, times(step) / 2 + slope) < 0:
                break
            length = max(length / 4, shortest)
        working.point[live] += step
        columns.spread(self.columns, model, face, step)


def _cleared(model: Quadratic) -> Quadratic:
    """The same covariance, with a step of zero."""
    means = None if model.means is None else np.zeros_like(model.means)
    return model._replace(changes=np.zeros_like(model.changes), means=means)


def _added(w: Array, places: Array, change: Array) -> Array:
    w = w.copy()
    w[places] += change
    return w
