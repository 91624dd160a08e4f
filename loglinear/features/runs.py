"""What stands for words in a script without spaces: runs of letters of one script."""

import numpy as np

from loglinear.engine.arrays import ranges
from loglinear.engine.rows import SparseRows
from loglinear.features.index import Vocabulary
from loglinear.features.names import Names
from loglinear.features.outputs import Outputs
from loglinear.features.running_text import TextTemplate, Tokens
from loglinear.features.sites import Sites
from loglinear.features.substrings import strings
from loglinear.features.template import BulkTemplate
from loglinear.features.tokens import Shape
from loglinear.unicode import normalised

_GRAMMAR = ("H", "d")  # the shapes of hiragana and of digits, which say little of a topic
_LONGEST = 16  # tokens; a longer run is a phrase, which will not be met again


class Runs(TextTemplate, BulkTemplate, name="Runs"):
    """The runs of letters of one `Shape`, but for hiragana, that lie within `reach` tokens.

    With a reach of 0 that is the token's own run; more tell the topic. n runs each count 1/√n.
    """

    def __init__(self, reach: int = 0) -> None:
        if not isinstance(reach, int) or not 0 <= reach <= 1000:
            raise ValueError(f"reach must be a whole number from 0 to 1,000, not {reach!r:.60}")
        self.reach = reach

    @property
    def label(self) -> str:
        return f"runs{self.reach or ''}"

    def outputs(self, sites: Sites) -> Outputs:
        tokens, places = Tokens.of(sites), np.arange(len(sites))
        spelt, which = strings(Shape().outputs(sites)), sites.distinct[1]
        shapes = Names.of(spelt).keys("")[which]
        content = np.array([shape.isalpha() and shape not in _GRAMMAR for shape in spelt], bool)
        new = np.ones(len(tokens) + 1, bool)
        new[1:-1] = (shapes[1:] != shapes[:-1]) | (tokens.starts[1:] > tokens.stops[:-1])
        new[tokens.windows] = True
        sizes = np.diff(cuts := np.flatnonzero(new))
        kept = content[which[cuts[:-1]]] & (sizes <= _LONGEST)
        first, stop = cuts[:-1][kept], cuts[1:][kept]
        each = map(slice, tokens.starts[first].tolist(), tokens.stops[stop - 1].tolist())
        names = normalised(map(tokens.text.__getitem__, each))

        lengths = np.diff(tokens.windows)
        left = np.maximum(places - self.reach, tokens.windows[:-1].repeat(lengths))
        right = np.minimum(places + self.reach + 1, tokens.windows[1:].repeat(lengths))
        lowest = stop.searchsorted(left, "right")
        counts = first.searchsorted(right) - lowest
        return Outputs(names, counts, counts.repeat(counts) ** -0.5, ranges(lowest, counts))

    def rows(self, sites: Sites, vocabulary: Vocabulary, prefix: str) -> SparseRows:
        found = self.outputs(sites)
        names = found.table()
        ids = vocabulary.ids(names.keys(prefix), lambda new: names.take(new, prefix))
        return SparseRows(found.indptr(), ids[found.codes], found.values).known().merged()
