"""Features of the input, with a weight for each label."""

from typing import TYPE_CHECKING

import numpy as np

from loglinear.encoding.encoded import Encoded, Features, Gold
from loglinear.encoding.families.base import Excerpt, Family
from loglinear.engine.arrays import Array
from loglinear.engine.blocks import Block
from loglinear.engine.rows import SparseRows, sparse
from loglinear.features.template import Term
from loglinear.settings import Settings

if TYPE_CHECKING:
    from loglinear.encoding.encoder import Encoder


class Inputs(Family):
    """g(x) crossed with the label. In a choice, the label is the candidate."""

    name = "input"
    arity = 1

    def takes(self, term: Term) -> bool:
        return True

    def lists_pairs(self, encoder: "Encoder", settings: Settings) -> bool:
        return settings.pairs == "seen" or encoder.candidates

    def seen(
        self, rows: SparseRows, portion: Encoded, gold: Gold, seen_only: bool
    ) -> tuple[SparseRows, Array]:
        if portion.allowed is not None:
            return repeated(rows, portion.allowed.sizes), portion.allowed.ids
        if seen_only or portion.labels is None:
            return rows, gold.labels
        # A label that is never a candidate beside an attribute would keep the weight 0 anyway.
        return repeated(rows, np.diff(portion.bounds)), portion.labels

    def dense(self, encoder: "Encoder") -> bool:
        return encoder.matrix == self.number and not encoder.candidates

    def blocks(self, features: Features, excerpt: Excerpt) -> list[Block]:
        encoder, layout, bounds, labels, dtype = excerpt
        if not encoder.candidates:
            return layout.blocks(self.number, features, dtype)
        rows = repeated(sparse(features), np.diff(bounds))
        return [layout.cell_block(self.number, rows, dtype, np.arange(rows.height), labels)]


def repeated(rows: SparseRows, times: Array) -> SparseRows:
    """Each row, so many times."""
    return rows.take(np.repeat(np.arange(rows.height), times))
