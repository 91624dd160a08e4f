"""The arcs that a list of phrases adds for the words that it lacks."""

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.structures.arcs import Spans, Texts, ending_at_each_unit

# A stretch of one script may be a word. Han characters and hiragana fill clauses with short words.
_WITHIN_RUN, _WITHIN_DENSE_RUN, _DENSE = 12, 4, ("C", "H")


def unknown_words(texts: Texts, shapes: list[str], which: Array) -> list[Spans]:
    """Stretches of one shape, and whole runs of it. Unit u has `shapes[which[u]]`."""
    shapes = ["x" if shape == "X" else shape for shape in shapes]  # a capital starts no new run
    numbers = {shape: n for n, shape in enumerate(dict.fromkeys(["", "d", ".", ",", *shapes]))}
    limits = np.array([_WITHIN_DENSE_RUN if s in _DENSE else _WITHIN_RUN for s in numbers])
    kinds = np.fromiter(map(numbers.get, shapes), np.int64, len(shapes))[which]
    units, first = np.arange(len(kinds)), texts.places == 0
    # A combining mark continues a run, and so does the point or comma of a number.
    kinds = kinds[np.maximum.accumulate(np.where((kinds > 0) | first, units, 0))]
    inner = (kinds[:-2] == 1) & (kinds[2:] == 1) & (kinds[1:-1] <= 3) & ~first[1:-1] & ~first[2:]
    kinds[1:-1][inner] = 1
    first[1:] |= kinds[1:] != kinds[:-1]
    starts = np.flatnonzero(first)
    within = np.minimum(units + 1 - starts[first.cumsum() - 1], limits[kinds])
    return [
        ending_at_each_unit(within),
        Spans(starts, np.append(starts[1:], len(kinds))[: len(starts)]),
    ]
