"""What a model records of the fit that made it."""

from dataclasses import dataclass, field

import numpy as np

from loglinear.engine.arrays import Array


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
class Search:
    """The strengths tried, their mean log loss on held-out examples, and which those were."""

    strengths: tuple[float, ...]
    losses: tuple[float, ...]
    held_out: Array = field(repr=False)

    @property
    def best(self) -> float:
        """The strength chosen."""
        return self.strengths[int(np.argmin(self.losses))]
