"""A portion of examples as numbers."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.engine.rows import SparseRows

Features = SparseRows | Array  # sparse rows or a dense matrix


@dataclass
class Encoded:
    """`features` has an entry for each extractor; for the rest, see `Minibatch`.

    In a choice, a site is a candidate and `labels` holds its label number, if the model has
    weights that are tied to labels. `possible` is false where the gold output has an unknown label.
    """

    features: list[Features]
    bounds: Array
    weights: Array
    gold: Array
    allowed: SparseRows | None = None
    labels: Array | None = None
    possible: Array | None = None

    def gold_labels(self, chooses: bool) -> Array:
        """The gold label of each site or, in a choice, of each example; −1 where there is none."""
        if not chooses:
            return self.gold
        if self.labels is None:
            return np.full(len(self.weights), -1)
        return self.labels[self.gold == 0]


class Gold(NamedTuple):
    """For each site: its gold label, and previous · K + label if it follows another; or else −1."""

    labels: Array
    links: Array
