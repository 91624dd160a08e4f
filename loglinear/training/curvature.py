"""A cheap stand-in for the Hessian, whose inverse preconditions the solvers.

The commonest attributes, the *head*, are the ones that correlate: dense columns, the bias, "the".
Their Hessian is close to G ⊗ C, a Gram matrix of attributes times the covariance of the labels,
which inverts exactly. Every other weight gets its entry of the diagonal.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from loglinear.encoding.minibatch import Minibatch, Problem
from loglinear.engine.arrays import Array
from loglinear.engine.blocks import NODES, DenseBlock, SparseBlock
from loglinear.engine.jit import kernel
from loglinear.engine.rows import ABSENT
from loglinear.training.objective import Objective
from loglinear.training.prior import Prior

_SPARSE_HEAD, _DENSE_HEAD, _HEAD_LABELS = 128, 1024, 256
_SAMPLES_PER_ATTRIBUTE = 16
_STIFFEST = 15
_OUTLYING, _HUGE = 30, 1e8  # of squared values


class Curvature:
    """Makes preconditioners for one objective and prior.

    `places` holds the head's weights, attributes × labels. It `covers` the problem if that is all.
    """

    def __init__(self, objective: Objective, prior: Prior) -> None:
        self.objective, self.prior = objective, prior
        layout, k = objective.problem.layout, objective.problem.labels
        whole = [n for n, grid in enumerate(layout.grids) if grid.whole and grid.size]
        whole = [n for n in whole if layout.grids[n].target == NODES and k > 1]
        if any(
            g.target == NODES and g.columns > 1 and not g.whole and g.size for g in layout.grids
        ):
            whole = []  # beside rows of some labels only, the head's inverse does harm
        # Where each site takes one label, the mean of a row of weights changes no probability.
        structure = objective.problem.structure
        self.full = whole if (structure.enumerated or structure.partial) and not prior.l1 else []
        if (
            prior.free == layout.grids[0].columns > 1
        ):  # the bias, with candidates or an L1 prior too
            self.full = sorted({0, *self.full})
        self.head: dict[int, Array] = {}
        self.rate = 0.0
        if whole and k <= _HEAD_LABELS and not prior.l1:
            sites, dense, *counts = objective.sum(_frequencies, whole)
            for number, count in zip(whole, counts, strict=True):
                limit = _DENSE_HEAD if dense else _SPARSE_HEAD
                common = np.flatnonzero(count >= (0 if len(count) <= limit else sites / 20))
                self.head[number] = np.sort(
                    common[np.argsort(-count[common], kind="stable")[:limit]]
                )
            self.rate = _SAMPLES_PER_ATTRIBUTE * (50 + sum(map(len, self.head.values()))) / sites
        places = [layout.starts[number] + head * k for number, head in self.head.items()]
        self.places = np.concatenate([np.empty(0, int), *places])[:, None] + np.arange(k)
        self.covers = self.places.size == layout.size
        self.floored = not self.covers and layout.size > 300

    @cached_property
    def usual(self) -> Array:
        """The x² of each of the head's columns, unmoved by a few outliers."""
        total, sites = self.objective.sum(_usual, self.head)
        return total / sites

    @cached_property
    def magnitudes(self) -> Array:
        """The mean square of each feature's values over that of the typical feature."""
        if not self.objective.sum(_valued)[0]:
            return np.ones(1, self.objective.dtype)
        squares, counts = self.objective.sum(_moments, self.objective.dtype)
        means = squares / np.maximum(counts, 1)
        return means / (_median(means) or 1)

    def at(self, w: Array) -> "Preconditioner":
        """The preconditioner at w."""
        return Preconditioner(self, *self.objective.sum(_statistics, w, self.head, self.rate))

    def centre(self, w: Array) -> Array:
        """Remove the mean of each full row, in place: the same probabilities for less penalty."""
        layout = self.objective.problem.layout
        for number in self.full:
            _centre(layout.split(w)[number].reshape(-1, layout.grids[number].columns))
        return w


class Preconditioner:
    """Call it to apply the approximate inverse of the Hessian.

    If it is `faithful`, it is near enough to the Hessian to say how much is left to gain.
    """

    def __init__(self, curvature: Curvature, diagonal: Array, gram: Array, labels: Array) -> None:
        self.curvature, places, l2 = curvature, curvature.places, curvature.prior.l2s
        self.diagonal = total = np.maximum(diagonal, 0) + l2
        if curvature.prior.l1:  # a weight whose few examples are all certain must not shoot off
            total = total + 0.3 * _median(total) * np.minimum(100 * curvature.magnitudes, 1)
        self.inverse = np.divide(1, total, np.zeros_like(l2), where=total > 1e-30)
        # Among many sparse features, common ones are sums of rare ones, so some directions are far
        # flatter than the Hessian's diagonal says. Hence a floor under the inverse: being common
        # makes a weight only so much stiffer than the typical one, though large values still do.
        self.floor, self.faithful = None, curvature.covers
        if curvature.floored and (typical := _median(total)) > 0:
            floor = l2.dtype.type(1 / (_STIFFEST * typical)) / np.maximum(curvature.magnitudes, 1)
            self.inverse += floor
            self.floor = np.broadcast_to(floor, l2.shape)[places]
        if not len(places):
            return
        # A sample of rows can miss a rare column altogether.
        exact = diagonal[places].sum(axis=1, dtype=float)
        if self.faithful:
            # An outlier that supplies a column's curvature makes a plateau, not a minimum.
            outlying = exact > _OUTLYING * labels.trace() * curvature.usual
            self.faithful = not (outlying | (curvature.usual > _HUGE)).any()
        gram[np.diag_indices_from(gram)] += np.where(gram.diagonal() < exact / 4, exact, 0)
        # Find a basis in which G + L is the identity and the prior L is diagonal.
        strength = l2[places[:, 0]].astype(float)
        both = gram + np.diag(strength)
        unit = np.divide(
            1, np.sqrt(both.diagonal()), np.zeros(len(both)), where=both.diagonal() > 0
        )
        values, basis = np.linalg.eigh(both * unit * unit[:, None])
        basis *= unit[:, None] / np.sqrt(np.maximum(values, 1e-11))
        share, rotation = np.linalg.eigh(basis.T * strength @ basis)
        share = share.clip(0, 1)[:, None]
        spread, self.labels = np.linalg.eigh(labels / max(labels.trace(), 1e-300))
        self.attributes = basis @ rotation
        self.factors = 1 / (np.maximum(spread, 1e-4 / len(spread)) * (1 - share) + share)

    def __call__(self, gradient: Array) -> Array:
        result, places = gradient * self.inverse, self.curvature.places
        if len(places):
            rotated = self.attributes.T @ gradient[places] @ self.labels
            result[places] = self.attributes @ (rotated * self.factors) @ self.labels.T
            if self.floor is not None:
                result[places] += self.floor * gradient[places]
        return self.curvature.centre(result)


def _median(values: Array) -> float:
    return float(np.median(values[:: len(values) // 1000 + 1])) if len(values) else 0.0


def _valued(batches: Iterable[Minibatch], problem: Problem) -> tuple[bool]:
    return (any(block.values().size for batch in batches for block in batch.blocks),)


def _moments(batches: Iterable[Minibatch], problem: Problem, dtype: Any) -> tuple[Array, ...]:
    sums = {function: problem.layout.blank(dtype) for function in (np.square, _present)}
    for batch in batches:
        ones = problem.blank(batch, dtype)
        ones.nodes[:] = ones.edges[:] = 1
        for function, counts in sums.items():
            problem.expect(_with_values(batch, function), ones, counts)
    return tuple(map(problem.layout.collect, sums.values()))


def _present(values: Array) -> Array:
    return (values != 0).astype(values.dtype)


def _with_values(batch: Minibatch, function: Any) -> Minibatch:
    return replace(batch, blocks=[b.with_values(function(b.values())) for b in batch.blocks])


def _frequencies(
    batches: Iterable[Minibatch], problem: Problem, grids: list[int]
) -> tuple[Any, ...]:
    counts = {number: np.zeros(problem.layout.grids[number].attributes) for number in grids}
    sites = dense = 0
    for batch in batches:
        sites += int(batch.bounds[-1])
        for block in batch.blocks:
            if block.operand - 1 in counts and isinstance(block, SparseBlock):
                block.rows.add_counts(np.ones(block.rows.height), counts[block.operand - 1])
            elif block.operand - 1 in counts:
                counts[block.operand - 1] += batch.bounds[-1]
                dense = 1
    return sites, dense, *counts.values()


def _usual(
    batches: Iterable[Minibatch], problem: Problem, head: dict[int, Array]
) -> tuple[Array, int]:
    """Summed over the sites: the x² that a tenth of their batch exceeds (1 if that is 0), and 1."""
    total, count = np.zeros(sum(map(len, head.values()))), 0
    for batch in batches:
        if sites := int(batch.bounds[-1]):
            squares = np.sort(_head_columns(batch, head, np.arange(32) * sites // 32) ** 2, 0)[-4]
            total, count = total + sites * np.where(squares > 0, squares, 1), count + sites
    return total, count


def _statistics(
    batches: Iterable[Minibatch], problem: Problem, w: Array, head: dict[int, Array], rate: float
) -> tuple[Array, Array, Array]:
    """The diagonal, Σ φ² · s · p · (1 − p), and from a sample of the sites G and C."""
    layout, k, size = problem.layout, problem.labels, sum(map(len, head.values()))
    operands, counts = layout.spread(w), layout.blank(w.dtype)
    gram, labels = np.zeros((size, size)), np.zeros((k, k) if size else 0)
    for batch in batches:
        scores = problem.scores(batch, operands)
        problem.structure.marginals(scores, batch.weights)
        p, doubt = np.empty_like(scores.nodes), np.empty(len(scores.nodes))
        _variances(scores.nodes, batch.bounds, batch.weights, p, doubt)
        if len(scores.edges):  # an edge is about as uncertain as the label that it leads to
            mass = np.maximum(np.repeat(batch.weights, np.diff(batch.bounds)) @ p, 1e-30)
            scores.edges[:, : k * k] *= np.tile((scores.nodes.sum(axis=0) / mass)[:k], k)
        problem.expect(_with_values(batch, np.square), scores, counts)
        if size:
            rows, shares = _sample(doubt, rate)
            x, p = _head_columns(batch, head, rows), p[rows, :k].astype(float)
            x *= np.sqrt(shares)[:, None]
            gram += x.T @ x
            boost = shares / np.maximum(1 - np.vecdot(p, p), 1e-6)
            covariance = -(p.T * boost) @ p
            covariance[np.diag_indices(k)] += boost @ p
            labels += covariance
    return layout.collect(counts), gram, labels


def _sample(weights: Array, rate: float) -> tuple[Array, Array]:
    """Rows picked at even steps through their weights, each with the weight it stands for."""
    if rate >= 0.5 or not weights.any():
        return np.arange(len(weights)), weights
    totals, count = np.cumsum(weights), int(rate * len(weights)) + 1
    step = totals[-1] / count
    return np.searchsorted(totals, (np.arange(count) + 0.5) * step), np.full(count, step)


def _head_columns(batch: Minibatch, head: dict[int, Array], rows: Array) -> Array:
    columns = {number: np.zeros((len(rows), len(ids))) for number, ids in head.items()}
    for block in batch.blocks:
        if not len(ids := head.get(block.operand - 1, ())):
            continue
        out = columns[block.operand - 1]
        if isinstance(block, DenseBlock):
            out += block.matrix[rows].take(ids, axis=1)
        elif isinstance(block, SparseBlock):
            some = block.rows.take(rows)
            places = np.minimum(np.searchsorted(ids, some.ids), len(ids) - 1)
            places = np.where(np.take(ids, places) == some.ids, places, ABSENT).astype(np.uint32)
            some = some._replace(ids=places).known()
            out[np.repeat(np.arange(len(rows)), some.sizes), some.ids] += some.full_values()
    return np.hstack(list(columns.values()))


@kernel
def _variances(nodes: Array, bounds: Array, weights: Array, p: Array, doubt: Array) -> None:
    """From nodes = s · p: p itself, nodes ← s · p · (1 − p), and the sum of that at each site."""
    for i in range(len(weights)):
        inverse = 1 / weights[i] if weights[i] > 0 else 0.0
        for site in range(bounds[i], bounds[i + 1]):
            total = 0.0
            for k in range(nodes.shape[1]):
                p[site, k] = nodes[site, k] * inverse
                nodes[site, k] *= max(1 - p[site, k], 0)
                total += nodes[site, k]
            doubt[site] = total


@kernel
def _centre(rows: Array) -> None:
    for r in range(len(rows)):
        mean = 0.0
        for k in range(rows.shape[1]):
            mean += rows[r, k] / rows.shape[1]
        for k in range(rows.shape[1]):
            rows[r, k] -= mean
