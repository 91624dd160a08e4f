"""The feature space of a model: which weights exist, and how examples become batches over them."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from loglinear.encoding.encoder import Encoded, Encoder
from loglinear.encoding.extractor import BIAS, EDGE, INPUT, JOINT, TRANSITION, Extractor
from loglinear.encoding.minibatch import Minibatch, Problem
from loglinear.engine.arrays import Array, dot, plain
from loglinear.engine.blocks import EDGES, NODES, Block
from loglinear.engine.jit import kernel
from loglinear.engine.layout import Grid, Layout
from loglinear.engine.rows import ABSENT, SparseRows, sparse
from loglinear.features.index import Columns, Vocabulary

LABELS_IN_KEY = (1, 1, 0, 2, 2)  # how many labels a weight is tied to, for each family
_NO_IDS = np.empty(0, np.uint32)
_BATCH_COST = 1 << 19  # about the floats touched in scoring; keeps a batch's scores in cache


def columns_for(family: int, labels: int) -> int:
    """How many weights an attribute of a family can have: 1, K or K²."""
    return max(labels, 1) ** LABELS_IN_KEY[family]


@dataclass
class Space:
    """A closed encoder, with the pairs that have weights in each family (absent: all of them).

    `counts` and `total` are the corpus statistics: the weight of the training sites that had each
    attribute, and of all sites.
    """

    encoder: Encoder
    pairs: Mapping[int, Array]
    counts: Mapping[int, Array]
    total: float

    @cached_property
    def classes(self) -> list[Any]:
        """The labels, by number."""
        return list(self.encoder.labels)

    @cached_property
    def labels(self) -> Array:
        """`classes` as an array, in which −1 finds None."""
        return np.fromiter([*self.classes, None], object)

    @cached_property
    def vocabularies(self) -> list[Vocabulary]:
        """The attributes of each family. The model's own go in brackets if the name is taken."""
        encoder, linked = self.encoder, self.encoder.structure.linked
        given = encoder.vocabularies
        own = (["bias", "start", "end"] if linked else ["bias"]) if encoder.bias else []
        own = [name if given[INPUT].find(name) == ABSENT else f"({name})" for name in own]
        plain = Columns(int(linked), ["transition"])
        return [Columns(len(own), own), given[INPUT], given[JOINT], plain, given[EDGE]]

    @cached_property
    def problem(self) -> Problem:
        """The structure and the layout of the weights."""
        encoder, k = self.encoder, max(1, len(self.classes))
        columns = 1 if encoder.candidates else k
        nodes, edges = encoder.structure.widths(columns)
        # A matrix may come dense, and must then meet a table with a row for every column.
        dense = {TRANSITION} if self._by_cells(encoder.matrix) else {TRANSITION, encoder.matrix}
        grids = []
        for family, names in enumerate(self.vocabularies):
            target, width = (EDGES, edges) if family >= TRANSITION else (NODES, nodes)
            shape = len(names), columns_for(family, k)
            grids.append(Grid(*shape, self.pairs.get(family), target, width, family in dense))
        return Problem(encoder.structure, Layout(grids), columns, EDGE in encoder.families)

    def _by_cells(self, family: int | None) -> bool:
        """Whether a family's rows each add to one cell of the scores, not to a whole row."""
        if family == JOINT:
            return self.encoder.matrix != JOINT
        return self.encoder.candidates

    def keeping(self, kept: Array) -> "Space":
        """The space of the weights where `kept` is true."""
        grids = enumerate(self.problem.layout.keeping(kept).grids)
        return replace(self, pairs={family: g.pairs for family, g in grids if g.pairs is not None})

    def nameless(self) -> "Space":
        """Enough to make batches of encoded data, and far less to send to a worker."""
        encoder = copy.copy(self.encoder)
        encoder.vocabularies = {f: Columns(len(names)) for f, names in encoder.vocabularies.items()}
        counts = {family: self.counts[family] for family in encoder.reweighed}
        other = replace(self, encoder=encoder, counts=counts)
        other.problem = self.problem
        return other

    def spans(self, encoded: Encoded) -> list[tuple[int, int]]:
        """Runs of examples of about equal cost, each to be one batch."""
        problem, examples = self.problem, len(encoded.weights)
        if examples == 1:
            return [(0, 1)]
        nodes, edges = problem.structure.widths(problem.labels)
        entries = sum(
            len(f.ids) if isinstance(f, SparseRows) else f.size // 4 for f in encoded.features
        )
        width = 4 if self.encoder.candidates else max(nodes, 16)
        cost = int(encoded.bounds[-1]) * (width + edges * problem.own_edges) + entries * width // 8
        count = min(examples, -(-cost // _BATCH_COST))
        if count <= 1:
            return [(0, examples)]
        cuts = np.searchsorted(
            encoded.bounds, np.linspace(0, encoded.bounds[-1], count + count % 2 + 1)
        )
        return list(pairwise(sorted({*cuts[:-1].tolist(), examples})))

    def batches(self, encoded: Encoded, dtype: Any) -> Iterator[Minibatch]:
        """The portion as batches."""
        return (self.batch(encoded, span, dtype) for span in self.spans(encoded))

    def batch(self, encoded: Encoded, span: tuple[int, int], dtype: Any) -> Minibatch:
        """Some examples of a portion, with their blocks of A."""
        encoder, problem, (first, last) = self.encoder, self.problem, span
        lo, hi = int(encoded.bounds[first]), int(encoded.bounds[last])
        bounds = encoded.bounds[first : last + 1]
        batch = Minibatch(
            [], bounds - lo if lo else bounds, encoded.weights[first:last], encoded.gold[lo:hi]
        )
        batch.allowed = encoded.allowed and encoded.allowed.between(lo, hi)
        labels = None if encoded.labels is None else encoded.labels[lo:hi]
        if encoder.bias:
            own = self._own_features(batch.bounds)
            batch.blocks += self._blocks(BIAS, own, batch, labels, dtype)
        # Joint features have a row for each site and label. With candidates, the sites are the
        # candidates, and input features have a row for each example.
        joint_rows = lo * problem.labels, hi * problem.labels
        input_rows = span if encoder.candidates else (lo, hi)
        for extractor, whole in zip(encoder.extractors, encoded.features, strict=True):
            start, stop = joint_rows if extractor.family == JOINT else input_rows
            features = (
                whole.between(start, stop) if isinstance(whole, SparseRows) else whole[start:stop]
            )
            if extractor.reweighs:
                features = self._reweighed(extractor, sparse(features))
            if len(batch.gold):
                batch.squared_norm += self._squared_norm(extractor.family, features, batch)
            batch.blocks += self._blocks(extractor.family, features, batch, labels, dtype)
        if problem.structure.linked:
            batch.blocks += problem.layout.blocks(TRANSITION, None, dtype)
        return batch

    def _own_features(self, bounds: Array) -> SparseRows:
        """The bias of every site and, in a linked structure, the marks of the first and last."""
        sites = len(bounds) - 1 if self.encoder.candidates else int(bounds[-1])
        if not self.problem.structure.linked:
            return SparseRows(np.arange(sites + 1), np.zeros(sites, np.uint32))
        indptr, ids = np.empty(sites + 1, np.int64), np.empty(sites + 2 * len(bounds), np.uint32)
        return SparseRows(indptr, ids[: _marks(bounds, indptr, ids)])

    def _reweighed(self, extractor: Extractor, rows: SparseRows) -> SparseRows:
        template: Any = extractor.template
        rows = rows._replace(values=rows.values.astype(float, copy=False))
        values = np.asarray(
            template.reweigh(rows, self.counts[extractor.family], self.total), float
        )
        if values.shape not in ((0,), rows.ids.shape) or not np.isfinite(values.sum()):
            raise ValueError(
                f"template {template.label!r}: reweigh must return a finite value for each entry"
            )
        return rows._replace(values=plain(values, float))

    def _squared_norm(self, family: int, features: SparseRows | Array, batch: Minibatch) -> float:
        """Σ s · ‖φ‖². A site's weight is shared among its joint rows."""
        if not self.encoder.candidates:
            shared: Any = self.problem.labels if family == JOINT else 1
            bounds = batch.bounds * shared
        elif family == JOINT:
            bounds, shared = batch.bounds, np.diff(batch.bounds)
        else:
            bounds, shared = np.arange(len(batch.bounds)), 1
        if isinstance(features, SparseRows):
            examples, largest = (
                features._replace(indptr=features.indptr[bounds]),
                np.finfo(float).max,
            )
        else:
            examples = SparseRows(bounds * features.shape[1], _NO_IDS, features.reshape(-1))
            largest = np.finfo(features.dtype).max
        if (norms := examples.squared_norms()).max(initial=0) > largest:
            raise ValueError("a feature's values are so large that squares overflow: rescale it")
        return dot(norms, batch.weights / shared)

    def _blocks(
        self,
        family: int,
        features: SparseRows | Array,
        batch: Minibatch,
        labels: Array | None,
        dtype: Any,
    ) -> list[Block]:
        layout, k = self.problem.layout, self.problem.labels
        if not self._by_cells(family) and not (
            family == JOINT and isinstance(features, SparseRows)
        ):
            return layout.blocks(family, features, dtype)
        rows, sizes = sparse(features), np.diff(batch.bounds)
        if family == JOINT:
            cells = np.arange(batch.bounds[-1])[:, None] * layout.grids[JOINT].width + np.arange(k)
            return [layout.cell_block(family, rows, dtype, cells.ravel())]
        rows = rows.take(np.repeat(np.arange(len(sizes)), sizes))
        return [layout.cell_block(family, rows, dtype, np.arange(rows.height), labels)]


@kernel
def _marks(bounds: Array, indptr: Array, ids: Array) -> int:
    size = indptr[0] = 0
    for i in range(len(bounds) - 1):
        for site in range(bounds[i], bounds[i + 1]):
            ids[size], ids[size + 1] = 0, 1
            size += 1 + (site == bounds[i])
            ids[size] = 2
            size += site == bounds[i + 1] - 1
            indptr[site + 1] = size
    return size
