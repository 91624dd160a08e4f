"""Split a large stretch of CSV or TSV text with polars, if every row of it is regular."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from loglinear.engine.arrays import Array, keep_freed_memory, offsets
from loglinear.features.frames import Cells, Frame, Series, from_polars
from loglinear.io.tables.chunks import Wanted

_BLANKS = ["", "NA", "N/A", "#N/A", "null", "NULL", "None", "?"]  # the commonest, to skip `Cells`
_DECIMAL_COMMA = r"^-?(?:[1-9]\d{0,2}(?:\.\d{3})+|\d+)(?:,\d+)?$"


class Layout(NamedTuple):
    """A file's separator and width, and each wanted column's place and decimal mark."""

    separator: str
    width: int
    places: Mapping[str, int]
    marks: Mapping[str, str | None]


def whole_rows(text: str) -> int:
    """Where the last line ends that is outside quotes."""
    end, quotes = len(text), text.count('"') if '"' in text else 0
    while quotes % 2:
        start = text.rfind("\n", 0, text.rfind('"', 0, end)) + 1
        end, quotes = start, quotes - text.count('"', start, end)
    return end


def split(text: str, layout: Layout, wanted: Wanted) -> tuple[Array, Frame] | None:
    """The line that each row starts at and the next one, from 0, and the wanted columns."""
    keep_freed_memory()
    data, separator = text.encode(errors="replace"), layout.separator
    quotes = b'"' in data
    if not data or (quotes and not _is_well_quoted(text, separator)):
        return None
    schema = dict.fromkeys(map(str, range(layout.width)), pl.String)
    try:
        table = pl.read_csv(data, has_header=False, separator=separator, schema=schema).rechunk()
    except pl.exceptions.PolarsError:
        return None
    # Polars fills short rows and blank lines with nulls, so count the separators.
    codes, heights = np.frombuffer(data, np.uint8), np.ones(len(table), np.int64)
    separators = np.count_nonzero(codes == ord(separator))
    if quotes:
        heights += _occurrences(table, "\n")
        separators -= _occurrences(table, separator).sum()
    lines = np.count_nonzero(codes == ord("\n"))
    if separators != len(table) * (layout.width - 1) or heights.sum() != lines:
        return None
    numbers = _plain_numbers(table, layout, [name for name in wanted if wanted[name] == "numbers"])
    series = {
        name: numbers[name]
        if name in numbers
        else _cells(table.to_series(place), wanted[name], layout.marks.get(name, "."))
        for name, place in layout.places.items()
    }
    if all(map(_has_blanks, reversed(series.values()))):  # a row of bare separators is no row
        blank = pl.all().str.strip_chars().fill_null("") == ""
        if table.select(pl.all_horizontal(blank).any()).item():
            return None
    return offsets(heights), Frame(series)


def _has_blanks(series: Series) -> bool:
    return "" in series.values if isinstance(series, Cells) else bool(np.isnan(series).any())


def _is_well_quoted(text: str, separator: str) -> bool:
    """Between tabs, a quoted line break may be two rows with a stray quote each."""
    inside = r'[^"\n]' if separator == "\t" else '[^"]'
    cell = rf'(?:"(?:{inside}|"")*"|[^"\n{separator}]*)'
    return bool(pl.Series([text]).str.contains(rf"\A(?:{cell}[\n{separator}])*\z").item())


def _occurrences(table: pl.DataFrame, character: str) -> Array:
    counts = pl.all().str.count_matches(character, literal=True)
    return table.select(pl.sum_horizontal(counts)).to_series().to_numpy().astype(np.int64)


def _cells(column: pl.Series, kind: str, decimal: str | None) -> Cells:
    column = column.fill_null("")
    cells = (
        Cells(np.arange(len(column)), column.to_list()) if kind == "text" else from_polars(column)
    )
    assert isinstance(cells, Cells)
    return Cells(cells.codes, list(map(str.strip, cells.values)), decimal)


def _plain_numbers(table: pl.DataFrame, layout: Layout, names: list[str]) -> dict[str, Series]:
    """Those of the named columns that hold only plain numbers and blanks."""
    names, steps = [name for name in names if layout.marks.get(name, ".")], []
    for name in names:
        digits = column = pl.nth(layout.places[name])
        if layout.marks.get(name) == ",":
            digits = pl.when(column.str.contains(_DECIMAL_COMMA)).then(column)
            digits = digits.str.replace_all(".", "", literal=True).str.replace(
                ",", ".", literal=True
            )
        steps += [
            digits.cast(pl.Float64, strict=False),
            column.str.starts_with("0").fill_null(False),
        ]
    parsed = table.select(step.alias(str(n)) for n, step in enumerate(steps)).get_columns()
    found: dict[str, Series] = {}
    for name, numbers, zeros in zip(names, parsed[::2], parsed[1::2], strict=True):
        cells, values = table.to_series(layout.places[name]), numbers.to_numpy()
        unread = numbers.null_count() > cells.null_count()
        if unread and not cells.filter(numbers.is_null()).drop_nulls().is_in(_BLANKS).all():
            continue
        codes = np.abs(values[zeros.to_numpy()]) >= 1
        if not codes.any() and not np.isinf(values).any():
            found[name] = values
    return found
