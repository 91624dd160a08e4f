"""Read a whole column as numbers, moments or categories, each different value once."""

import math
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.features.frames import Cells, Series
from loglinear.features.tabular import values
from loglinear.features.tabular.values import DATE_ORDERS, DECIMALS

Reader = Callable[[object, str], float]
_ISO = re.compile(r"(?:\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d[:.\d]*)?)?")  # as numpy reads it


class CellError(ValueError):
    """The cell at a `row` is not what its column holds. An `ambiguous` one reads two ways."""

    def __init__(self, row: int, value: object, ambiguous: bool = False) -> None:
        super().__init__(row, value, ambiguous)
        self.row, self.value, self.ambiguous = row, value, ambiguous


def read(series: Series, reader: Reader, style: str) -> Array:
    """Each row's value: NaN if it is missing, and infinity if the reader cannot read it."""
    if not isinstance(series, Cells):
        return _of_array(series, reader, style)
    cells = series.compact()
    of_values = _of_list if isinstance(cells.values, list) else _of_array
    return np.append(of_values(cells.values, reader, style), np.nan)[cells.codes]


def _of_list(given: list[object], reader: Reader, style: str) -> Array:
    kinds = set(map(type, given))
    if reader is values.number and (kinds <= {float, int} or (kinds == {str} and style == ".")):
        with suppress(ValueError, OverflowError):
            # Python would read the code 1_2 as twelve.
            if kinds != {str} or "_" not in "".join(given):  # type: ignore[arg-type]
                return np.array([math.nan if v == "" else v for v in given], float)
    if reader is values.moment and kinds == {str} and all(map(_ISO.fullmatch, given)):  # type: ignore[arg-type]
        with suppress(ValueError):
            return _of_array(np.array(given, "M8[us]"), reader, style)
    return np.array([reader(value, style) for value in given], float)


def _of_array(given: Array, reader: Reader, style: str) -> Array:
    kind = given.dtype.kind
    if kind in "biuf" and reader is values.number:
        return np.asarray(given, float)
    if kind == "m" and reader is values.number:
        return np.asarray(given, "m8[us]") / np.timedelta64(1, "s")
    if kind == "M" and reader is values.moment:
        return (np.asarray(given, "M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    return _of_list(given.tolist(), reader, style)


def numbers(series: Series, decimal: str | None) -> Array:
    """Numbers, with NaN. The `decimal` mark settles only those that read two ways, as 2.900."""
    decimal = getattr(series, "decimal", None) or decimal
    return _settled(series, values.number, DECIMALS, decimal, lenient=True)


def moments(series: Series, order: str | None) -> Array:
    """Seconds since 1970, with NaN. A date against the `order` casts doubt on all the rest."""
    return _settled(series, values.moment, DATE_ORDERS, order, lenient=False)


def _settled(
    series: Series, reader: Reader, styles: tuple[str, str], style: str | None, lenient: bool
) -> Array:
    found = read(series, reader, style or styles[0])
    unread = np.isinf(found)
    if isinstance(series, Cells) and (style is None or unread.any()):
        other = read(series, reader, styles[style != styles[1]])
        if style is None:
            _refuse(series, np.isfinite(found) & np.isfinite(other) & (found != other), True)
        elif not lenient:
            _refuse(series, unread & np.isfinite(other), True)
        found = np.where(unread, other, found)
        unread = np.isinf(found)
    _refuse(series, unread, False)
    return found


def _refuse(series: Series, wrong: Array, ambiguous: bool) -> None:
    if wrong.any():
        row = int(wrong.argmax())
        raise CellError(row, series[row : row + 1].tolist()[0], ambiguous)


def as_cells(series: Series) -> Cells:
    """Any column as the values that it holds, and their codes."""
    if isinstance(series, Cells):
        return series.compact()
    if series.dtype == object:
        return Cells.of(series.tolist())
    distinct, codes = np.unique(series, return_inverse=True)
    return Cells(codes, list(distinct) if series.dtype == np.float32 else distinct.tolist())


def categories(series: Series, spell: Callable[[object], str | None] = values.category) -> Cells:
    """The column with one spelling of each category, and None where it is missing."""
    cells = as_cells(series)
    spelt = Cells.of([*map(spell, cells.values), None])
    spelt = spelt if cells.codes.min(initial=0) < 0 else spelt[:-1].compact()
    if len(spelt.values) == len(spelt) == len(cells.values):  # no two are one
        return Cells(cells.codes, spelt.values)
    return spelt[cells.codes]


def blanked(series: Series, missing: Collection[str]) -> Series:
    """With nothing in the cells that hold one of these values."""
    if not missing:
        return series
    spelt, wanted = categories(series), set(map(values.category, missing))
    blank = np.array([value in wanted for value in spelt.values], bool)[spelt.codes]
    if isinstance(series, Cells):
        return replace(series, codes=np.where(blank, -1, series.codes))
    return np.where(blank, np.nan, series) if blank.any() else series
