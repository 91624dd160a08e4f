"""Features of the input, with a weight for each feature of the label."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from loglinear.encoding.encoded import Features
from loglinear.encoding.families.base import Excerpt, Observed
from loglinear.encoding.families.inputs import Inputs
from loglinear.engine.arrays import Array, round_up
from loglinear.engine.blocks import NODES, Block
from loglinear.engine.factored import FactoredBlock, ToCandidates, ToLabels
from loglinear.engine.layout import Grid
from loglinear.engine.rows import ABSENT, SparseRows, sparse
from loglinear.features.template import Term
from loglinear.settings import Settings

if TYPE_CHECKING:
    from loglinear.encoding.encoder import Encoder
    from loglinear.encoding.extractor import Extractor


class Factored(Inputs):
    """g(x) × h(y). A column is a label feature, and the scores are (X · W) · Mᵀ.

    M is `encoder.label_features`, and an extractor meets the columns of its own `label_term`.
    """

    name = "factored"
    rankings = (("Weights on features of the label", 0),)
    by_label = False

    def takes(self, term: Term) -> bool:
        if term.edge and term.has("label"):
            raise ValueError("transitions cannot be conditioned on a template of the label")
        return term.label_term is not None

    def columns(self, encoder: "Encoder") -> int:
        return max(len(encoder.label_features.names), 1)

    def labels_at(self, encoder: "Encoder", columns: Array) -> list[Sequence[Hashable]]:
        return [encoder.label_features.names.names(columns)]

    def column_of(self, encoder: "Encoder", labels: Sequence[Hashable]) -> int | None:
        (name,) = labels
        column = encoder.label_features.names.find(name) if isinstance(name, str) else ABSENT
        return None if column == ABSENT else column

    def relabelled(self, columns: Array, labels: int, numbers: Array) -> Array:
        return columns

    def lists_pairs(self, encoder: "Encoder", settings: Settings) -> bool:
        return super().lists_pairs(encoder, settings) or not encoder.label_features.undivided()

    def seen(
        self, rows: SparseRows, extractor: "Extractor", observed: Observed
    ) -> tuple[SparseRows, SparseRows]:
        matrix = observed.encoder.label_features.matrices[extractor.label_term]
        if not (observed.seen_only or observed.encoder.candidates):
            return _as_one_set(rows), _as_one_set(matrix)
        labels = super().seen(rows, extractor, observed)[1]
        features = matrix.take(labels.ids)
        return rows, SparseRows(features.indptr[labels.indptr], features.ids).merged()

    def grid(self, encoder: "Encoder", attributes: int, pairs: Array | None) -> Grid:
        columns = self.columns(encoder)
        width = 1 if encoder.candidates else 4 if columns <= 4 else round_up(columns)
        return Grid(attributes, columns, pairs, NODES, width)

    def squared_scale(self, encoder: "Encoder", extractor: "Extractor") -> float:
        return float(encoder.label_features.matrices[extractor.label_term].squared_norms().mean())

    def blocks(self, features: Features, extractor: "Extractor", excerpt: Excerpt) -> list[Block]:
        encoder, layout, bounds, labels, dtype, unseen, _ = excerpt
        matrix, grid = (
            encoder.label_features.matrices[extractor.label_term],
            layout.grids[self.number],
        )
        if labels is None:
            onward = ToLabels(matrix._replace(values=matrix.values.astype(dtype)), grid.width)
            inner = layout.blocks(self.number, features, dtype)
            return [FactoredBlock.of(block, onward) for block in inner]
        # X · W is needed only where an example has a candidate with that label feature.
        rows = matrix.take(labels) if unseen is None else unseen.matrices[extractor.label_term]
        examples = np.repeat(np.arange(len(bounds) - 1), np.diff(rows.indptr[bounds]))
        cells, sources = np.unique(examples * grid.columns + rows.ids, return_inverse=True)
        examples, columns = np.divmod(cells, grid.columns)
        inputs = sparse(features).take(examples)
        block = layout.cell_block(self.number, inputs, dtype, np.arange(len(cells)), columns)
        candidates = np.repeat(np.arange(rows.height, dtype=np.uint32), rows.sizes)
        values = rows.values.astype(dtype)
        picks = ToCandidates(candidates, sources.astype(np.uint32), values, len(cells))
        return [FactoredBlock.of(block, picks)]


def _as_one_set(rows: SparseRows) -> SparseRows:
    ids = np.unique(rows.ids)
    return SparseRows(np.array([0, len(ids)]), ids)
