"""A portion of input as the templates see it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, count
from typing import Any

import numpy as np

from loglinear.engine.arrays import Array


class TemplateError(ValueError):
    """A template raised an error, or yielded something that is not a finite feature."""


class Frame(Sequence[Any]):
    """Rows held by column, as a data frame holds them. A row reads as a dict."""

    def __init__(self, columns: Mapping[Any, Any]) -> None:
        self.columns = columns

    @classmethod
    def of(cls, frame: Any) -> "Frame":
        """From a data frame. A missing value is NaN among numbers, and None elsewhere."""
        if len(set(frame.columns)) < len(frame.columns):
            raise ValueError(f"X has two columns of one name: {list(frame.columns)!r:.200}")
        return cls({name: _column(frame[name]) for name in frame.columns})

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __getitem__(self, rows: Any) -> Any:
        picked = {name: column[rows] for name, column in self.columns.items()}
        return picked if isinstance(rows, int | np.integer) else Frame(picked)

    def __iter__(self) -> Iterator[dict[Any, Any]]:
        rows = zip(*(column.tolist() for column in self.columns.values()), strict=True)
        return (dict(zip(self.columns, row, strict=True)) for row in rows)


def _column(series: Any) -> Array:
    if getattr(series.dtype, "kind", "O") not in "biuf":
        values = series.to_numpy(object, copy=True)
        values[series.isna().to_numpy()] = None
        return values
    values = series.to_numpy()
    return series.to_numpy(float, na_value=np.nan) if values.dtype == object else values


def is_frame(value: Any) -> bool:
    """Whether a value is a data frame."""
    return hasattr(value, "columns") and hasattr(value, "to_numpy")


def pick(items: Any, key: Any) -> Any:
    """One field of every item."""
    return items.columns[key] if isinstance(items, Frame) else [item[key] for item in items]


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
        """The different items, and which of them each site holds.

        Only text is pooled: 1, 1.0 and True are equal, yet a template may tell them apart.
        """
        items = self.items
        if isinstance(items, list) and len(items) > 64 and self.candidates is None:
            kinds = set(map(type, items))
            keys: Any = items
            if kinds <= {list, tuple}:
                kinds, keys = set(map(type, chain.from_iterable(items))), map(tuple, items)
            if kinds == {str}:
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
