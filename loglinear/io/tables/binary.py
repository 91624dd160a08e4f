"""Read Parquet files and Excel workbooks."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np

from loglinear.columns import Header
from loglinear.escaping import listed, quoted
from loglinear.features.frames import Frame, from_polars
from loglinear.features.tabular import values
from loglinear.io.source import Source
from loglinear.io.tables import headers
from loglinear.io.tables.chunks import CHUNK, Chunk, Wanted, held, positions
from loglinear.warning import warn

_CELL = 8  # bytes


class Parquet:
    """A Parquet file. A row's line is its number, from 1."""

    line = 0

    def __init__(self, source: Source) -> None:
        import polars

        self.source, self._faults = source, (polars.exceptions.PolarsError, OSError)
        try:
            self._table = polars.scan_parquet(source.binary(), glob=False)
            names = self._table.collect_schema().names()
        except self._faults as error:
            raise source.error(None, f"cannot be read as Parquet: {error!s:.200}") from None
        self.header = Header(name for name in names if not name.startswith("__index_level_"))

    def chunks(self, wanted: Wanted, size: int = CHUNK) -> Iterator[Chunk]:
        import polars

        table, done = self._table.select(map(polars.selectors.by_name, wanted)), 0
        try:
            for part in table.collect_batches(chunk_size=CHUNK // _CELL // len(wanted) + 1):
                if len(part):
                    frame = Frame({column.name: from_polars(column) for column in part})
                    yield Chunk(np.arange(len(part)) + done + 1, frame)
                done += len(part)
        except self._faults as error:
            raise self.source.error(None, f"cannot be read as Parquet: {error!s:.200}") from None


class Workbook:
    """A sheet of a workbook: the source's, or else the only one that has rows."""

    def __init__(self, source: Source, expected: Sequence[str] = ()) -> None:
        try:
            import python_calamine as calamine
        except ImportError:
            raise source.error(None, "Excel needs pip install 'loglinear[tables]'") from None
        self.source = source
        try:
            book = calamine.load_workbook(source.binary())
            names = self._sheets(book.sheet_names)
            sheets = {n: book.get_sheet_by_name(n, load_merged_cells=False) for n in names}
        except (calamine.CalamineError, OSError) as error:
            raise source.error(None, f"cannot be read as a workbook: {error!s:.200}") from None
        if not (filled := {name: sheet for name, sheet in sheets.items() if sheet.height}):
            raise source.error(None, "the file is empty")
        name = max(filled, key=lambda name: filled[name].height)
        if len(filled) > 1:
            cause = f"the sheet {quoted(name)} is read, as the longest of {listed(filled)}"
            warn(str(source.error(None, f"{cause}; --sheet picks one")))
        numbered = enumerate(filled[name].iter_rows(), 1)
        rows = ((line, row) for line, row in numbered if any(str(cell).strip() for cell in row))
        if not (head := list(islice(rows, headers.HEAD))):
            raise source.error(None, "the file is empty")
        texts = [
            [c if isinstance(c, str) else values.category(c) or "" for c in r] for _, r in head
        ]
        number = headers.header_row(texts, expected)
        self.line, self.header = head[number][0], Header(headers.column_names(texts[number]))
        written = [[c if isinstance(c, str) else "" for c in row] for _, row in head[number + 1 :]]
        self._marks = headers.decimal_marks(self.header, written, "\t", None)
        self._rows = chain(head[number + 1 :], rows)

    def _sheets(self, names: list[str]) -> list[str]:
        if self.source.sheet is None:
            return names
        if (name := Header(names).find(self.source.sheet)) is None:
            cause = f"there is no sheet {quoted(self.source.sheet)} in {listed(names)}"
            raise self.source.error(None, cause)
        return [name]

    def chunks(self, wanted: Wanted, size: int = CHUNK) -> Iterator[Chunk]:
        places = positions(self, wanted)
        while some := list(islice(self._rows, CHUNK // _CELL // len(self.header.names) + 1)):
            columns = {
                name: held(
                    [row[j] for _, row in some],
                    wanted[name],
                    self.source.decimal or self._marks[name],
                )
                for name, j in places.items()
            }
            yield Chunk(np.array([line for line, _ in some]), Frame(columns))
