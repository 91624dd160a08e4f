"""Which solver runs, and when it stops."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.training import dual
from loglinear.training.gap import Iterate
from loglinear.training.lbfgs import lbfgs
from loglinear.training.newton import newton
from loglinear.training.objective import Objective
from loglinear.training.prior import Prior
from loglinear.training.scaling import iterative_scaling
from loglinear.training.working_set import working_set

SOLVERS = ("auto", "lbfgs", "newton", "dual", "iis", "gis")
_FULL_PRECISION = 1e-18


@dataclass(frozen=True)
class Result:
    """How a fit ended. `gap` is (f − f*) / f; `history` has the objective after each iteration."""

    objective: float
    gap: float
    iterations: int
    converged: bool
    stop: str
    solver: str = ""
    history: tuple[float, ...] = field(default=(), repr=False)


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

    def solve(self, prior: Prior, start: Array | None, watch: Watcher) -> tuple[Array, Result]:
        """The weights reached from `start` (None: from nothing), and how it ended."""
        history: list[float] = []
        zeros = functools.partial(np.zeros, self.objective.size, self.objective.dtype)
        last = Iterate(zeros if start is None else start.copy, math.nan, math.inf)
        gap, stop, used, warm = math.inf, None, [], start is not None

        def weights() -> Array:
            return last.weights()

        for name, tol, iterates in self._stages(prior, warm, weights, lambda: gap):
            used.append(name)
            for last in iterates:
                history.append(last.objective)
                gap = last.gap / last.objective if last.objective > 0 else 0.0
                stop = watch(Progress(len(history), last.objective, gap, last.weights))
                if not stop and self._separable(prior, last.objective):
                    stop, gap = _SEPARABLE, math.inf
                if not stop and len(history) >= self.max_iter and gap > self.tol:
                    stop = f"reached max_iter={self.max_iter}"
                if stop or gap <= tol or len(history) >= self.max_iter:
                    break
            else:
                if name != "dual" and self._wide:  # no step can lower the objective any more
                    last, gap = self._stalled(prior, last, gap)
            if stop or len(history) >= self.max_iter:
                break
        w, converged = weights(), gap <= self.tol
        if not stop and converged and self._diverging(prior, w):
            stop, converged = _PARTLY_SEPARABLE, False
        stop = stop or ("reached tol" if converged else "rounding error stopped all progress")
        if math.isfinite(gap):
            stop += f"; the gap is {'a bound' if last.bound else 'an estimate'}"
        if not self.convex:
            stop += "; with partial labels the problem is not convex, so the optimum may be local"
        solvers = ", then ".join(dict.fromkeys(used))
        return w, Result(
            last.objective, gap, len(history), converged, stop, solvers, tuple(history)
        )

    def _stages(
        self, prior: Prior, warm: bool, weights: Callable[[], Array], gap: Callable[[], float]
    ) -> Iterator[tuple[str, float, Iterator[Iterate]]]:
        """Solvers to run in turn, each with its tolerance; the next only if there is still a gap."""
        name, enumerated = self.name, self.objective.problem.structure.enumerated
        self._wide = self.objective.dtype == np.float64
        if name in ("iis", "gis"):
            yield name, self.tol, iterative_scaling(self.objective, prior, weights(), name == "iis")
            return
        suits = dual.suits(self.objective, prior)
        if name == "dual" and not suits:
            raise ValueError(
                "solver='dual' needs a classifier on sparse input features in memory, with "
                "pairs='all', one positive l2 and no l1: use solver='auto'"
            )
        if name == "newton" and prior.l1:
            raise ValueError("solver='newton' cannot take an L1 prior (l1 > 0): use solver='auto'")
        own_start = not warm or "_dual" in vars(self)
        if name == "dual" or (name == "auto" and suits and own_start and not self.polish):
            yield "dual", self.tol, _while_quick(self._dual(prior), self.tol, name == "auto")
        if name in ("auto", "dual"):
            name = (
                "newton"
                if (enumerated or self.polish) and self.convex and not prior.l1
                else "lbfgs"
            )
        objective = self.objective
        while gap() > self.tol:
            self._wide = objective.dtype == np.float64
            tol = max(self.tol * 1e-10, 1e-15) if self.polish and prior.l1 else self.tol
            yield name, tol, self._run(name, objective, prior, weights(), tol)
            if self._wide or gap() <= self.tol:
                break
            objective = objective.widened()
        if self.polish and not prior.l1 and _FULL_PRECISION < gap() <= self.tol:
            yield "newton", 0.0, self._run("newton", objective, prior, weights(), 0.0)

    @functools.cached_property
    def _dual(self) -> dual.DualAscent:
        return dual.DualAscent(self.objective, self.threads, self.seed)

    def _run(
        self, name: str, objective: Objective, prior: Prior, w: Array, tol: float
    ) -> Iterator[Iterate]:
        prior, w = replace(prior, dtype=objective.dtype), w.astype(objective.dtype, copy=False)
        if prior.l1:
            return working_set(objective, prior, w, self.convex, tol)
        return (newton if name == "newton" else lbfgs)(objective, prior, w, self.convex)

    def _stalled(self, prior: Prior, last: Iterate, gap: float) -> tuple[Iterate, float]:
        return last, gap

    def _separable(self, prior: Prior, value: float) -> bool:
        # A total loss below ln 2 means that every example is right, and doubling w lowers it again.
        return prior.absent and value < self.lightest * math.log(2) * self.tol**0.5

    def _diverging(self, prior: Prior, w: Array) -> bool:
        return False


_SEPARABLE = (
    "the data is separable, so without a prior the weights have no finite optimum: set l2 > 0"
)
_PARTLY_SEPARABLE = "part of the data is separable, so some weights without a prior have no finite optimum: set l2 > 0"


def _while_quick(iterates: Iterator[Iterate], tol: float, impatient: bool) -> Iterator[Iterate]:
    """Dual ascent slows as the prior weakens. Give up when its own pace says Newton will be quicker."""
    gaps: list[float] = []
    for iterate in iterates:
        yield iterate
        gaps.append(min([iterate.gap / iterate.objective, *gaps[-1:]]))
        if len(gaps) >= 12:
            half = len(gaps) // 2
            pace = math.log(gaps[-half - 1] / gaps[-1]) / half
            if pace * (150 if impatient else 1e5) < math.log(gaps[-1] / tol):
                return
