"""Split JSON Lines into columns."""

import json
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import Any

from loglinear.io import cells
from loglinear.io.delimited import Chunk
from loglinear.io.errors import listed, quoted
from loglinear.io.names import Header
from loglinear.io.source import Source

# Numbers stay as they are written, so that a cell reads the same as it would in a CSV file.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


class JsonLines:
    """A table with an object for each row. Its header is the keys of the first block."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.required: Collection[str] = ()  # keys that no object may leave out
        blocks = map(self._parse, source.lines())
        if (first := next(blocks, None)) is None:
            raise source.error(None, "the file is empty")
        lines, self.head = first
        self.line = lines[0]
        self.header = Header(dict.fromkeys(chain.from_iterable(self.head)))
        self._blocks = chain([first], blocks)

    def keep_sample(self, size: int) -> None:
        """Cut the table down to its first rows, and take the header from those.

        If their keys differ, later rows may bring more features, so each that does is kept too.
        """
        rows = chain.from_iterable(zip(*block, strict=True) for block in self._blocks)
        sample = list(islice(rows, size))
        keys = dict.fromkeys(key for _, record in sample for key in record)
        if any(len(record) < len(keys) for _, record in sample):
            for line, record in rows:
                if not record.keys() <= keys.keys():
                    sample.append((line, record))
                    keys |= dict.fromkeys(record)
        self.head, self.header = [record for _, record in sample], Header(keys)
        self._blocks = chain([([line for line, _ in sample], self.head)])

    def nested(self) -> set[str]:
        """The keys that hold a list or an object in the head."""
        pairs = chain.from_iterable(record.items() for record in self.head)
        return {key for key, value in pairs if isinstance(value, list | dict)}

    def chunks(self, strings: Collection[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        """The named columns, a block of rows at a time."""
        wanted = Header([*strings, *numbers])
        for lines, records in self._blocks:
            for key in set().union(*records):
                if (name := wanted.find(key)) and name != key:
                    for record in records:
                        if key in record:
                            record.setdefault(name, record[key])
            columns: dict[str, Any] = {name: self._cells(name, lines, records) for name in strings}
            for name in numbers:
                column = self._cells(name, lines, records)
                columns[name] = cells.numbers(self.source, name, column, lines)
            yield lines, columns

    def _parse(self, block: list[tuple[int, str]]) -> tuple[list[int], list[dict[str, Any]]]:
        records = []
        for line, text in block:
            try:
                record = _DECODER.decode(text)
                cause = None if isinstance(record, dict) else "this is not a JSON object"
            except json.JSONDecodeError as error:
                cause = f"this is not JSON ({error.msg}, character {error.colno})"
            except RecursionError:
                cause = "the JSON is nested too deeply"
            if cause:
                raise self.source.error(
                    line, f"{cause}; write one object on each line, or pass another --format"
                )
            records.append(record)
        return [line for line, _ in block], records

    def _cells(self, name: str, lines: list[int], records: list[dict[str, Any]]) -> list[str]:
        try:
            column = [record[name].strip() for record in records]
            "".join(column).encode()
        except (KeyError, AttributeError, UnicodeEncodeError):
            column = [self._cell(name, *row) for row in zip(lines, records, strict=True)]
        return column

    def _cell(self, name: str, line: int, record: dict[str, Any]) -> str:
        value = record.get(name)
        if name not in record and name in self.required:
            raise self.source.error(
                line,
                f"there is no key {quoted(name)} among {listed(list(record))}; "
                "give it the value null if it is empty",
            )
        if isinstance(value, list | dict):
            raise self.source.error(
                line,
                f"{quoted(name)} holds a list or an object; "
                "flatten it, or train with it in --ignore",
            )
        if isinstance(value, str):
            # Half of an escaped pair, as in a truncated tweet, cannot be encoded later.
            return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace").strip()
        return "" if value is None else json.dumps(value)
