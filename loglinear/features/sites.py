"""A portion of input as the templates see it."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, count
from typing import Any

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.features.frames import Frame

_FEW_TO_POOL = 64  # items, among which finding the repeats costs more than it saves
_ROWS, _TEXT = {list, tuple}, {str}


class TemplateError(ValueError):
    """A template raised an error, or yielded something that is not a finite feature."""


def pick(items: Any, key: Any) -> Any:
    """One field of every item."""
    return items.array(key) if isinstance(items, Frame) else [item[key] for item in items]


def as_text_keys(items: list[Any]) -> Iterable[Hashable] | None:
    """A key for each item, if all are text or all are rows of text.

    Nothing else may be pooled: 1, 1.0 and True are equal, yet a template may tell them apart.
    """
    kinds = set(map(type, items))
    if kinds <= _ROWS:
        return map(tuple, items) if set(map(type, chain.from_iterable(items))) == _TEXT else None
    return items if kinds == _TEXT else None


@dataclass
class Sites:
    """The sites of some examples, end to end: example i has those from bounds[i] to bounds[i + 1].

    `numbers` are the examples' places in the user's data. Joint templates pair each site with
    every one of `labels`, or else with its own entry of `candidates`.
    """

    items: Any
    bounds: Array
    numbers: Sequence[int] | Array
    labels: Sequence[Any] = ()
    candidates: Any = None
    threads: int = 1
    shared: dict[Any, Any] = field(default_factory=dict)  # work that several templates can reuse

    def __len__(self) -> int:
        return int(self.bounds[-1])

    @cached_property
    def distinct(self) -> tuple[Sequence[Any], Array]:
        """The different items, and which of them each site holds."""
        items = self.items
        many = isinstance(items, list) and len(items) > _FEW_TO_POOL and self.candidates is None
        if many and (keys := as_text_keys(items)) is not None:
            first: dict[Any, int] = {}
            places = np.fromiter(map(first.setdefault, keys, count()), np.int64, len(items))
            ranks = np.cumsum(places == np.arange(len(items))) - 1
            return [items[place] for place in first.values()], ranks[places]
        return items, np.arange(len(self))

    def first_site(self, distinct: int) -> int:
        """Where one of the distinct items first occurs."""
        return int(np.argmax(self.distinct[1] == distinct))

    def place(self, site: int) -> str:
        """Where a site is, for a message."""
        example = int(np.searchsorted(self.bounds, site, "right")) - 1
        place = f"example {self.numbers[example]}"
        if len(self) == len(self.numbers):
            return place
        part = "position" if self.candidates is None else "candidate"
        return f"{place}, {part} {site - self.bounds[example]}"

    def error(self, template: str, site: int, problem: object) -> TemplateError:
        """An error that names the template and the place."""
        if isinstance(problem, Exception):
            problem = f"{type(problem).__name__}: {problem}"
        return TemplateError(f"template {template!r} failed on {self.place(site)}: {problem}")
