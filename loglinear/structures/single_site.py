"""What the structures of classifiers share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from loglinear.engine.arrays import Array, round_up
from loglinear.structures.base import Structure


class SingleSite(Structure):
    """Templates read x whole, and an example is one decision."""

    enumerated = True

    def sites(self, x: Any) -> Sequence[Any]:
        return (x,)

    def labelling(self, x: Any, y: Any) -> Sequence[Any]:
        return (y,)

    def all_sites(self, inputs: Any) -> tuple[Any, Array]:
        return inputs, np.arange((inputs.shape[0] if hasattr(inputs, "shape") else len(inputs)) + 1)

    def widths(self, labels: int) -> tuple[int, int]:
        return (4 if labels <= 4 else round_up(labels)), 0

    def decisions(self, bounds: Array) -> Array:
        return np.ones(len(bounds) - 1)
