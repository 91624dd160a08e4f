"""The candidates of a chunk, and which of them is gold."""

from itertools import chain
from typing import Any

import numpy as np

from loglinear.engine.arrays import Array, offsets
from loglinear.models.encoding.chunks import Chunk


def all_candidates(chunk: Chunk) -> tuple[Any, Array]:
    """The candidates end to end, and where each example's start."""
    lists = chunk.candidates
    if isinstance(lists, np.ndarray) and lists.ndim > 1:
        return lists.reshape(-1, *lists.shape[2:]), np.arange(len(lists) + 1) * lists.shape[1]
    return list(chain.from_iterable(lists)), offsets(list(map(len, lists)))


def chosen(chunk: Chunk) -> Array:
    """The place of each example's y among its candidates."""
    lists, outputs = chunk.candidates, chunk.outputs
    if isinstance(lists, np.ndarray) and np.shape(outputs) == (len(lists), *lists.shape[2:]):
        # One component rules out nearly all, so only those left are compared in full.
        options, wanted = lists.reshape(*lists.shape[:2], -1), np.reshape(outputs, (len(lists), -1))
        likely = options[:, :, 0].reshape(-1) == wanted[:, 0].repeat(lists.shape[1])
        examples, found = np.divmod(np.flatnonzero(likely), lists.shape[1])
        equal = (options[examples, found] == wanted[examples]).all(axis=1)
        examples, found, places = examples[equal], found[equal], np.full(len(lists), -1)
        first = np.diff(examples, prepend=-1) > 0
        places[examples[first]] = found[first]
    else:
        places = np.array(list(map(position, lists, outputs)))
    if (places < 0).any():
        i = places.argmin()
        raise ValueError(
            f"example {chunk.numbers[i]}: y = {outputs[i]!r:.60} is not among its candidates"
        )
    return places


def position(candidates: Any, y: Any) -> int:
    """The place of the first candidate equal to y, or −1."""
    if isinstance(y, np.ndarray) or isinstance(candidates[0], np.ndarray):
        return next((n for n, option in enumerate(candidates) if np.array_equal(option, y)), -1)
    try:
        return list(candidates).index(y)
    except ValueError:  # y is absent, or holds arrays, which == cannot compare
        return next((n for n, option in enumerate(candidates) if option is y), -1)
