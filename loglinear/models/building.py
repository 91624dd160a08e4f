"""From encoded training data to a feature space and an objective over it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.engine.rows import ABSENT
from loglinear.features.extractor import EDGE, INPUT, JOINT, TRANSITION
from loglinear.features.index import Index
from loglinear.models.census import Census, Questions, gold_labels, take_census, union
from loglinear.models.encoder import Encoded, Encoder
from loglinear.models.memory import require
from loglinear.models.settings import Settings
from loglinear.models.space import Space
from loglinear.training.batch import Batch
from loglinear.training.objective import Objective
from loglinear.training.shards import Shards

MAX_WEIGHTS, MAX_LABELS, MAX_LINKED_LABELS = 2**31 - 1, 100_000, 5_000
_REMEDY = 'use pairs="seen", a higher min_count, hash_bits or fewer templates'


class Builder:
    """Closes an encoder over its data. A warm start keeps all that the `old` space has."""

    def __init__(
        self, settings: Settings, encoder: Encoder, data: Shards, old: Space | None
    ) -> None:
        self.settings, self.encoder, self.data, self.old = settings, encoder, data, old
        k, linked = len(encoder.labels), encoder.structure.linked
        if k > (limit := MAX_LINKED_LABELS if linked else MAX_LABELS):
            raise ValueError(f"y has {k:,} different labels, and the limit is {limit:,}")
        self.sizes = [len(encoder.vocabularies.get(family, ())) for family in range(EDGE + 1)]
        counted = settings.min_count > 1 or callable(settings.l2)
        counted = counted or any(source.reweighs for source in encoder.sources)
        families = [source.family for source in encoder.sources]
        asked = Questions(
            families, self.sizes, k, linked, encoder.candidates, settings.pairs == "seen", counted
        )
        require(8 * sum(self.sizes), f"a vocabulary of {sum(self.sizes):,} features", _REMEDY)
        self.census = Census(*data.sum(take_census, asked))
        if not self.census.sites:
            raise ValueError("there are no tokens to train on: every sequence is empty")
        if not encoder.candidates and k < (2 if encoder.structure.enumerated else 1):
            found = f"only one class, {next(iter(encoder.labels))!r}" if k else "no labels"
            raise ValueError(f"y has {found}; at least two classes are needed")
        self.classes = _in_order(list(encoder.labels))
        self.numbers = np.argsort([encoder.labels[label] for label in self.classes]).astype(
            np.int64
        )
        self.new_ids: dict[int, Array] = {}
        self.space = self._space()

    def _space(self) -> Space:
        encoder, census, old, k = self.encoder, self.census, self.old, len(self.classes)
        all_counts = np.split(census.counts, np.cumsum(self.sizes)[:-1])
        vocabularies, counts, pairs = dict(encoder.vocabularies), {}, {}
        found = {EDGE: census.edge_pairs}
        if self.settings.pairs == "seen" or encoder.candidates:
            found[INPUT] = census.input_pairs
        if encoder.structure.linked and self.settings.transitions != "all":
            seen = self.settings.transitions == "seen"
            found[TRANSITION] = [np.flatnonzero(census.bigrams[:k, :k] * seen)]
        for family in (INPUT, JOINT, TRANSITION, EDGE):
            count, columns = all_counts[family], {INPUT: max(k, 1), JOINT: 1}.get(family, k * k)
            kept = np.ones(len(count), bool) if family != TRANSITION else np.ones(1, bool)
            if family != TRANSITION and self.settings.min_count > 1:
                kept = count >= self.settings.min_count * (1 - 1e-12)
            if old is not None and family != TRANSITION:
                kept[: len(old.vocabularies[family])] = True
                count = count * (old.total / census.total)
                if len(frozen := old.counts.get(family, ())):
                    count[: len(frozen)] = np.where(
                        np.greater(frozen, 0), frozen, count[: len(frozen)]
                    )
            some = found.get(family)
            if some is not None:
                attribute, column = np.divmod(
                    union(some) if len(some) > 1 else some[0], max(columns, 1)
                )
                attribute, column = attribute[kept[attribute]], column[kept[attribute]]
            names = vocabularies.get(family)
            if isinstance(names, Index):
                vocabularies[family], count = names.keeping(kept), count[kept]
                if not kept.all():
                    self.new_ids[family] = np.where(kept, np.cumsum(kept) - 1, ABSENT).astype(
                        np.uint32
                    )
                    attribute = (
                        self.new_ids[family][attribute].astype(np.int64)
                        if some is not None
                        else kept
                    )
            elif some is None and not kept.all():
                pairs[family] = (
                    np.flatnonzero(kept)[:, None] * columns + np.arange(columns)
                ).ravel()
            if some is not None:
                every = [attribute * columns + relabelled(column, self.numbers, k, family)]
                pairs[family] = union(every + ([] if old is None else [self._old_pairs(family)]))
            counts[family] = count
        closed = Encoder(
            encoder.structure,
            encoder.templates,
            vocabularies,
            self.classes,
            encoder.candidates,
            encoder.bias,
            encoder.matrix,
        )
        return Space(closed, pairs, counts, census.total if old is None else old.total)

    def _old_pairs(self, family: int) -> Array:
        """The old space's pairs in the new numbering. Its attributes and labels came first."""
        grid, k = self.old.problem.layout.grids[family], len(self.classes)  # type: ignore[union-attr]
        attribute, column = np.divmod(grid.all_pairs(), grid.columns)
        known = len(self.old.classes)  # type: ignore[union-attr]
        columns = 1 if family == JOINT else k * k if family >= TRANSITION else max(k, 1)
        return attribute * columns + relabelled(column, self.numbers, known, family)  # type: ignore[no-any-return]

    def carried(self, weights: Array) -> Array:
        """The old space's weights in the new one, with 0 for what is new."""
        layout = self.space.problem.layout
        w = np.zeros(layout.size)
        olds = self.old.problem.layout.split(weights)  # type: ignore[union-attr]
        for family, (grid, new, old) in enumerate(
            zip(layout.grids, layout.split(w), olds, strict=True)
        ):
            if len(old) and len(new):
                new[grid.find(self._old_pairs(family))] = old
        return w

    def objective(self, dtype: Any, vectors: int) -> Objective:
        """The loss on the data, if there is memory for a solver that keeps so many vectors."""
        problem = self.space.problem
        size, tables = (
            problem.layout.size,
            sum(math.prod(grid.shape) for grid in problem.layout.grids),
        )
        what = f"a model of {size:,} weights"
        require((vectors * size + 3 * tables) * np.dtype(dtype).itemsize, what, _REMEDY)
        if max(size, tables) > MAX_WEIGHTS:
            raise MemoryError(f"{what} is past the limit of {MAX_WEIGHTS:,}: {_REMEDY}")
        shared = self.data.share((self.space, self.new_ids, self.numbers, self._class_weights()))
        return Objective(problem, self.data.map(_batches, shared, dtype), dtype)

    def _class_weights(self) -> Array | None:
        given, weights = self.settings.class_weight, np.zeros(len(self.classes))
        if given is None:
            return None
        if not self.encoder.has_labels:
            raise ValueError("class_weight needs labels, and this model has only joint features")
        if isinstance(given, Mapping):
            strangers = [label for label in given if label not in self.encoder.labels]
            if strangers and any(label not in given for label in self.classes):
                raise ValueError(
                    f"class_weight names labels that y does not have: {strangers!r:.200}"
                )
            return np.array([given.get(label, 1.0) for label in self.classes], float)
        present = self.census.labels > 0
        weights[self.numbers[present]] = (
            self.census.labels.sum() / present.sum() / self.census.labels[present]
        )
        return weights


def relabelled(columns: Array, numbers: Array, k: int, family: int) -> Array:
    """A family's columns over k labels, in the new numbering of the labels."""
    if family == JOINT or not len(columns):
        return columns
    if family < TRANSITION:
        return numbers[columns]  # type: ignore[no-any-return]
    return numbers[columns // k] * len(numbers) + numbers[columns % k]  # type: ignore[no-any-return]


def _in_order(labels: list[Any]) -> list[Any]:
    try:
        return sorted(labels)
    except TypeError:
        return labels


def _batches(encoded: Encoded, shared: Any, dtype: Any) -> Iterator[Batch]:
    space, new_ids, numbers, class_weights = shared
    encoded = space.encoder.renumbered(encoded, new_ids, numbers)
    if space.encoder.needs_labels_first:  # joint rows come label by label, in the old order
        order = (
            np.arange(encoded.bounds[-1])[:, None] * len(numbers) + np.argsort(numbers)
        ).ravel()
        encoded.features = [
            rows.take(order) if source.family == JOINT else rows
            for source, rows in zip(space.encoder.sources, encoded.features, strict=True)
        ]
    if class_weights is not None:
        # An example weighs as much as its labels do on average.
        gold, examples = gold_labels(encoded, space.encoder.candidates), len(encoded.weights)
        owner = np.repeat(
            np.arange(examples), 1 if space.encoder.candidates else np.diff(encoded.bounds)
        )
        owner, gold = owner[gold >= 0], gold[gold >= 0]
        sums, sizes = (
            np.bincount(owner, class_weights[gold], examples),
            np.bincount(owner, None, examples),
        )
        encoded = replace(
            encoded, weights=encoded.weights * np.where(sizes, sums / np.maximum(sizes, 1), 1)
        )
    return space.batches(encoded, dtype)  # type: ignore[no-any-return]
