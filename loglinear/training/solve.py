"""Which solver runs, and when it stops."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.inference.result import Result
from loglinear.parallel.memory import ThreadShards
from loglinear.training import dual, hessian
from loglinear.training.centring import Centring
from loglinear.training.gap import Iterate
from loglinear.training.lbfgs import lbfgs
from loglinear.training.newton import newton
from loglinear.training.objective import Objective
from loglinear.training.prior import Prior
from loglinear.training.scaling import iterative_scaling
from loglinear.training.working_set import working_set

SOLVERS = ("auto", "lbfgs", "newton", "dual", "iis", "gis")
_SEPARABLE = "{} is separable, so weights without a prior have no finite optimum: set l2 > 0"


@dataclass(frozen=True)
class Progress:
    """What a callback receives after each iteration. `weights()` is valid during the call."""

    iteration: int
    objective: float
    gap: float
    weights: Callable[[], Array] = field(repr=False)


Watcher = Callable[[Progress], str | None]  # returns a reason to stop, or None


@dataclass
class Solver:
    """Minimises an objective under one prior after another.

    `polish` asks for full precision. `lightest` is the smallest sample weight.
    """

    objective: Objective
    name: str = "auto"
    tol: float = 1e-4
    max_iter: int = 10_000
    convex: bool = True
    polish: bool = False
    lightest: float = 1.0
    threads: int = 1
    seed: int = 0
    _centring: Centring | None = field(default=None, init=False, repr=False)
    _dual: Any = field(default=None, init=False, repr=False)

    def solve(self, prior: Prior, start: Array | None, watch: Watcher) -> tuple[Array, Result]:
        """The weights reached from `start` (None: from nothing), and how it ended."""
        history: list[float] = []
        stop, names = None, {}
        if self._centring is None:  # iterative scaling needs the values as they are, not negative
            self._centring = Centring.of(
                self.objective, prior.free * (self.name not in ("iis", "gis"))
            )
        centring, start = self._centring, None if start is None else self._centring.moved(start, 1)

        def weights() -> Array:
            return centring.moved(last.weights(), -1)

        for name, last in self._iterates(centring.objective, prior, start):
            history.append(float(last.objective))
            names[name], gap = True, last.relative_gap
            stop = watch(Progress(len(history), history[-1], gap, weights))
            # Below ln 2 every example is right, and scaling w up would lower the loss for ever.
            if (
                prior.absent
                and last.objective < self.lightest * math.log(2) / 100
                and weights().any()
            ):
                stop, gap = _SEPARABLE.format("the data"), math.inf
            if stop or len(history) >= self.max_iter:
                break
        if last.diverging and not stop:
            stop, gap = _SEPARABLE.format("part of the data"), math.inf
        if not stop:
            stalled = len(history) < self.max_iter
            stop = (
                "rounding error ended progress" if stalled else f"reached max_iter={self.max_iter}"
            )
            stop = "reached tol" if gap <= self.tol else stop
        if math.isfinite(gap):
            stop += f"; the gap is {'a bound' if last.bound else 'an estimate'}"
        if not self.convex:
            stop += "; with partial labels the problem is not convex, so the optimum may be local"
        summary = history[-1], gap, len(history), gap <= self.tol, stop, ", then ".join(names)
        return weights(), Result(*summary, tuple(history))

    def _iterates(
        self, objective: Objective, prior: Prior, start: Array | None
    ) -> Iterator[tuple[str, Iterate]]:
        """Solvers in turn, each going on from the last, for as long as there is a gap."""
        name, tol = self._choice(prior), self.tol
        zeros = functools.partial(np.zeros, objective.size, objective.dtype)
        last = Iterate(zeros if start is None else start.copy, 1.0, math.inf)
        if start is None and name in ("lbfgs", "newton") and self.name == "auto":
            last = _from_a_sample(objective, prior, self.threads) or last
        if name == "dual" and self._dual is None:
            self._dual = dual.DualAscent(objective, prior, self.threads, self.seed)
            if start is not None:
                self._dual.resume(prior, start.astype(objective.dtype))

        def run(name: str, tol: float) -> Iterator[tuple[str, Iterate]]:
            nonlocal last
            for last in self._start(name, objective, prior, last, tol):  # noqa: B020
                narrow = objective.dtype != np.float64
                if narrow and objective.noise(last.objective) > tol * last.objective / 2:
                    last = last._replace(gap=max(last.gap, last.objective))  # not to be trusted
                    yield name, last
                    return
                yield name, last
                if last.relative_gap <= tol:
                    return

        orthant_wise = prior.l1 and name == "lbfgs"  # it has no Newton steps to finish with
        if self.polish and orthant_wise:
            tol = min(tol, 1e-13)
        if not (self.polish and name == "newton"):
            yield from run(name, tol)
        if name in ("iis", "gis"):
            return
        if name == "dual" and last.relative_gap > tol:  # its weights may be worse than none
            last = min(
                last, Iterate(zeros, objective.loss(zeros()), math.inf), key=lambda i: i.objective
            )
        if (name == "dual" or self._gives_way(name, prior)) and last.relative_gap > tol:
            yield from run(name := "newton", tol)
        if last.relative_gap > tol and objective.dtype != np.float64:
            objective = objective.widened()
            yield from run(name, tol)
        if self.polish and not orthant_wise and not last.diverging:
            steps = 0
            for _ in run("newton", -1.0):
                yield "newton", last
                if (steps := steps + (last.relative_gap <= tol)) >= 20:  # it takes 2 or 3 if it can
                    break

    def _choice(self, prior: Prior) -> str:
        suits = dual.suits(self.objective, prior)
        if self.name == "dual" and not suits:
            raise ValueError(
                "solver='dual' needs a classifier on sparse input features on one machine, with "
                "pairs='all', a positive l2 and no l1: use solver='auto'"
            )
        small = prior.l1 and hessian.is_cheap(self.objective, prior)
        if self.name == "newton" and prior.l1 and not small:
            raise ValueError(
                "solver='newton' takes an L1 prior (l1 > 0) only in a small classifier: "
                "use solver='auto'"
            )
        if self.name != "auto":
            return self.name
        if prior.l1 or not self.objective.problem.structure.enumerated:
            return "newton" if small else "lbfgs"
        if self.polish or not prior.weakest:
            return "newton"
        # With few attributes the preconditioner is nearly the Hessian itself.
        attributes = sum(grid.attributes for grid in self.objective.problem.layout.grids)
        return "dual" if suits and attributes > 128 else "lbfgs"

    def _gives_way(self, name: str, prior: Prior) -> bool:
        """Whether a slow L-BFGS hands over to Newton: it does where Hessian products are cheap."""
        cheap = self.objective.problem.structure.enumerated and not prior.l1
        return name == "lbfgs" and self.name == "auto" and cheap

    def _start(
        self, name: str, objective: Objective, prior: Prior, last: Iterate, tol: float
    ) -> Iterator[Iterate]:
        if name == "dual":
            return _while_quick(self._dual(prior), tol, 200 if self.name == "auto" else 10_000)
        prior, w = replace(prior, dtype=objective.dtype), last.weights().astype(objective.dtype)
        if name in ("iis", "gis"):
            return iterative_scaling(objective, prior, w, improved=name == "iis")
        if prior.l1 and name == "lbfgs":
            return working_set(objective, prior, w, self.convex, tol)
        iterates = (newton if name == "newton" else lbfgs)(objective, prior, w, self.convex)
        return itertools.islice(iterates, 100 if self._gives_way(name, prior) else None)


def _from_a_sample(objective: Objective, prior: Prior, threads: int) -> Iterate | None:
    """With far more examples than weights, an eighth of the data gives a start near the optimum."""
    batches = objective.shards.in_memory() or []
    tall = objective.problem.structure.enumerated and objective.examples > 200 * objective.size > 0
    if not tall or len(batches) < 8 or prior.l1:
        return None
    part, ends = (
        Objective(objective.problem, ThreadShards(some, threads), objective.dtype)
        for some in (batches[4::8], [batches[0], batches[-1]])
    )
    if not (share := part.weight / objective.weight) or not ends.weight:
        return None
    prior = replace(prior, l2=prior.l2 * share, dtype=part.dtype)
    method, count = (newton, 3) if hessian.is_cheap(part, prior) else (lbfgs, 5)
    steps = list(itertools.islice(method(part, prior, np.zeros(part.size, part.dtype)), count))
    if not steps or steps[-1].diverging:
        return None
    # Data sorted by label, say, makes the sample unlike the ends.
    alike = ends.loss(steps[-1].weights()) / ends.weight < 1.1 * steps[-1].objective / part.weight
    return steps[-1]._replace(gap=math.inf) if alike else None


def _while_quick(iterates: Iterator[Iterate], tol: float, patience: int) -> Iterator[Iterate]:
    """Dual ascent slows as the prior weakens. Give up once its pace puts `tol` too far ahead."""
    gaps: list[float] = []
    for iterate in iterates:
        yield iterate
        gaps.append(min([iterate.relative_gap, *gaps[-1:]]))
        if (half := len(gaps) // 2) >= 6:
            pace = math.log(gaps[-half - 1] / gaps[-1]) / half
            if not pace * patience > math.log(gaps[-1] / max(tol, 1e-16)):
                return
