"""The plain transitions of a linked structure."""

from typing import TYPE_CHECKING

import numpy as np

from loglinear.encoding.families.base import Excerpt, Family
from loglinear.engine.arrays import Array
from loglinear.engine.blocks import EDGES, Block
from loglinear.features.index import Columns, Vocabulary
from loglinear.settings import Settings
from loglinear.structures.sparse_chain import has_many_labels

if TYPE_CHECKING:
    from loglinear.encoding.census import Census
    from loglinear.encoding.encoder import Encoder


class Transitions(Family):
    """One attribute that every step has, crossed with pairs of consecutive labels."""

    name = "transition"
    arity = 2
    target = EDGES
    templated = False
    rankings = (("Highest transitions", 1), ("Lowest transitions", -1))

    def vocabulary(self, encoder: "Encoder") -> Vocabulary:
        return Columns(int(encoder.structure.linked), ["transition"])

    def enabled(self, settings: Settings) -> bool:
        return settings.transitions != "none"

    def lists_pairs(self, encoder: "Encoder", settings: Settings) -> bool:
        if settings.transitions == "auto":
            return has_many_labels(encoder.structure, len(encoder.labels))
        return encoder.structure.linked and settings.transitions != "all"

    def listed(self, encoder: "Encoder", census: "Census") -> Array:
        return np.flatnonzero(census.bigrams[:-1, :-1])

    def dense(self, encoder: "Encoder") -> bool:
        return True

    def own_blocks(self, excerpt: Excerpt) -> list[Block]:
        layout, linked = excerpt.layout, excerpt.encoder.structure.linked
        return layout.blocks(self.number, None, excerpt.dtype) if linked else []
