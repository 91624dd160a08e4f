"""A cheap stand-in for the Hessian, whose inverse preconditions the solvers.

The commonest attributes, the *head*, are the ones that correlate: dense columns, the bias, "the".
Their Hessian is close to G ⊗ C, a Gram matrix of attributes times the covariance of the labels,
which inverts exactly. Every other weight gets its entry of the diagonal.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.engine.blocks import NODES, DenseBlock, SparseBlock
from loglinear.engine.rows import ABSENT
from loglinear.training.batch import Batch, Problem
from loglinear.training.objective import Objective
from loglinear.training.prior import Prior

_SPARSE_HEAD, _DENSE_HEAD = 128, 1024
_SAMPLES_PER_ATTRIBUTE = 24
_POWER = 0.5


class Curvature:
    """Makes preconditioners for one objective and prior."""

    def __init__(self, objective: Objective, prior: Prior) -> None:
        self.objective, self.prior = objective, prior
        layout = objective.problem.layout
        # Grids with a weight for every label, where a row's mean changes no probability.
        self.full = [
            number
            for number, grid in enumerate(layout.grids)
            if grid.whole and grid.target == NODES and grid.size and not prior.l1
        ]
        self.head: dict[int, Array] = {}
        self.rate = 0.0
        if self.full:
            sites, dense, *counts = objective.sum(_frequencies, self.full)
            for number, count in zip(self.full, counts, strict=True):
                common = np.flatnonzero(count >= sites / 20)
                common = common[np.argsort(-count[common], kind="stable")]
                self.head[number] = np.sort(common[: _DENSE_HEAD if dense else _SPARSE_HEAD])
            self.rate = _SAMPLES_PER_ATTRIBUTE * (40 + sum(map(len, self.head.values()))) / sites
        k = objective.problem.labels
        places = [layout.starts[n] + head * k for n, head in self.head.items()]
        self.places = np.concatenate([np.empty(0, int), *places])[:, None] + np.arange(k)

    def at(self, w: Array, power: float = 1.0) -> "Preconditioner":
        """The preconditioner at w. The diagonal is raised to `power`."""
        diagonal, gram, labels = self.objective.sum(_statistics, w, self.head, self.rate)
        return Preconditioner(self, diagonal, gram, labels, power)


class Preconditioner:
    """Call it to apply the approximate inverse of the Hessian."""

    def __init__(
        self, curvature: Curvature, diagonal: Array, gram: Array, labels: Array, power: float
    ) -> None:
        self.curvature, places, l2 = curvature, curvature.places, curvature.prior.l2s
        self.diagonal = total = np.maximum(diagonal, 0) + l2
        base = float(np.median(total[:: len(total) // 1000 + 1])) or 1.0
        with np.errstate(divide="ignore", over="ignore"):
            self.inverse = np.where(total > 1e-30, (base / total) ** power / base, 0).astype(
                l2.dtype
            )
        if not len(places):
            return
        # A sample of rows can miss a rare column altogether.
        exact = diagonal[places].sum(axis=1, dtype=float)
        gram[np.diag_indices_from(gram)] += np.where(gram.diagonal() < exact / 4, exact, 0)
        # Find a basis in which G + L is the identity and the prior L is diagonal.
        strength = l2[places[:, 0]].astype(float)
        both = gram + np.diag(strength)
        scale = 1 / np.sqrt(np.maximum(both.diagonal(), 1e-300))
        values, basis = np.linalg.eigh(both * scale * scale[:, None])
        basis *= np.where(both.diagonal() > 0, scale, 0)[:, None] / np.sqrt(
            np.maximum(values, 1e-11)
        )
        share, rotation = np.linalg.eigh(basis.T * strength @ basis)
        share = share.clip(0, 1)[:, None]
        spread, self.labels = np.linalg.eigh(labels / max(labels.trace(), 1e-300))
        self.attributes = basis @ rotation
        self.factors = 1 / (np.maximum(spread, 1e-4 / len(spread)) * (1 - share) + share)

    def __call__(self, gradient: Array) -> Array:
        curvature = self.curvature
        result, places = gradient * self.inverse, curvature.places
        if len(places):
            rotated = self.attributes.T @ gradient[places] @ self.labels
            result[places] = self.attributes @ (rotated * self.factors) @ self.labels.T
        parts = curvature.objective.problem.layout.split(result)
        for number in curvature.full:
            _centre(parts[number].reshape(-1, places.shape[1]))
        return result  # type: ignore[no-any-return]


def _centre(rows: Array) -> None:
    rows -= (rows @ np.full(rows.shape[1], 1 / rows.shape[1], rows.dtype))[:, None]


def centred(w: Array, curvature: Curvature) -> Array:
    """w with the mean of each full row removed: the same probabilities, and no more penalty."""
    w = w.copy()
    for number in curvature.full:
        part = curvature.objective.problem.layout.split(w)[number]
        _centre(part.reshape(-1, curvature.places.shape[1]))
    return w


def _frequencies(batches: Iterable[Batch], problem: Problem, grids: list[int]) -> tuple[Any, ...]:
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


def _statistics(
    batches: Iterable[Batch], problem: Problem, w: Array, head: dict[int, Array], rate: float
) -> tuple[Array, Array, Array]:
    layout, k, size = problem.layout, problem.labels, sum(map(len, head.values()))
    operands, counts = layout.spread(w), layout.blank(w.dtype)
    gram, labels = np.zeros((size, size)), np.zeros((k, k) if size else 0)
    for batch in batches:
        scores = problem.scores(batch, operands)
        problem.structure.marginals(scores, batch.weights)
        weights = np.repeat(batch.weights, np.diff(batch.bounds)).astype(w.dtype)[:, None]
        p = scores.nodes / np.maximum(weights, 1e-30)
        mass = scores.nodes.sum(axis=0)
        scores.nodes[:] *= 1 - p
        if len(scores.edges):  # an edge is about as uncertain as the label that it leads to
            doubt = (scores.nodes.sum(axis=0) / np.maximum(mass, 1e-30))[:k]
            scores.edges[:, : k * k] *= np.tile(doubt, k)
        squared = [block.with_values(np.square(block.values())) for block in batch.blocks]
        problem.expect(replace(batch, blocks=squared), scores, counts)
        if size:
            doubt = np.maximum(scores.nodes @ np.ones(p.shape[1], w.dtype), 0).astype(float)
            rows, shares = _sample(doubt, rate)
            x = _head_columns(batch, problem, head, rows) * np.sqrt(shares)[:, None]
            gram += x.T @ x
            covariance = -(p * weights).T[:k] @ p[:, :k]
            covariance[np.diag_indices(k)] = scores.nodes.sum(axis=0)[:k]
            labels += covariance
    return layout.collect(counts), gram, labels


def _sample(weights: Array, rate: float) -> tuple[Array, Array]:
    """Rows picked at even steps through their weights, each with the weight it stands for."""
    if rate >= 0.5 or not weights.any():
        return np.arange(len(weights)), weights
    step = weights.sum() / np.ceil(rate * len(weights))
    picks = np.diff(np.floor(np.cumsum(weights) / step + 0.5), prepend=0)
    rows = np.flatnonzero(picks)
    return rows, picks[rows] * step


def _head_columns(batch: Batch, problem: Problem, head: dict[int, Array], rows: Array) -> Array:
    columns = {number: np.zeros((len(rows), len(ids))) for number, ids in head.items()}
    for block in batch.blocks:
        if (number := block.operand - 1) not in head:
            continue
        if isinstance(block, DenseBlock):
            columns[number] += block.matrix[rows][:, head[number]]
        elif isinstance(block, SparseBlock) and len(head[number]):
            some = block.rows.take(rows)
            places = np.minimum(np.searchsorted(head[number], some.ids), len(head[number]) - 1)
            places = np.where(head[number][places] == some.ids, places, ABSENT).astype(np.uint32)
            some = some._replace(ids=places).known()
            columns[number][np.repeat(np.arange(len(rows)), some.sizes), some.ids] += (
                some.full_values()
            )
    return np.hstack(list(columns.values()))
