"""The loss Σ s · (log Z(x) − w · φ(x, y)) and its derivatives: plain sums, so shards add."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from loglinear.encoding.minibatch import Minibatch, Problem
from loglinear.engine.arrays import Array, dot
from loglinear.engine.blocks import SparseBlock
from loglinear.engine.rows import ABSENT
from loglinear.parallel.shards import Shards

Batches = Iterable[Minibatch]


class Objective:
    """The unpenalised loss of a problem on shards of batches, whose values are of `dtype`."""

    def __init__(self, problem: Problem, shards: Shards, dtype: Any) -> None:
        self.problem, self.shards, self.dtype = problem, shards, np.dtype(dtype)
        self.size = problem.layout.size
        self._shared = shards.share(problem)

    def sum(self, function: Callable[..., tuple[Any, ...]], *args: Any) -> tuple[Any, ...]:
        """Add up `function(batches, problem, *args)` over the shards."""
        return self.shards.sum(function, self._shared, *args)

    @cached_property
    def _totals(self) -> tuple[float, float, int]:
        return self.sum(_totals)

    @property
    def weight(self) -> float:
        """The total weight of the decisions: of a classifier's examples, or else of the sites."""
        return self._totals[1]

    @property
    def mean_square(self) -> float:
        """The mean ‖φ‖² of a decision."""
        return self._totals[0] / self.weight if self.weight else 0.0

    @property
    def examples(self) -> int:
        """How many examples have any weight."""
        return self._totals[2]

    def noise(self, value: float) -> float:
        """The rounding error of a loss near `value`. Each decision adds some, however sure."""
        return float(np.finfo(self.dtype).eps) * (self.weight + 4 * value)

    def evaluate(self, w: Array) -> tuple[float, Array]:
        """The loss and its gradient, which is expected minus observed counts."""
        return self.sum(_evaluate, w)

    def loss(self, w: Array) -> float:
        """The loss alone."""
        return float(self.sum(_loss, w.astype(self.dtype, copy=False))[0])

    def observed_counts(self, w: Array) -> Array:
        """Σ s · φ(x, y). With partial labels, its expectation over the outputs they allow."""
        return self.sum(_counts, w, True)[0]

    def expected_counts(self, w: Array) -> Array:
        """Σ s · E[φ(x, ·)]."""
        return self.sum(_counts, w, False)[0]

    def entropy(self, w: Array) -> float:
        """Σ s · H(p(· | x))."""
        return float(self.sum(_entropy, w)[0])

    def hessian(self, w: Array) -> Callable[[Array], Array]:
        """The product of the Hessian at w with a vector."""
        cache: dict[int, Any] | None = None if self.shards.in_memory() is None else {}
        return lambda v: self.sum(_hessian_product, w, v, cache)[0]

    def widened(self) -> "Objective":
        """The same in float64."""
        if self.dtype == np.float64:
            return self
        return Objective(self.problem, self.shards.map(_widened), np.float64)

    def keeping(self, kept: Array) -> "Objective":
        """The same as a function of the weights where `kept` is true, with the others at 0."""
        layout = self.problem.layout.keeping(kept, self.sum(_dense_operands)[0])
        problem = replace(self.problem, layout=layout)
        places = np.full(self.size, ABSENT, np.uint32)
        places[kept] = np.arange(problem.layout.size)
        shards = self.shards.map(_converted, self._shared, problem, places, self.dtype)
        return Objective(problem, shards, self.dtype)


def _totals(batches: Batches, problem: Problem) -> tuple[float, float, int]:
    energy, weight, examples = 0.0, 0.0, 0
    for batch in batches:
        sites = 1 if problem.structure.enumerated else np.diff(batch.bounds)
        energy, weight = energy + batch.squared_norm, weight + float((batch.weights * sites).sum())
        examples += int(np.count_nonzero(batch.weights))
    return energy, weight, examples


def _evaluate(batches: Batches, problem: Problem, w: Array) -> tuple[float, Array]:
    operands, counts, loss = problem.layout.spread(w), problem.layout.blank(w.dtype), 0.0
    for batch in batches:
        scores = problem.scores(batch, operands)
        loss += dot(problem.residuals(batch, scores), batch.weights)
        problem.expect(batch, scores, counts)
    return loss, problem.layout.collect(counts)


def _loss(batches: Batches, problem: Problem, w: Array) -> tuple[float]:
    operands = problem.layout.spread(w)
    return (
        sum(dot(problem.residuals(b, problem.scores(b, operands)), b.weights) for b in batches),
    )


def _counts(batches: Batches, problem: Problem, w: Array, observed: bool) -> tuple[Array]:
    operands, counts = problem.layout.spread(w), problem.layout.blank(w.dtype)
    for batch in batches:
        scores = problem.scores(batch, operands)
        if observed:
            scores = problem.observed(batch, scores)[1]
        else:
            problem.structure.marginals(scores, batch.weights)
        problem.expect(batch, scores, counts)
    return (problem.layout.collect(counts),)


def _entropy(batches: Batches, problem: Problem, w: Array) -> tuple[float]:
    """H = log Z − E[score]."""
    operands, entropy = problem.layout.spread(w), 0.0
    for batch in batches:
        scores = problem.scores(batch, operands)
        marginals = scores.astype(w.dtype)
        entropy += dot(problem.structure.marginals(marginals, batch.weights), batch.weights)
        entropy -= np.vdot(scores.nodes, marginals.nodes) + np.vdot(scores.edges, marginals.edges)
    return (entropy,)


def _hessian_product(
    batches: Batches, problem: Problem, w: Array, v: Array, cache: dict[int, Any] | None
) -> tuple[Array]:
    """Aᵀ · Cov · A · v, less the same under the constraints where labels are partial."""
    layout, structure = problem.layout, problem.structure
    operands, direction, counts = None, layout.spread(v), layout.blank(v.dtype)
    for batch in batches:
        if cache is None or (covariances := cache.get(id(batch))) is None:
            operands = operands or layout.spread(w)
            covariances = [structure.covariance(problem.scores(batch, operands), batch.weights)]
            if batch.allowed is not None:
                limited = problem.scores(batch, operands)
                limited.limit(batch.allowed)
                covariances.append(structure.covariance(limited, -batch.weights))
            if cache is not None:
                cache[id(batch)] = covariances
        for covariance in covariances:
            change = problem.scores(batch, direction)
            covariance(change)
            problem.expect(batch, change, counts)
    return (layout.collect(counts),)


def _dense_operands(batches: Batches, problem: Problem) -> tuple[list[int]]:
    blocks = (block for batch in batches for block in batch.blocks)
    return (list({block.operand for block in blocks if not isinstance(block, SparseBlock)}),)


def _widened(batch: Minibatch) -> Iterator[Minibatch]:
    yield replace(
        batch, blocks=[b.with_values(b.values().astype(np.float64)) for b in batch.blocks]
    )


def _converted(
    batch: Minibatch, old: Problem, new: Problem, places: Array, dtype: Any
) -> Iterator[Minibatch]:
    converted = (new.layout.convert(block, old.layout, places, dtype) for block in batch.blocks)
    yield replace(batch, blocks=[block for blocks in converted for block in blocks])
