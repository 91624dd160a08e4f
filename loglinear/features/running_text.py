"""Tokens that know their place in a text, and the templates that read the text around them."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, Self

import numpy as np

from loglinear.engine.arrays import Array, offsets, ranges, slices
from loglinear.features.outputs import Outputs
from loglinear.features.segments import code_points
from loglinear.features.sites import Sites
from loglinear.features.template import FeatureTemplate
from loglinear.features.tokens import cells

# Scripts in which a name need not have spaces around it: Thai, Lao, Tibetan, Burmese, Khmer, kana,
# Han, Yi and Hangul.
UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3005-\u9fff\ua000-\ua48f\uac00-\ud7af\uf900-\ufaff"
    "\uff66-\uff9f\U00020000-\U0003ffff]"
)
_GAPS = "none", "space", "line"


class Tokens(list[str]):
    """The tokens of some texts. Token i is text[starts[i]:stops[i]], with the texts end to end."""

    def __init__(self, texts: Sequence[str], starts: Array, stops: Array) -> None:
        self.texts, self.text, self.starts, self.stops = texts, "".join(texts), starts, stops
        self.text_bounds = offsets(list(map(len, texts)))
        self.bounds = starts.searchsorted(self.text_bounds)  # each text's first token
        self.windows = self.bounds  # the stretches that `at` does not look out of
        text = self.text
        super().__init__([text[a:b] for a, b in zip(starts.tolist(), stops.tolist(), strict=True)])

    @classmethod
    def of(cls, sites: Sites, column: int | str = 0) -> Self:
        """The sites' own text, or else their tokens with spaces between, or their characters."""
        if isinstance(sites.items, cls):
            return sites.items
        each = slices(words := list(cells(sites.items, column)), sites.bounds)
        gaps = [" " * any(len(word) > 1 for word in some) for some in each]
        each = [[word or " " for word in some] for some in each]
        sizes = np.fromiter(map(len, chain.from_iterable(each)), np.int64, len(words))
        spaces = np.fromiter(map(len, gaps), np.int64, len(gaps)).repeat(np.diff(sites.bounds))
        spaces[sites.bounds[:-1][np.diff(sites.bounds) > 0]] = 0
        stops = (sizes + spaces).cumsum()
        return cls(list(map(str.join, gaps, each)), stops - sizes, stops)

    def take(self, texts: Array) -> "Tokens":
        """Those of some of the texts."""
        sizes, some = np.diff(self.bounds)[texts], [self.texts[i] for i in texts]
        kept = ranges(self.bounds[texts], sizes)
        shifts = (offsets(list(map(len, some)))[:-1] - self.text_bounds[texts]).repeat(sizes)
        return Tokens(some, self.starts[kept] + shifts, self.stops[kept] + shifts)

    def with_gaps(self) -> list[tuple[str, str]]:
        """Each token of one line, with the name that `Gap` gives it."""
        spaced = [True, *(self.starts[1:] > self.stops[:-1]).tolist()]
        return list(zip(self, map(_GAPS.__getitem__, spaced), strict=False))

    def covering(self, starts: Array, stops: Array) -> tuple[Array, Array]:
        """For stretches of `text`, the first token that each touches, and one past the last."""
        return self.stops.searchsorted(starts, "right"), self.starts.searchsorted(stops)


class TextTemplate(FeatureTemplate):
    """A template that reads the text of all sites at once, and writes only `outputs`."""

    kind = "window"

    def extract(self, tokens: Sequence[Any], t: int) -> Iterable[str | tuple[str, float]]:
        sites = Sites(list(tokens), np.array([0, len(tokens)]), [0])
        (names, indptr, values), t = self.outputs(sites).packed(), range(len(tokens))[t]
        own = np.arange(indptr[t], indptr[t + 1])
        found, amounts = names.picked(own).strings(), values[own] if len(values) else values
        return found if (amounts == 1).all() else zip(found, amounts.tolist(), strict=True)


class Gap(TextTemplate, name="Gap"):
    """What parts a token from the one before: `none` or `space`, and also `line` for a break."""

    @property
    def label(self) -> str:
        return "gap"

    def outputs(self, sites: Sites) -> Outputs:
        tokens, names = Tokens.of(sites), list(_GAPS)
        codes = np.ones(len(tokens) + 1, np.int64)
        codes[1:-1] = tokens.starts[1:] > tokens.stops[:-1]
        codes[tokens.bounds] = 1
        if "\n" not in tokens.text:
            return Outputs(names, codes=codes[:-1])
        breaks, sizes = np.flatnonzero(code_points(tokens.text) == ord("\n")), np.ones_like(codes)
        sizes[tokens.starts.searchsorted(breaks)] = 2
        sizes[tokens.bounds] = 1
        codes = np.insert(codes[:-1], np.flatnonzero(sizes == 2), 2)
        return Outputs(names, sizes[:-1], codes=codes)
