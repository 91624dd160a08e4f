"""From encoded training data to a feature space and minibatches over it."""

import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from loglinear.encoding.census import Census, Questions, take_census, union
from loglinear.encoding.class_weights import class_factors, example_factors
from loglinear.encoding.encoder import Encoded, Encoder
from loglinear.encoding.extractor import EDGE, INPUT, JOINT, TRANSITION
from loglinear.encoding.minibatch import Minibatch
from loglinear.encoding.space import Space, columns_for
from loglinear.engine.arrays import Array
from loglinear.engine.rows import ABSENT, sparse
from loglinear.features.index import Index
from loglinear.limits import MAX_LABELS, MAX_LINKED_LABELS, MAX_WEIGHTS, require
from loglinear.parallel.shards import Shards
from loglinear.settings import Settings

_REMEDY = 'use pairs="seen", a higher min_count, hash_bits or fewer templates'


class Builder:
    """Closes an encoder over its data. A warm start keeps all that the `old` space has."""

    def __init__(
        self, settings: Settings, encoder: Encoder, data: Shards, old: Space | None
    ) -> None:
        self.settings, self.encoder, self.data, self.old = settings, encoder, data, old
        self.sizes = [len(encoder.vocabularies.get(family, ())) for family in range(EDGE + 1)]
        self.census = self._take_census()
        self.classes = _in_order(list(encoder.labels))
        # The new number of each label, and of each attribute in the families that lose some.
        self.numbers = np.argsort([encoder.labels[y] for y in self.classes]).astype(np.int64)
        self.new_ids: dict[int, Array] = {}
        self.space = self._space()

    def _take_census(self) -> Census:
        """The census, unless the data cannot make a model."""
        settings, encoder = self.settings, self.encoder
        k, linked = len(encoder.labels), encoder.structure.linked
        if k > (limit := MAX_LINKED_LABELS if linked else MAX_LABELS):
            raise ValueError(f"y has {k:,} different labels, and the limit is {limit:,}")
        require(8 * sum(self.sizes), f"a vocabulary of {sum(self.sizes):,} features", _REMEDY)
        counted = settings.min_count > 1 or callable(settings.l2) or bool(encoder.reweighed)
        families, seen = (
            [extractor.family for extractor in encoder.extractors],
            settings.pairs == "seen",
        )
        asked = Questions(families, self.sizes, k, linked, encoder.candidates, seen, counted)
        census = Census(*self.data.sum(take_census, asked))
        if not census.sites:
            raise ValueError("there are no tokens to train on: every sequence is empty")
        if not encoder.candidates and k < (2 if encoder.structure.enumerated else 1):
            found = f"only one class, {next(iter(encoder.labels))!r}" if k else "no labels"
            raise ValueError(f"y has {found}; at least two classes are needed")
        if encoder.templates and not census.entries:
            warnings.warn(
                "the templates gave no feature for any example, so the model ignores its input: "
                "check that they yield names",
                stacklevel=6,
            )
        return census

    def _space(self) -> Space:
        encoder = self.encoder
        vocabularies, counts, pairs = dict(encoder.vocabularies), {}, {}
        for family in (INPUT, JOINT, EDGE):
            counts[family], kept = self._counts(family)
            names = vocabularies[family]
            if isinstance(names, Index):
                vocabularies[family], counts[family] = names.keeping(kept), counts[family][kept]
                if not kept.all():
                    new_ids = np.where(kept, np.cumsum(kept) - 1, ABSENT)
                    self.new_ids[family] = new_ids.astype(np.uint32)
            pairs[family] = self._pairs(family, kept)
        pairs[TRANSITION] = self._pairs(TRANSITION, np.ones(1, bool))
        options = encoder.candidates, encoder.bias, encoder.matrix
        closed = Encoder(encoder.structure, encoder.templates, vocabularies, self.classes, *options)
        if (some := pairs[INPUT]) is not None and 0 < len(some) == len(counts[INPUT]) * len(
            self.classes
        ):
            pairs[INPUT] = None  # as with dense columns; the solvers can do more with whole rows
        listed = {family: some for family, some in pairs.items() if some is not None}
        return Space(closed, listed, counts, (self.old or self.census).total)

    def _counts(self, family: int) -> tuple[Array, Array]:
        """The count of each attribute, and whether it is kept."""
        start, least = sum(self.sizes[:family]), self.settings.min_count
        counts = self.census.counts[start : start + self.sizes[family]]
        kept = counts >= (least * (1 - 1e-12) if least > 1 else 0)
        if self.old is not None:
            # The old statistics are frozen, and new attributes are counted on their scale.
            kept[: len(self.old.vocabularies[family])] = True
            counts = counts * (self.old.total / self.census.total)
            frozen = self.old.counts.get(family, counts[:0])
            np.copyto(counts[: len(frozen)], frozen, where=frozen > 0)
        return counts, kept

    def _seen(self, family: int) -> Array | None:
        """The pairs in the data, if only those get weights."""
        census, k, transitions = self.census, len(self.classes), self.settings.transitions
        if family == TRANSITION and self.encoder.structure.linked and transitions != "all":
            return np.flatnonzero(census.bigrams[:k, :k] * (transitions == "seen"))
        if family == INPUT and (self.settings.pairs == "seen" or self.encoder.candidates):
            return union(census.input_pairs)
        return union(census.edge_pairs) if family == EDGE else None

    def _pairs(self, family: int, kept: Array) -> Array | None:
        """The pairs that get weights, in the new numbering; None for all."""
        k, seen = len(self.classes), self._seen(family)
        if seen is None:
            if kept.all() or family in self.new_ids:
                return None
            # The columns of a matrix keep their numbers, so the rare ones lose their weights.
            columns = columns_for(family, k)
            return (np.flatnonzero(kept)[:, None] * columns + np.arange(columns)).ravel()
        attributes, columns_seen = np.divmod(seen, columns_for(family, k))
        attributes, columns_seen = attributes[kept[attributes]], columns_seen[kept[attributes]]
        if family in self.new_ids:
            attributes = self.new_ids[family][attributes].astype(np.int64)
        pairs = self._relabelled(family, attributes, columns_seen, k)
        if self.old is None or (family == TRANSITION and self.settings.transitions == "none"):
            return union([pairs])
        return union([pairs, self._old_pairs(self.old, family)])

    def _relabelled(self, family: int, attributes: Array, columns: Array, k: int) -> Array:
        """Pairs in the new numbering, from columns over the first k labels as they were met."""
        numbers = self.numbers
        if family >= TRANSITION:
            columns = numbers[columns // k] * len(numbers) + numbers[columns % k]
        elif family != JOINT:
            columns = numbers[columns]
        return attributes * columns_for(family, len(numbers)) + columns

    def _old_pairs(self, old: Space, family: int) -> Array:
        """The old space's pairs in the new numbering. Its attributes and labels came first."""
        grid = old.problem.layout.grids[family]
        attributes, columns = np.divmod(grid.all_pairs(), grid.columns)
        return self._relabelled(family, attributes, columns, len(old.classes))

    def carried(self, weights: Array) -> Array:
        """The old space's weights in the new one, with 0 for what is new."""
        assert self.old is not None
        layout, olds = self.space.problem.layout, self.old.problem.layout.split(weights)
        w = np.zeros(layout.size)
        for family, (new, old) in enumerate(zip(layout.split(w), olds, strict=True)):
            if len(old) and len(new):
                new[layout.grids[family].find(self._old_pairs(self.old, family))] = old
        return w

    def minibatches(self, dtype: Any, vectors: int) -> Shards:
        """The data, if there is memory for a solver that keeps so many vectors."""
        problem = self.space.problem
        size = problem.layout.size
        tables = sum(math.prod(grid.shape) for grid in problem.layout.grids)
        what = f"a model of {size:,} weights"
        require((vectors * size + 3 * tables) * np.dtype(dtype).itemsize, what, _REMEDY)
        if max(size, tables) > MAX_WEIGHTS:
            raise MemoryError(f"{what} is past the limit of {MAX_WEIGHTS:,}: {_REMEDY}")
        factors, totals = None, self.census.labels[np.argsort(self.numbers)]
        if self.settings.class_weight is not None:
            factors = class_factors(self.settings.class_weight, self.classes, totals)
        shared = self.data.share((self.space.nameless(), self.new_ids, self.numbers, factors))
        return self.data.map(_batches, shared, dtype)


def _in_order(labels: list[Any]) -> list[Any]:
    try:
        return sorted(labels)
    except TypeError:
        return labels


def _batches(encoded: Encoded, shared: Any, dtype: Any) -> Iterator[Minibatch]:
    space, new_ids, numbers, factors = shared
    encoder = space.encoder
    encoded = encoder.renumbered(encoded, new_ids, numbers)
    if encoder.needs_labels_first:  # joint rows come label by label, in the old order
        order = np.arange(encoded.bounds[-1])[:, None] * len(numbers) + np.argsort(numbers)
        encoded.features = [
            sparse(rows).take(order.ravel()) if extractor.family == JOINT else rows
            for extractor, rows in zip(encoder.extractors, encoded.features, strict=True)
        ]
    if factors is not None:
        encoded.weights = encoded.weights * example_factors(encoded, factors, encoder.candidates)
    return space.batches(encoded, dtype)
