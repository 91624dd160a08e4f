"""A look at the training data that does not use it up."""

from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from loglinear.contract.types import Examples, SampleWeight, Targets
from loglinear.encoding.portions import Parts, Portion, portions, weighted
from loglinear.spans.annotations import checked_texts

_TEXTS, _CHARACTERS = 50_000, 1 << 22  # enough to show any habit of annotation


def sampled(X: Examples, y: Targets, weights: SampleWeight) -> tuple[Portion, Any, Any, Any]:
    """The first examples that have any weight; then X, y and the weights, as good as new."""
    if hasattr(X, "__dask_graph__"):
        firsts = [_first_partition(data) for data in (X, y, weights)]
        return sampled(*firsts)[0], X, y, weights
    stream = map(_with_lists, portions(X, y, weights))
    held, characters, texts = [], 0, 0
    while characters < _CHARACTERS and texts < _TEXTS and (portion := next(stream, None)):
        held.append(portion)
        for some in weighted([portion]):
            characters += sum(map(len, checked_texts(some.inputs, some.numbers)))
            texts += len(some.numbers)
    return _joined(list(weighted(held))), *_apart(chain(held, stream))


def _with_lists(portion: Portion) -> Portion:
    """An example's spans are read twice, so they cannot stay an iterator."""
    outputs = [list(y) if isinstance(y, Iterator) else y for y in portion.outputs]
    return portion._replace(outputs=outputs)


def _apart(stream: Iterator[Portion]) -> tuple[Parts, Iterator[Any], Iterator[float]]:
    """X, y and the weights. A fit reads each part of X before the entries that go with it."""
    outputs, weights = deque[Any](), deque[float]()

    def inputs() -> Iterator[list[str]]:
        for portion in stream:
            outputs.extend(portion.outputs)
            weights.extend(portion.weights.tolist())
            yield portion.inputs

    def drained(queue: deque[Any]) -> Iterator[Any]:
        while queue:
            yield queue.popleft()

    return Parts(inputs()), drained(outputs), drained(weights)


def _first_partition(data: Any) -> Any:
    return data.to_delayed()[0].compute() if hasattr(data, "to_delayed") else data


def _joined(some: list[Portion]) -> Portion:
    texts = [text for portion in some for text in portion.inputs]
    numbers = np.concatenate([np.empty(0, np.int64), *(portion.numbers for portion in some)])
    spans = [y for portion in some for y in portion.outputs]
    return Portion(texts, numbers, np.ones(len(texts)), spans)
