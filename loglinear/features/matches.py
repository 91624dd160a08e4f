"""Named regular expressions, as a template."""

import re
from collections.abc import Iterable, Mapping
from itertools import chain

import numpy as np

from loglinear.features.marks import Found, Marker
from loglinear.features.running_text import Tokens
from loglinear.features.sites import Sites

Pattern = str | re.Pattern[str]


class Matches(Marker, name="Matches"):
    """Regular expressions to look for: a mapping from name to pattern, or just the patterns.

    Each token that a match touches is marked with its place in it. A `SpanTagger` scans the text as
    written. Elsewhere, tokens are joined by spaces, unless all are single characters; `column` is
    the cell to read, if they are rows.
    """

    def __init__(
        self, patterns: Mapping[str, Pattern] | Iterable[Pattern], column: int | str = 0
    ) -> None:
        if not isinstance(patterns, Mapping):
            listed = [patterns] if isinstance(patterns, str | re.Pattern) else patterns
            patterns = {str(getattr(pattern, "pattern", pattern)): pattern for pattern in listed}
        self.patterns = {str(name): _compiled(name, given) for name, given in patterns.items()}
        self.column, self.kinds = column, list(self.patterns)

    @property
    def label(self) -> str:
        return "matches" if self.column == 0 else f"matches({self.column})"

    def find(self, sites: Sites) -> Found:
        try:
            tokens = Tokens.of(sites, self.column)
        except (LookupError, TypeError) as error:
            raise TypeError(f"{self.label} reads tokens that are text ({error})") from error
        found = [
            (first + match.start(), first + match.end(), kind)
            for kind, pattern in enumerate(self.patterns.values())
            for first, text in zip(tokens.text_bounds.tolist(), tokens.texts, strict=False)
            for match in pattern.finditer(text)
        ]
        starts, stops, kinds = np.fromiter(chain.from_iterable(found), np.int64).reshape(-1, 3).T
        first, last = tokens.covering(starts, stops)
        real = (starts < stops) & (first < last)
        return Found(first[real], last[real], kinds[real].astype(np.uint32))


def _compiled(name: object, pattern: Pattern) -> re.Pattern[str]:
    if not isinstance(getattr(pattern, "pattern", pattern), str):
        raise TypeError(f"the pattern {name!r:.60} must be text, not {pattern!r:.60}")
    try:
        return re.compile(pattern)
    except re.error as error:
        raise ValueError(f"the pattern {name!r:.60} is no regular expression: {error}") from None
