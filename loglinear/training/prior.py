"""The prior: l1 · ‖w‖₁ + ½ Σ l2ⱼ · wⱼ²."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from loglinear.engine.arrays import Array, dot


@dataclass
class Prior:
    """A prior on `size` weights. The first `free` have none; `l2` is one number or one for each."""

    l2: float | Array
    l1: float
    free: int
    size: int
    dtype: Any = np.float64

    @cached_property
    def l2s(self) -> Array:
        """l2ⱼ."""
        return self._each(self.l2)

    @cached_property
    def l1s(self) -> Array:
        """l1ⱼ."""
        return self._each(self.l1)

    def _each(self, strength: float | Array) -> Array:
        each = np.full(self.size, strength, self.dtype)
        each[: self.free] = 0
        return each

    @cached_property
    def weakest(self) -> float:
        """The least l2ⱼ but for the free weights'."""
        each = self.l2[self.free :] if isinstance(self.l2, np.ndarray) else self.l2
        return float(np.min(each, initial=np.inf)) if self.free < self.size else 0.0

    @cached_property
    def absent(self) -> bool:
        """Whether no weight has any."""
        return self.l1 == 0 and not np.any(self.l2)

    def apply(self, w: Array, loss: float, gradient: Array) -> tuple[float, Array]:
        """The penalised objective, and the gradient of its smooth part."""
        pull = self.l2s * w
        value = loss + dot(pull, w) / 2 + (dot(self.l1s, np.abs(w)) if self.l1 else 0)
        pull += gradient
        return value, pull

    def keeping(self, kept: Array) -> "Prior":
        """The prior on the weights where `kept` is true."""
        l2 = self.l2[kept] if isinstance(self.l2, np.ndarray) else self.l2
        return Prior(l2, self.l1, int(kept[: self.free].sum()), int(kept.sum()), self.dtype)
