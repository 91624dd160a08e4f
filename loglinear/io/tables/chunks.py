"""What every kind of table file gives: a header, and rows in chunks."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple, Protocol

import numpy as np

from loglinear.columns import Header
from loglinear.engine.arrays import Array
from loglinear.escaping import quoted
from loglinear.features.frames import OTHERS, Cells, Frame, Series
from loglinear.io.source import Source

CHUNK = 1 << 22  # characters of a file, or about as many bytes of cells, to hold at once
# How to hold a column. "numbers" gives an array if all its cells are plain ones, else `Cells`.
Wanted = Mapping[str, Literal["numbers", "categories", "text"]]
_NOT_PLAIN = re.compile(r"\n0\d|_")  # a code such as 007, or 1_2, which Python reads as twelve


class Chunk(NamedTuple):
    """Consecutive rows, and the line of each."""

    lines: Array
    frame: Frame

    def take(self, rows: Array | slice) -> "Chunk":
        """Some of the rows."""
        return Chunk(self.lines[rows], self.frame[rows])


class TableFile(Protocol):
    """A file whose header, at `line`, has been read."""

    source: Source
    header: Header
    line: int

    def chunks(self, wanted: Wanted, size: int = CHUNK) -> Iterator[Chunk]:
        """The wanted columns of the rows below the header. With size 0, as soon as they arrive."""


def positions(file: TableFile, wanted: Wanted) -> dict[str, int]:
    """Where each wanted column is in a row."""
    found: dict[str, int] = {}
    for position, name in enumerate(file.header.names):
        if name in wanted and found.setdefault(name, position) != position:
            raise file.source.error(file.line, f"two columns are named {quoted(name)}")
    return found


def held(cells: Sequence[object], kind: str, decimal: str | None = ".") -> Series:
    """A column of a chunk, from a value for each row."""
    if kind == "numbers" and decimal == ".":
        with suppress(ValueError, TypeError):
            if not _NOT_PLAIN.search("\n".join(["", *cells])):  # type: ignore[list-item]
                numbers = np.array([cell or "nan" for cell in cells], float)
                if not np.isinf(numbers).any():
                    return numbers
    pooled = Cells(np.arange(len(cells)), list(cells)) if kind == "text" else Cells.of(cells)
    return Cells(pooled.codes, pooled.values, decimal)


def refuse_nested(source: Source, chunk: Chunk, name: str) -> None:
    """Refuse a list or an object in a column that is used."""
    series = chunk.frame.series[name]
    if not isinstance(series, Cells) or not isinstance(series.values, list):
        return
    if name == OTHERS or not {list, dict}.isdisjoint(map(type, series.values)):
        for line, cell in zip(chunk.lines.tolist(), series.tolist(), strict=True):
            for key, value in cell.items() if name == OTHERS else [(name, cell)]:
                if isinstance(value, list | dict):
                    fix = "flatten it, or train with it in --ignore"
                    raise source.error(line, f"{quoted(key)} holds a list or an object; {fix}")
