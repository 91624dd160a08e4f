"""Read CSV and TSV files: by the `csv` module, and large regular stretches by `bulk`."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np

from loglinear.columns import Header
from loglinear.features.frames import Frame
from loglinear.features.tabular.values import is_remark
from loglinear.io.errors import DataError
from loglinear.io.source import MAX_LINE, Source
from loglinear.io.tables import headers
from loglinear.io.tables.chunks import CHUNK, Chunk, Wanted, held, positions

BULK = CHUNK // 2  # characters, from which it pays to import polars
_SEPARATORS = "\t;,|"  # in order of preference: 1,5;2,5 has as many of each
_SEPARATOR_LINE = re.compile(r'\s*"?sep=([,;\t|])"?[,;\t]*\n', re.IGNORECASE)
_ENCLOSED = re.compile(r' *"((?:[^"]|"")*)" *')
_STYLE_ROWS = 1000  # that show the style of numbers

Row = tuple[int, int, list[str]]  # the lines that it starts at and ends before, and its cells


class Delimited:
    """A file of separated cells.

    The header is sought by the `expected` names. A reader that is `live` waits for no line beyond
    it. `decimal` is the mark of the training file, and `bulk` allows polars.
    """

    def __init__(
        self,
        source: Source,
        expected: Sequence[str] = (),
        live: bool = False,
        decimal: str | None = None,
        bulk: bool = True,
    ) -> None:
        csv.field_size_limit(max(MAX_LINE, csv.field_size_limit()))
        self.source, self._blocks, self._bulk = source, source.blocks(), bulk
        self._text, self._line, self._ended = "", 1, False
        while not (live and self._has_header(expected)) and self._text.count("\n") < _STYLE_ROWS:
            if len(self._text) > BULK or not self._extend():
                break
        if declared := _SEPARATOR_LINE.match(self._text):
            self._advance(declared.end())
        lines = list(islice(io.StringIO(self._text), _STYLE_ROWS))
        self.separator = declared[1] if declared else self._guess_separator(lines[: headers.HEAD])
        if not (rows := self._head(lines, self.separator)):
            list(self._rows(lines, self.separator, True))  # there may be a fault to report
            raise source.error(None, "the file is empty")
        self._top, self.first_line = (self._text, self._line), lines[rows[0][0]].rstrip("\n")
        self._first = rows[0][0]
        cells = [row for _, _, row in rows]
        number = headers.header_row(cells[: headers.HEAD], expected)
        self.header = Header(headers.column_names(cells[number]))
        self.line = self._line + rows[number][0]
        self._advance(sum(map(len, lines[: rows[number][1]])))
        self.marks = headers.decimal_marks(
            self.header, cells[number + 1 :], self.separator, decimal
        )
        if source.decimal:
            self.marks = dict.fromkeys(self.marks, source.decimal)

    def has_one_row(self) -> bool:
        """Whether nothing follows the row that the header was read from."""
        return not self._text.strip() and not self._extend()

    def name_columns(self, names: Sequence[str]) -> None:
        """Read the file as tab-separated, with its first row as data."""
        (self._text, self._line), self.separator = self._top, "\t"
        self.header, self.line = Header(names), self._line + self._first

    def chunks(self, wanted: Wanted, size: int = CHUNK) -> Iterator[Chunk]:
        places = positions(self, wanted)
        while self._text or self._extend():
            self._extend(size - len(self._text), at_least=0)
            chunk = self._regular(wanted, places) if self._bulk else None
            chunk = chunk or self._any(wanted, places)
            if len(chunk.lines):
                yield chunk
            elif self._text:  # a quoted cell goes on; doubling keeps its rescans linear
                self._extend(len(self._text))

    def _has_header(self, expected: Sequence[str]) -> bool:
        cells = Header(cell.strip(' "') for cell in re.split(f"[{_SEPARATORS}\n]", self._text))
        may_lack_one = self.source.format == "tsv" and "text" in expected
        return bool(
            cells.find(*expected) or (self._text.strip() and (may_lack_one or not expected))
        )

    def _extend(self, characters: int = 0, at_least: int = 1) -> bool:
        """Add blocks to the text in hand, and tell whether there were any."""
        pieces: list[str] = []
        while not self._ended and (characters > 0 or len(pieces) < at_least):
            self._ended = (block := next(self._blocks, None)) is None
            if block:
                pieces.append(block[1])
                characters -= len(block[1])
        self._text = "".join([self._text, *pieces])
        return bool(pieces)

    def _advance(self, characters: int) -> None:
        self._line += self._text.count("\n", 0, characters)
        self._text = self._text[characters:]

    def _guess_separator(self, lines: list[str]) -> str:
        """The one that gives the most rows one width, and the header more than one cell."""

        def agreeing(separator: str) -> int:
            rows = [row for _, _, row in self._head(lines[:], separator)]
            if not rows or headers.extent(rows[headers.header_row(rows, ())]) < 2:
                return 0
            widths = Counter(len(row) for row in rows if len(row) > 1)
            return max(widths.values(), default=0)

        tabs = self.source.format == "tsv"
        counts = {separator: agreeing(separator) for separator in _SEPARATORS}
        if counts["\t"] and (tabs or "\t" in lines[0].strip()):
            return "\t"
        return max(counts, key=counts.__getitem__) if any(counts.values()) else ",\t"[tabs]

    def _head(self, lines: list[str], separator: str) -> list[Row]:
        """The rows of some lines, up to any fault."""
        rows: list[Row] = []
        with suppress(DataError):
            rows.extend(self._rows(lines[:], separator, self._ended))
        return rows

    def _regular(self, wanted: Wanted, places: dict[str, int]) -> Chunk | None:
        """The rows in hand, if they are many and need no judgement."""
        if len(self._text) < BULK:
            return None
        from loglinear.io.tables import bulk

        end = bulk.whole_rows(self._text)
        layout = bulk.Layout(self.separator, len(self.header.names), places, self.marks)
        if (found := bulk.split(self._text[:end], layout, wanted)) is None:
            return None
        starts, frame = found
        chunk = Chunk(starts[:-1] + self._line, frame)
        self._text, self._line = self._text[end:], self._line + int(starts[-1])
        return chunk

    def _any(self, wanted: Wanted, places: dict[str, int]) -> Chunk:
        lines, width = io.StringIO(self._text).readlines(), len(self.header.names)
        starts, rows, done = [], [], 0
        last = self._ended or len(self._text) > MAX_LINE + CHUNK
        for start, done, row in self._rows(lines, self.separator, last, width):  # noqa: B007
            if len(row) < width and is_remark(row[0]):
                if row[0].startswith(("#", "//")):
                    continue
                row += [""] * (width - len(row))
            if len(row) < width or (len(row) > width and headers.extent(row) > width):
                raise self._ragged(len(row), self._line + start)
            starts.append(start)
            rows.append(row)
        rest = "".join(lines[done:])
        if last or '"' not in rest:  # blank rows, and not one that is left open
            done, rest = len(lines), ""
        numbers, self._text, self._line = np.array(starts) + self._line, rest, self._line + done
        series = {
            name: held([row[j].strip() for row in rows], wanted[name], self.marks.get(name, "."))
            for name, j in places.items()
        }
        return Chunk(numbers, Frame(series))

    def _ragged(self, found: int, line: int) -> DataError:
        width = len(self.header.names)
        fix = f"put quotes round values that hold {self.separator!r}, such as decimal commas"
        if found < width:
            fix = "add the missing cells, or remove the row"
        elif line <= self.line + headers.HEAD:
            fix = f"remove any title above the header, or {fix}"
        cause = f"the row has {found} cell(s), but line {self.line} has {width}"
        return self.source.error(line, f"{cause}; {fix}")

    def _rows(self, lines: list[str], separator: str, last: bool, width: int = 0) -> Iterator[Row]:
        """The rows that are not blank. Unless these lines are the `last`, one may be left open."""
        at, tabs = 0, separator == "\t"
        while at < len(lines):
            first, rest = at, map(lines.__getitem__, range(at, len(lines)))
            reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
            try:
                for row in reader:
                    end = first + reader.line_num
                    if tabs and end > at + 1 and _are_rows(lines[at:end], width):
                        raise csv.Error
                    # "" is how a table of one column writes an empty text.
                    if (row and row[0].strip()) or "".join(row).strip() or lines[at] == '""\n':
                        yield at, end, row
                    at = end
            except csv.Error as error:
                end = first + reader.line_num - 1
                if not last and "end of data" in str(error):
                    return
                if (closed := re.sub(f'" +(?=[{separator}\n])', '"', lines[end])) != lines[end]:
                    lines[end] = closed  # spaces after a closing quote
                elif tabs or self.source.format == "tsv":  # here a stray quote is a character
                    yield at, at + 1, list(map(_unquoted, lines[at][:-1].split(separator)))
                    at += 1
                else:
                    raise self.source.error(
                        self._line + at,
                        "a quoted value is not closed where its cell ends; write a quote inside a "
                        'value as "" and put quotes round the value',
                    ) from None


def _are_rows(lines: list[str], width: int) -> bool:
    """Whether tab-separated lines, which quotes would join, are each a full row on their own."""
    tabs = width - 1 if width else lines[0].count("\t")
    return all(
        tabs <= line.count("\t") and line.rstrip().count("\t") <= tabs
        for line in lines
        if line.strip()
    )


def _unquoted(cell: str) -> str:
    return found[1].replace('""', '"') if (found := _ENCLOSED.fullmatch(cell)) else cell
