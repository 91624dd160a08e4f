"""What `CRF.tagger_` gives: python-crfsuite's tagger over a fitted `loglinear.CRF`."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from loglinear.engine.arrays import Array
from loglinear.models.crf import CRF
from loglinear.storage.crfsuite import contents_of


def tokens(xseq: Any) -> Any:
    """A sequence as `loglinear.CRF` takes it. python-crfsuite's `ItemSequence` is not iterable."""
    return xseq.items() if type(xseq).__name__ == "ItemSequence" else xseq


class Info(NamedTuple):
    """The ids of a model's names, and its weights that are not 0."""

    labels: dict[str, str]
    attributes: dict[str, str]
    state_features: dict[tuple[str, str], float]
    transitions: dict[tuple[str, str], float]


class Tagger:
    """Answers for the sequence last given to `set` or `tag`, so it serves one thread at a time."""

    def __init__(self, crf: CRF) -> None:
        self.crf = crf
        self.set([])

    def __reduce__(self) -> Any:
        return Tagger, (self.crf,)

    def labels(self) -> list[str]:
        """The labels, in the order that training met them."""
        return list(self.crf._model.space.classes)

    def set(self, xseq: Any) -> None:
        """Make a sequence the current one."""
        self._xseq = list(tokens(xseq))
        self._marginals: Array | None = None

    def tag(self, xseq: Any = None) -> list[str]:
        """The best labels for a sequence, which becomes the current one."""
        if xseq is not None:
            self.set(xseq)
        return self.crf.predict([self._xseq])[0]

    def probability(self, yseq: Sequence[str]) -> float:
        """p(yseq | the current sequence)."""
        return math.exp(self.crf.log_probability([self._xseq], [yseq])[0])

    def marginal(self, y: str, pos: int) -> float:
        """The probability of the label y at a position of the current sequence."""
        if self._marginals is None:
            self._marginals = self.crf.predict_marginals([self._xseq])[0]
        return float(self._marginals[pos, self.labels().index(y)])

    def info(self) -> Info:
        """The model's names and weights."""
        return self._info

    @cached_property
    def _info(self) -> Info:
        labels, packed, states, transitions = contents_of(self.crf._model)
        attributes = packed.strings()

        def ids(names: list[str]) -> dict[str, str]:
            return {name: str(number) for number, name in enumerate(names)}

        def named(sources: list[str], features: Array) -> dict[tuple[str, str], float]:
            return {(sources[i], labels[k]): weight for _, i, k, weight in features.tolist()}

        return Info(
            ids(labels), ids(attributes), named(attributes, states), named(labels, transitions)
        )
