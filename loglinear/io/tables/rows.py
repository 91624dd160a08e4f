"""A chunk's cells as the kinds of value that a schema asks for."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.escaping import quoted
from loglinear.features.frames import OTHERS, Cells, Frame, Series
from loglinear.features.tabular import columns, values
from loglinear.io.schema import Schema
from loglinear.io.source import Source
from loglinear.io.tables.chunks import Chunk, refuse_nested
from loglinear.io.tables.headers import shown_mark
from loglinear.unicode import normalised


class Rows(Frame):
    """Rows of a table file, which `fit` and `predict` take as they take a data frame.

    Iterating gives a dict for each row, without its empty cells of numbers and dates. Rows that
    are `sparse` leave out their zeros instead.
    """

    sparse = False

    @property
    def columns(self) -> dict[str, Any]:
        """Lists of str, and arrays of numbers and dates with NaN and NaT for empty cells."""
        return {n: s.tolist() if isinstance(s, Cells) else s for n, s in self.series.items()}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        arrays = [name for name, series in self.series.items() if not isinstance(series, Cells)]
        for row in super().__iter__():
            for name in arrays:
                if row[name] is None or row[name] != row[name]:
                    row[name] = None
                if row[name] == (0 if self.sparse else None):
                    del row[name]
            yield row


def typed(source: Source, schema: Schema, chunk: Chunk, spelling: Mapping[str, str]) -> Rows:
    """The columns of a chunk under their names in x, from which `spelling` gives the file's."""
    numbers = set(spelling if schema.kind == "matrix" else schema.numbers)
    texts = set(spelling if schema.kind == "text" else schema.text)
    found: dict[str, Series] = {}
    for name, own in spelling.items():
        refuse_nested(source, chunk, own)
        series = chunk.frame.series[own]
        try:
            if name == OTHERS:
                found[name] = _others(series)
            elif name in numbers:
                found[name] = _numbers(columns.blanked(series, schema.missing), schema.decimal)
            elif name in schema.dates:
                seconds = columns.moments(
                    columns.blanked(series, schema.missing), schema.date_order
                )
                found[name] = np.rint(seconds * 1e6).astype("M8[us]")
            else:
                found[name] = _strings(series, name in texts)
        except columns.CellError as error:
            cause = _cause(error, own, "number" if name in numbers else "date")
            raise source.error(int(chunk.lines[error.row]), cause) from None
    rows = Rows(found)
    rows.sparse = schema.sparse
    return rows


def _numbers(series: Series, usual: str | None) -> Array:
    if isinstance(series, Cells) and series.decimal is None:
        texts = (value for value in series.compact().values if isinstance(value, str))
        series = replace(series, decimal=shown_mark(texts))
    return columns.numbers(series, usual)


def _strings(series: Series, prose: bool) -> Cells:
    """Text, with the accents of categories composed, so that names which look alike are equal."""
    cells = columns.as_cells(series)
    given = cells.values if isinstance(cells.values, list) else cells.values.tolist()
    if not set(map(type, given)) <= {str}:
        given = [v if isinstance(v, str) else values.category(v) or "" for v in given]
    if not prose and not "".join(given).isascii():
        given = normalised(given, "NFC")
    return Cells(np.where(cells.codes < 0, len(given), cells.codes), [*given, ""])


def _others(series: Series) -> Cells:
    """Each row's rare keys, with numbers where their values read as such."""
    rows = series.tolist()
    numbers = {}
    for text in {value for row in rows for value in row.values()}:
        if isinstance(text, str) and not values.is_code(text):
            with suppress(ValueError):
                numbers[text] = float(text)
    return Cells.of([{key: numbers.get(v, v) for key, v in row.items()} for row in rows])


def _cause(error: columns.CellError, name: str, kind: str) -> str:
    cell = f"{quoted(error.value)} in column {quoted(name)}"
    if not error.ambiguous:
        return (
            f"{cell} is not a {'finite number' if kind == 'number' else kind}; correct it, or "
            "train with the value in --missing, or the column in --categories or --ignore"
        )
    if kind == "number":
        return f"{cell} may have a decimal or a thousands mark; pass --decimal . or --decimal ,"
    return f"{cell} needs the order of day and month; pass --date-order dmy or --date-order mdy"
