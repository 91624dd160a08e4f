"""Split the regular rows of a large CSV or TSV file in a kernel.

It stops at the first row that needs any judgement, and leaves that to `delimited`.
"""

from typing import Any, NamedTuple

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.engine.jit import inline, kernel

SKIP, STRING, NUMBER = range(3)
_TAB, _NEWLINE, _SPACE, _QUOTE, _PLUS, _MINUS, _POINT, _ZERO = b'\t\n "+-.0'
_POWERS = np.array([float(10**n) for n in range(19)])


class Scanned(NamedTuple):
    """Each row's line from 0, the wanted cells row by row, and how much of the text they took."""

    lines: Array
    strings: list[str]
    numbers: Array
    characters: int
    line_count: int


def scan(text: str, separator: str, roles: list[int]) -> Scanned | None:
    """The leading regular rows of some lines, or None if there are none or a number is amiss."""
    if "\0" in text:  # it divides the cells below
        return None
    encoded = text.encode(errors="surrogatepass")
    data, most = np.frombuffer(encoded, np.uint8), len(encoded) // len(roles) + 1
    strings, hard = np.empty_like(data), np.empty_like(data)
    values, lines = np.empty((most, roles.count(NUMBER))), np.empty(most + 1, np.int64)
    rows, at, s, h = _scan(data, ord(separator), np.array(roles), strings, hard, values, lines)
    if not rows:
        return None
    values = values[:rows]
    if h:
        try:
            exact = np.array(list(map(float, (spelt := hard[: h - 1].tobytes()).split(b"\0"))))
        except ValueError:
            return None
        if b"_" in spelt or not np.isfinite(exact).all():
            return None
        values[np.isinf(values)] = exact
    cells = str(strings[:s].data, "utf-8", "surrogatepass").split("\0")[:-1]
    left = len(encoded[at:].decode(errors="surrogatepass"))
    return Scanned(lines[:rows], cells, values, len(text) - left, int(lines[rows]))


@kernel
def _scan(
    data: Array,
    separator: int,
    roles: Array,
    strings: Array,
    hard: Array,
    values: Array,
    lines: Array,
) -> tuple[int, int, int, int]:
    """Copy strings to `strings`, and numbers that need care to `hard`, each followed by a zero.

    Returns the rows read, and the bytes of `data`, `strings` and `hard` that they fill.
    """
    row = at = s = h = line = 0
    last = len(roles) - 1
    while True:
        lines[row], done, blank, number = line, (row, at, s, h), True, 0
        if at == len(data):
            return done
        for column in range(last + 1):
            if data[at] == _QUOTE:
                end, at, breaks, tabbed = _quoted(data, at, strings, s)
            else:
                (end, at), breaks, tabbed = _plain(data, at, separator, strings, s), 0, False
            if at < 0 or data[at] != (_NEWLINE if column == last else separator):
                return done
            # Such quotes may be strays, unless the line that closes them is too short for a row.
            if breaks and separator == _TAB and (tabbed or column < last or last == 0):
                return done
            at, line = at + 1, line + breaks
            blank = blank and not _has_ink(strings, s, end)
            if roles[column] == STRING:
                strings[end], s = 0, end + 1
            elif roles[column] == NUMBER:
                values[row, number] = value = _decimal(strings, s, end)
                number += 1
                if value == np.inf:
                    for i in range(s, end):
                        hard[h + i - s] = strings[i]
                    hard[h + end - s], h = 0, h + end - s + 1
        if blank:
            return done
        row, line = row + 1, line + 1


@inline
def _plain(data: Array, at: int, separator: int, out: Array, start: int) -> tuple[int, int]:
    """Copy up to a separator, a line break or a quote. Returns the ends in `out` and `data`."""
    size = 0
    for byte in data[at:]:
        if (byte == separator) | (byte == _NEWLINE) | (byte == _QUOTE):
            break
        out[np.uint64(start + size)] = byte
        size += 1
    return start + size, at + size


@inline
def _quoted(data: Array, opening: int, out: Array, start: int) -> tuple[int, int, int, bool]:
    """Copy a cell without its quotes. Returns its end in `out` and `data` (−1 if it has none),
    its line breaks, and whether its last line has a tab."""
    end, breaks, tabbed, after_quote = start, 0, False, False
    for at in range(opening + 1, len(data)):
        byte = data[np.uint64(at)]
        if byte <= _QUOTE or after_quote:
            if after_quote and byte != _QUOTE:
                return end, at, breaks, tabbed
            after_quote = byte == _QUOTE and not after_quote
            breaks += byte == _NEWLINE
            tabbed = byte == _TAB or (tabbed and byte != _NEWLINE)
        out[np.uint64(end)] = byte
        end += not after_quote
    return end, -1, 0, False


@inline
def _has_ink(cell: Array, start: int, end: int) -> bool:
    """Whether any character is surely not white space, whose UTF-8 starts with C2 or E1 to E3."""
    for i in range(start, end):
        if _SPACE < cell[i] < 128 or (cell[i] > 0xC2 and not 0xE1 <= cell[i] <= 0xE3):
            return True
    return False


@inline
def _decimal(cell: Array, at: int, end: int) -> Any:
    """The value of a short, plain decimal; NaN if the cell is empty, and inf for anything else.

    Digits below 2⁵³ and their power of ten are both exact, so one division rounds correctly.
    """
    if at == end:
        return np.nan
    sign = -1.0 if cell[at] == _MINUS else 1.0
    at += cell[at] == _MINUS or cell[at] == _PLUS
    digits, point = np.int64(0), -1
    for i in range(at, end):
        digit = np.int64(cell[np.uint64(i)]) - _ZERO
        if 0 <= digit <= 9:
            digits = 10 * digits + digit
        elif cell[i] == _POINT and point < 0:
            point = i
        else:
            return np.inf
    if not 0 < end - at - (point >= 0) <= 18 or digits > 2**53:
        return np.inf
    return sign * (digits / _POWERS[0 if point < 0 else end - point - 1])
