"""Split CSV and TSV text into columns.

A large file's regular rows go through `scanner`. Others are split here, because the `csv` module
cannot tell a stray quote from one that opens a field, and lets it swallow the rows after it.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import Any

from loglinear.io import cells
from loglinear.io.errors import quoted
from loglinear.io.names import Header
from loglinear.io.source import MAX_LINE, Source

Chunk = tuple[Sequence[int], dict[str, Any]]  # each row's line, and columns by name

_LARGE = 2**15  # characters in hand, from which loading a kernel pays
_QUOTED = re.compile(r' *"([^"]*(?:""[^"]*)*)("?) *')
_SEPARATOR_LINE = re.compile(r'"?sep=([,;\t|])"?[,;\t]*\n', re.IGNORECASE)


class Delimited:
    """A table whose first row is taken as its header, until `name_columns` says otherwise."""

    def __init__(self, source: Source) -> None:
        self.source, self._blocks = source, source.blocks()
        self._text, self._at, self._line = "", 0, 1
        self._width = 0
        while not (start := re.search(r'[^\s,;"]', self._text)):
            if not self._extend():
                raise source.error(None, "the file is empty")
        self._advance(self._text.rfind("\n", 0, start.start()) + 1)
        if declared := _SEPARATOR_LINE.match(self._text, self._at):
            self._advance(declared.end())
        self.separator = declared[1] if declared else self._guess_separator()
        self._first_row = self._at
        self.line = self._line
        if self._at == len(self._text) and not self._extend():
            raise source.error(None, "the file is empty")
        names = [cell.strip() for cell in self._row()]
        while names and not names[-1]:
            names.pop()
        self.header = Header(name or f"unnamed {i}" for i, name in enumerate(names, 1))
        self._width = len(names)

    def first_line(self) -> str:
        """The text of the line that the header was read from."""
        start = self._first_row
        return self._text[start : self._text.index("\n", start)]

    def has_one_row(self) -> bool:
        """Whether nothing follows the row that the header was read from."""
        return not self._text[self._at :].strip() and not self._extend()

    def name_columns(self, names: Sequence[str]) -> None:
        """Read the file as tab-separated, with its first row as data."""
        self._at, self._line, self.separator = self._first_row, self.line, "\t"
        self.header, self._width = Header(names), len(names)

    def chunks(self, strings: Collection[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        """The named columns, a block of rows at a time."""
        names = self.header.names
        wanted = dict.fromkeys(strings, "string") | dict.fromkeys(numbers, "number")
        seen: set[str] = set()
        for name in names:
            if name in wanted and name in seen:
                raise self.source.error(self.line, f"two columns are named {quoted(name)}")
            seen.add(name)
        while self._at < len(self._text) or self._extend():
            self._text, self._at = self._text[self._at :], 0
            if regular := self._regular_rows(wanted):
                yield regular
            if self._at < len(self._text) and (rest := self._any_block(wanted))[0]:
                yield rest

    def _guess_separator(self) -> str:
        line = re.sub(r'"[^"]*"', "cell", self._text[self._at :].partition("\n")[0])
        if self.source.format == "tsv":
            return "\t" if "\t" in line else max("\t,;", key=line.count)
        return "\t" if "\t" in line.strip() else max(",;", key=line.count)

    def _extend(self) -> bool:
        """Append the next block to the text in hand, if there is one."""
        block = next(self._blocks, None)
        if block:
            self._text += block[1]
        return block is not None

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _regular_rows(self, wanted: dict[str, str]) -> Chunk | None:
        """The rows at the start of the text in hand that the kernel can take, if it is worth it."""
        if len(self._text) < _LARGE or not wanted:
            return None
        from loglinear.io import scanner

        codes = {None: scanner.SKIP, "string": scanner.STRING, "number": scanner.NUMBER}
        roles = [codes[wanted.get(name)] for name in self.header.names]
        if (found := scanner.scan(self._text, self.separator, roles)) is None:
            return None
        strings, numbers = (
            [name for name in self.header.names if wanted.get(name) == kind]
            for kind in ("string", "number")
        )
        columns: dict[str, Any] = dict(zip(numbers, found.numbers.T.copy(), strict=True))
        for i, name in enumerate(strings):
            columns[name] = found.strings[i :: len(strings)]
        lines: Sequence[int] = range(self._line, self._line + found.line_count)
        if len(found.lines) < found.line_count:
            lines = (found.lines + self._line).tolist()
        self._at, self._line = found.characters, self._line + found.line_count
        return lines, columns

    def _any_block(self, wanted: dict[str, str]) -> Chunk:
        lines, rows, stop = [], list[list[str]](), len(self._text)
        while self._at < stop:
            line, start = self._line, self._at
            row = self._row()
            # "" is how a table of one column writes an empty text.
            if not any(map(str.strip, row)) and self._text[start : self._at] != '""\n':
                continue
            if len(row) != self._width:
                if len(row) < self._width or any(map(str.strip, row[self._width :])):
                    raise self.source.error(line, self._ragged(len(row), line))
                del row[self._width :]
            lines.append(line)
            rows.append(row)
        flat, columns = list(map(str.strip, chain.from_iterable(rows))), dict[str, Any]()
        for i, name in enumerate(self.header.names):
            if name in wanted:
                columns[name] = flat[i :: self._width]
                if wanted[name] == "number":
                    columns[name] = cells.numbers(self.source, name, columns[name], lines)
        return lines, columns

    def _ragged(self, width: int, line: int) -> str:
        cause = f"the row has {width} cell(s), but line {self.line} has {self._width}; "
        if width < self._width:
            return cause + "add the missing cells, or remove the row"
        fix = f"put quotes round values that hold {self.separator!r}, such as decimal commas"
        near_top = line <= self.line + 10
        return cause + (f"remove any title above the header, or {fix}" if near_top else fix)

    def _row(self) -> list[str]:
        """The cells of the next row, which may span lines."""
        at, end = self._at, self._text.index("\n", self._at)
        row: list[str] = []
        while (quote := self._text.find('"', at, end)) >= 0:
            *plain, before = self._text[at:quote].split(self.separator)
            row += plain
            at = quote - len(before)
            if not before.strip(" ") and (field := self._quoted_cell(at)):
                cell, stop = field[1].replace('""', '"'), field.end()
                end = self._text.index("\n", stop)
            else:
                stop = self._text.find(self.separator, at, end)
                stop = end if stop < 0 else stop
                cell = self._text[at:stop]
            row.append(cell)
            at = stop + 1
        if at <= end:
            row += self._text[at:end].split(self.separator)
        self._advance(end + 1)
        return row

    def _quoted_cell(self, at: int) -> re.Match[str] | None:
        """The quoted cell that starts here, or None if its quote is just a character."""
        while (field := _QUOTED.match(self._text, at)) and not field[2]:
            size = len(self._text)
            while len(self._text) - at < min(2 * (size - at), MAX_LINE) and self._extend():
                pass  # doubling keeps the rescans of a long cell linear
            if len(self._text) == size:
                break
        closed = field and field[2] and self._text[field.end()] in (self.separator, "\n")
        if field and closed and not ("\n" in field[1] and self._spans_rows(field.end())):
            return field
        if self.separator == "\t" or self.source.format == "tsv":
            return None
        raise self.source.error(
            self._line,
            'a quoted value is not closed where its cell ends; write a quote inside a value as ""'
            " and put quotes round the value",
        )

    def _spans_rows(self, stop: int) -> bool:
        """Whether the tab-separated lines up to here are each a full row on their own."""
        if self.separator != "\t":
            return False
        lines = self._text[self._at : self._text.index("\n", stop)].split("\n")
        tabs = self._width - 1 if self._width else lines[0].count("\t")
        return all(
            tabs <= line.count("\t") and line.rstrip().count("\t") <= tabs
            for line in lines
            if line.strip()
        )
