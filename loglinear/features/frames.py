"""Rows held by column: the one form that data frames and table files take."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from loglinear.columns import Header
from loglinear.engine.arrays import Array

if TYPE_CHECKING:
    import pandas
    import polars

_GLANCE = 16  # rows for each value, among which all are usually found
OTHERS = "..."  # the column that holds a dict of each sparse row's rare keys


class Key(Enum):
    """The cell of a key that a sparse row leaves out: 0 among numbers, and otherwise missing."""

    ABSENT = "absent"


@dataclass(frozen=True, eq=False)
class Cells:
    """A column that is not plain numbers. Row i holds `values[codes[i]]`; the code −1 is None.

    Each different value is then read once. `decimal` is the mark of the file that they came from.
    """

    codes: Array
    values: Any  # a list, or an array or pandas index of dates or durations
    decimal: str | None = None
    declared: bool = False  # whether the column's type says that they are categories

    @classmethod
    def of(cls, cells: Sequence[object]) -> "Cells":
        """From a value for each row. Only text is pooled: 1, 1.0 and True are equal but differ."""
        if not set(map(type, cells)) <= {str, type(None), Key}:
            return cls(np.arange(len(cells)), list(cells))
        numbers = {value: code for code, value in enumerate(dict.fromkeys(cells))}
        return cls(np.fromiter(map(numbers.__getitem__, cells), np.intp, len(cells)), [*numbers])

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | Array) -> "Cells":
        codes = self.codes[rows]
        if len(codes) >= len(self.values):
            return replace(self, codes=codes)
        # A few rows must not cost as much as all the values.
        kept, ranks = np.unique(np.append(codes, -1), return_inverse=True)
        return replace(self, codes=ranks[:-1] - 1, values=self._values_at(kept[1:]))

    def _values_at(self, codes: Array) -> Any:
        listed = isinstance(self.values, list)
        return [self.values[j] for j in codes.tolist()] if listed else self.values[codes]

    def compact(self) -> "Cells":
        """Without the values that no row holds."""
        used = np.zeros(len(self.values) + 1, bool)
        used[self.codes[: _GLANCE * len(used)]] = True
        if not used[:-1].all():
            used[self.codes] = True
        if used[:-1].all():
            return self
        kept, codes = np.flatnonzero(used[:-1]), np.cumsum(used) - 1
        codes[-1] = -1
        return replace(self, codes=codes[self.codes], values=self._values_at(kept))

    def objects(self) -> Array:
        """The value of each row."""
        cells = self.compact()
        values = cells.values if isinstance(cells.values, list) else cells.values.tolist()
        return np.fromiter(chain(values, [None]), object, len(values) + 1)[cells.codes]

    def tolist(self) -> list[Any]:
        """The value of each row, in a list."""
        return self.objects().tolist()


Series = Array | Cells  # an array has numbers with NaN, or dates or durations with NaT


class Frame(Sequence[Any]):
    """Rows held by column. A row reads as a dict."""

    def __init__(self, series: Mapping[Any, Series]) -> None:
        self.series = series

    @classmethod
    def of(cls, frame: Any) -> "Frame":
        """From a pandas or polars data frame, or an Arrow table."""
        names = list(frame.column_names if hasattr(type(frame), "to_pydict") else frame.columns)
        if len(set(names)) < len(names):
            raise ValueError(f"X has two columns of one name: {names!r:.200}")
        if hasattr(frame, "iloc"):
            return cls({name: _from_pandas(column) for name, column in frame.items()})
        import polars

        return cls({column.name: from_polars(column) for column in polars.DataFrame(frame)})

    def array(self, name: Hashable) -> Array:
        """A column as numbers with NaN, or as objects with None."""
        series = self.series[name if name in self.series else Header(self.series).find(name)]
        if isinstance(series, Cells):
            return series.objects()
        return series if series.dtype.kind in "biufO" else series.astype(object)

    def holds_numbers(self, name: Hashable) -> bool:
        """Whether a column has a numeric type."""
        series = self.series[name]
        return not isinstance(series, Cells) and series.dtype.kind in "biuf"

    def __len__(self) -> int:
        return len(next(iter(self.series.values()), ()))

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, int | np.integer):
            return next(iter(self[np.array([rows])]))
        return type(self)({name: series[rows] for name, series in self.series.items()})

    def __iter__(self) -> Iterator[dict[Any, Any]]:
        for cells in zip(*(self.array(name).tolist() for name in self.series), strict=True):
            row = dict(zip(self.series, cells, strict=True))
            yield row | row.pop(OTHERS) if isinstance(row.get(OTHERS), dict) else row


def is_frame(value: object) -> bool:
    """Whether a value is a data frame or an Arrow table."""
    kind = type(value)
    return hasattr(kind, "columns") and (hasattr(kind, "to_numpy") or hasattr(kind, "to_pydict"))


def _from_pandas(column: "pandas.Series") -> Series:
    if getattr(column.dtype, "kind", "O") in "biuf":
        values = column.to_numpy()
        return column.to_numpy(float, na_value=np.nan) if values.dtype == object else values
    if column.dtype == object:
        return Cells.of(column.where(column.notna(), None).tolist())
    codes, values = column.factorize()
    if str(column.dtype).startswith("period"):
        values = values.to_timestamp()
    times = getattr(values.dtype, "kind", "O") in "mM"
    return Cells(codes, values if times else values.tolist(), declared=column.dtype == "category")


def from_polars(column: "polars.Series") -> Series:
    """A column of a polars frame."""
    import polars

    kind = column.dtype
    if kind.is_decimal() or (kind == polars.Boolean and column.has_nulls()):
        return column.cast(polars.Float64).to_numpy()
    if kind in (polars.Datetime, polars.Duration):
        return column.dt.cast_time_unit("us").to_numpy()
    if kind.is_numeric() or kind in (polars.Boolean, polars.Date):
        return column.to_numpy()
    if kind not in (polars.String, polars.Categorical, polars.Enum):
        return Cells.of(column.to_list())
    column = column.cast(polars.String)
    values = column.unique(maintain_order=True).drop_nulls()
    codes = column.cast(polars.Enum(values)).to_physical().cast(polars.Int32).fill_null(-1)
    return Cells(codes.to_numpy(), values.to_list(), declared=kind != polars.String)
