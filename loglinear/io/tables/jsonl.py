"""Read JSON Lines: an object for each row."""

import json
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain

import numpy as np

from loglinear.columns import Header
from loglinear.escaping import listed, quoted
from loglinear.features.frames import OTHERS, Cells, Frame, Key, Series
from loglinear.io.source import Source
from loglinear.io.tables.chunks import CHUNK, Chunk, Wanted, held

# Numbers stay as they are written, so that a cell reads the same as it would in a CSV file.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
_WORDS = {None: "", True: "true", False: "false"}

Record = dict[str, object]


class JsonLines:
    """A table whose header is the keys of its first objects.

    No object may leave out the `required` keys. The column OTHERS has those that are not `known`.
    `keys` counts the objects read so far that have each key, out of `rows`.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        self.required: Collection[str] = ()
        self.known: Collection[str] = ()
        self.keys, self.rows = Counter[str](), 0
        blocks = map(self._parse, source.lines())
        if (first := next(blocks, None)) is None:
            raise source.error(None, "the file is empty")
        self.line, self.head = first[0][0], first[1]
        self.header = Header(dict.fromkeys(chain.from_iterable(self.head)))
        self._blocks = chain([first], blocks)

    def chunks(self, wanted: Wanted, size: int = CHUNK) -> Iterator[Chunk]:
        lines, records, characters = list[int](), list[Record](), 0
        for more_lines, more, length in self._blocks:
            lines, records, characters = lines + more_lines, records + more, characters + length
            if 4 * characters >= size:  # objects take several times the room of their text
                yield self._chunk(lines, records, wanted)
                lines, records, characters = [], [], 0
        if lines:
            yield self._chunk(lines, records, wanted)

    def _parse(self, block: list[tuple[int, str]]) -> tuple[list[int], list[Record], int]:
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
        return [line for line, _ in block], records, sum(len(text) for _, text in block)

    def _chunk(self, lines: list[int], records: list[Record], wanted: Wanted) -> Chunk:
        keys = Counter(chain.from_iterable(records))
        self.keys.update(keys)
        self.rows += len(records)
        self._respell(records, keys, [name for name in wanted if keys[name] < len(records)], wanted)
        series: dict[str, Series] = {}
        for name, kind in wanted.items():
            if name == OTHERS:
                series[name] = Cells(np.arange(len(records)), self._others(records, wanted))
                continue
            cells = [record.get(name, Key.ABSENT) for record in records]
            if name in self.required and Key.ABSENT in cells:
                row = cells.index(Key.ABSENT)
                raise self.source.error(
                    lines[row],
                    f"there is no key {quoted(name)} among {listed(records[row])}; "
                    "give it the value null if it is empty",
                )
            series[name] = held(_as_written(cells), kind)
        return Chunk(np.array(lines), Frame(series))

    def _respell(
        self, records: list[Record], keys: Counter[str], lacking: list[str], wanted: Wanted
    ) -> None:
        """An object that lacks a key may have it in another case, unless that is a key as well."""
        header = Header(
            name for name in lacking if OTHERS not in wanted or wanted[name] != "numbers"
        )
        for key in keys if header.names else ():
            if key not in wanted and key not in self.known and (name := header.find(key)):
                for record in records:
                    if key in record and name not in record:
                        record[name] = record.pop(key)

    def _others(self, records: list[Record], wanted: Wanted) -> list[Record]:
        taken = {*wanted, *self.known}
        return [{key: v for key, v in record.items() if key not in taken} for record in records]


def _as_written(cells: list[object]) -> list[object]:
    """Plain values as a CSV file has them."""
    try:
        texts = list(map(str.strip, cells))  # type: ignore[arg-type]
        "".join(texts).encode()
        return texts  # type: ignore[return-value]
    except (TypeError, UnicodeEncodeError):
        return list(map(_cell, cells))


def _cell(value: object) -> object:
    if isinstance(value, str):
        # Half of an escaped pair, as in a truncated tweet, cannot be encoded later.
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace").strip()
    return _WORDS[value] if value is None or isinstance(value, bool) else value
