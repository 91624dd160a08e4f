"""Examples in folds. Each fold is encoded once, in a numbering of its own.

A training set is then the merge of the other folds, as if worker processes had encoded them. So it
holds no name and no label that only the held-out fold has, and its statistics are its own.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from loglinear.encoding.builder import in_order
from loglinear.encoding.encoded import Encoded
from loglinear.encoding.encoder import Encoder
from loglinear.encoding.numbering import Met
from loglinear.encoding.portions import Portion
from loglinear.engine.arrays import Array
from loglinear.engine.threads import thread_count
from loglinear.features.tabular.template import table_among
from loglinear.parallel.shards import Shards
from loglinear.settings import Settings
from loglinear.training import fitting

Prepare = Callable[[Portion], Portion]  # from examples as given to what an encoder takes
_Fold = tuple[Met, list[Encoded]]
_AFTER_EXTRACTION = {"l2", "l1", "margin", "pairs", "transitions", "min_count", "class_weight"}


def dealt(strata: Array, folds: int, seed: int) -> Array:
    """The fold of each example: those of each stratum are shuffled, and dealt out in turn."""
    order = np.lexsort((np.random.default_rng(seed).random(len(strata)), strata))
    return np.argsort(order) % folds


class Folds:
    """`parts` has the portions of each fold."""

    def __init__(self, parts: Sequence[Sequence[Portion]]) -> None:
        self.parts = parts
        self._encoded: dict[Hashable, list[_Fold]] = {}
        self._variants: dict[Hashable, Folds] = {}

    def under(self, params: Mapping[str, object]) -> "Folds":
        """The folds for some changed parameters, which share any extraction that they can."""
        key = tuple(id(value) for name, value in params.items() if name not in _AFTER_EXTRACTION)
        return self._variants.setdefault(key, Folds(self.parts))

    def training(self, held: int) -> list[Portion]:
        """The portions of all folds but one."""
        return [portion for n, part in enumerate(self.parts) if n != held for portion in part]

    def split(self, settings: Settings, held: int, prepare: Prepare | None) -> "Split":
        """One fold against the others, with the templates that a fit on those would choose."""

        def prepared(portions: Iterable[Portion]) -> Iterable[Portion]:
            return map(prepare, portions) if prepare else portions

        encoder, stream = fitting.opened(settings, prepared(self.training(held)), None)
        threads = thread_count(settings.n_jobs)
        if table_among(encoder.templates):  # its means and scales are those of this training set
            data = [encoder.encode(portion, threads) for portion in stream]
            return Split(settings, encoder, data, self.parts[held], prepare)
        # Templates that read the label give rows in the order of the labels, and for those alone.
        encoder.labels = {y: n for n, y in enumerate(in_order(list(encoder.labels)))}
        key = repr((encoder.structure.params(), encoder.templates)), *encoder.labels
        if key not in self._encoded:
            self._encoded[key] = [_apart(encoder, prepared(part), threads) for part in self.parts]
        folds, data = self._encoded[key], []
        for met, some in folds[:held] + folds[held + 1 :]:
            numbering = met.numbering(encoder)
            data += [numbering.apply(encoder, encoded) for encoded in some]
        # Gold outputs can shape an encoding: they cut tokens, add arcs, and bring new labels.
        shaped = prepare or data[0].graph is not None or encoder.candidates
        if encoder.needs_labels_first and len(folds[held][0].labels) > len(encoder.labels):
            shaped = True
        fold = None if shaped else folds[held]
        return Split(settings, encoder, data, self.parts[held], prepare, fold)


def _apart(encoder: Encoder, portions: Iterable[Portion], threads: int) -> _Fold:
    own = encoder.reopened(blank=True)
    encoded = [own.encode(portion, threads) for portion in portions]
    return Met.by(own), encoded


@dataclass
class Split:
    """An encoded training set and the `held` examples, with their encoding if it can serve."""

    settings: Settings
    encoder: Encoder
    data: list[Encoded]
    held: Sequence[Portion]
    prepare: Prepare | None
    fold: _Fold | None = None

    def source(self) -> tuple[Encoder, Shards]:
        """What a fit starts from."""
        return self.encoder, fitting.sharded(self.settings, self.data)

    def held_out(self, closed: Encoder) -> Iterator[tuple[Portion, Encoded]]:
        """Each held-out portion, encoded as a prediction would encode it."""
        if self.fold is None:
            for portion in self.held:
                bare = portion._replace(outputs=None)
                bare = self.prepare(bare) if self.prepare else bare
                encoded = closed.encode(bare, thread_count(self.settings.n_jobs))
                yield bare._replace(outputs=portion.outputs), encoded
            return
        numbering = self.fold[0].numbering(closed)
        for portion, some in zip(self.held, self.fold[1], strict=True):
            unlabelled = replace(some, gold=np.empty(0, np.int64), allowed=None, possible=None)
            yield portion, numbering.apply(closed, unlabelled)
