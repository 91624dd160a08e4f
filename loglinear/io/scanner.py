"""Split the regular rows of a large CSV or TSV file in a kernel.

It stops at the first row that needs any judgement, and leaves that to `delimited`.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import leading_zeros
from numba.extending import intrinsic

from loglinear.engine.arrays import Array
from loglinear.engine.jit import inline, kernel

SKIP, STRING, NUMBER = range(3)
_TAB, _NEWLINE, _SPACE, _QUOTE, _PLUS, _MINUS, _POINT, _ZERO, _E = b'\t\n "+-.0e'
_STEP = 32  # bytes copied at once; each buffer has as many to spare at its end
_REACH = 280  # 19 digits times a power of ten within this are a normal, finite float


def _power_of_ten(q: int) -> tuple[int, float]:
    """(m, s) with m of 64 bits, s a power of two, and m ≤ 10^q · 2⁶⁴ / s < m + 1."""
    scaled = (10 ** max(q, 0) << 1024) // 10 ** max(-q, 0)
    bits = scaled.bit_length()
    return scaled >> (bits - 64), 2.0 ** (bits - 1024)


_TENS = np.array(list(map(_power_of_ten, range(-_REACH, _REACH + 1))), "u8, f8")
_MANTISSAS, _SCALES, _HALVES = _TENS["f0"].copy(), _TENS["f1"].copy(), 0.5 ** np.arange(64)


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
    data, most = np.frombuffer(encoded + b"\n" * _STEP, np.uint8), len(encoded) // len(roles) + 1
    strings, hard = np.empty_like(data), np.empty_like(data)
    values, lines = np.empty((most, roles.count(NUMBER))), np.empty(most + 1, np.int64)
    ends = np.empty((most, roles.count(STRING)), np.int64)
    rows, at, s, h, padded = _scan(
        data, ord(separator), np.array(roles), strings, ends, hard, values, lines
    )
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
    cells = _cells(strings[:s].data, ends[:rows].ravel())
    if padded:
        cells = list(map(str.strip, cells))
    left = len(encoded[at:].decode(errors="surrogatepass"))
    return Scanned(lines[:rows], cells, values, len(text) - left, int(lines[rows]))


def _cells(data: memoryview, ends: Array) -> list[str]:
    """Cells that each end with a zero. `split` would be slow to pass over long ones."""
    text = str(data, "utf-8", "surrogatepass")
    if len(text) < 200 * len(ends) or not text.isascii():
        return text.split("\0")[:-1]
    return [text[start + 1 : end] for start, end in pairwise([-1, *ends.tolist()])]


@kernel
def _scan(
    data: Array,
    separator: int,
    roles: Array,
    strings: Array,
    ends: Array,
    hard: Array,
    values: Array,
    lines: Array,
) -> tuple[int, int, int, int, bool]:
    """Copy strings to `strings`, and numbers that need care to `hard`, each followed by a zero.

    Returns the rows read, the bytes of `data`, `strings` and `hard` that they fill, and whether
    a string may still need stripping.
    """
    row = at = s = h = line = 0
    last, padded = len(roles) - 1, False
    while True:
        lines[row], done, blank, number, string = line, (row, at, s, h, padded), True, 0, 0
        if at >= len(data) - _STEP:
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
                while end > s and strings[end - 1] in (_SPACE, _NEWLINE):
                    end -= 1
                if end > s:
                    padded |= not (_is_visible(strings[s]) & _is_visible(strings[end - 1]))
                strings[end], ends[row, string], s = 0, end, end + 1
                string += 1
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


@intrinsic
def _copy_step(_: Any, data: Any, at: Any, separator: Any, out: Any, start: Any) -> Any:
    """Copy `_STEP` bytes. Returns how many come before a separator, a line break or a quote."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        byte = ir.IntType(8)
        vector = ir.VectorType(byte, _STEP)

        def address(array: int) -> Any:
            first = context.make_array(signature.args[array])(context, builder, args[array]).data
            return builder.bitcast(builder.gep(first, [args[array + 1]]), vector.as_pointer())

        chunk = builder.load(address(0), align=1)
        builder.store(chunk, address(3), align=1)
        lane = builder.insert_element(vector(None), builder.trunc(args[2], byte), byte(0))
        stops = builder.shuffle_vector(lane, lane, ir.VectorType(ir.IntType(32), _STEP)(None))
        found = builder.icmp_unsigned("==", chunk, stops)
        for stop in (_NEWLINE, _QUOTE):
            found = builder.or_(found, builder.icmp_unsigned("==", chunk, vector([stop] * _STEP)))
        size = builder.cttz(builder.bitcast(found, ir.IntType(_STEP)), ir.IntType(1)(0))
        return builder.zext(size, ir.IntType(64))

    return types.int64(data, types.int64, types.int64, out, types.int64), generate


@inline
def _plain(data: Array, at: int, separator: int, out: Array, end: int) -> tuple[int, int]:
    """Copy up to a separator, a line break or a quote. Returns the ends in `out` and `data`."""
    while True:
        size = _copy_step(data, at, separator, out, end)
        if size < _STEP:
            return end + size, at + size
        end, at = end + _STEP, at + _STEP


@inline
def _quoted(data: Array, at: int, out: Array, end: int) -> tuple[int, int, int, bool]:
    """Copy a cell without its quotes. Returns its end in `out` and `data` (−1 if it has none),
    its line breaks, and whether its last line has a tab."""
    breaks, tabbed = 0, False
    while at < len(data) - _STEP:
        end, at = _plain(data, at + 1, _TAB, out, end)
        byte = data[at]
        if byte == _QUOTE:
            at += 1
            if data[at] != _QUOTE:
                return end, at, breaks, tabbed
        breaks += byte == _NEWLINE
        tabbed = byte == _TAB or (tabbed and byte != _NEWLINE)
        end += 1
    return end, -1, 0, False


@inline
def _is_visible(byte: int) -> bool:
    """Whether it is an ASCII character other than white space."""
    return (byte > _SPACE) & (byte < 128)


@inline
def _has_ink(cell: Array, start: int, end: int) -> bool:
    """Whether any character is surely not white space, whose UTF-8 starts with C2 or E1 to E3."""
    for i in range(start, end):
        if _is_visible(cell[i]) or (cell[i] > 0xC2 and not 0xE1 <= cell[i] <= 0xE3):
            return True
    return False


@inline
def _decimal(cell: Array, at: int, end: int) -> Any:
    """The value of a decimal of up to 19 digits; NaN if the cell is empty, and inf for the rest."""
    if at == end:
        return np.nan
    sign, first = _sign(cell, at, end)
    digits, at = _digits(cell, first, end, np.uint64(0))
    count, power = at - first, 0
    if at < end and cell[at] == _POINT:
        point = at
        digits, at = _digits(cell, point + 1, end, digits)
        power = point + 1 - at
        count -= power
    if count == 0:
        return np.inf
    while count > 19 and (cell[first] == _ZERO or cell[first] == _POINT):
        count, first = count - (cell[first] == _ZERO), first + 1
    if at < end and (cell[at] | 32) == _E:  # in either case
        direction, first = _sign(cell, at + 1, end)
        exponent, at = _digits(cell, first, end, np.uint64(0))
        if not 0 < at - first < 5:
            return np.inf
        power += direction * np.int64(exponent)
    if at < end or count > 19 or abs(power) > _REACH:
        return np.inf
    value = _rounded(digits, power) if digits else 0.0
    return value if value == np.inf else sign * value


@inline
def _sign(cell: Array, at: int, end: int) -> tuple[int, int]:
    """1 or −1, and where the digits start."""
    byte = cell[at] if at < end else _ZERO
    return 1 - 2 * (byte == _MINUS), at + ((byte == _MINUS) | (byte == _PLUS))


@inline
def _digits(cell: Array, start: int, end: int, value: Any) -> tuple[Any, int]:
    """`value` with a run of digits appended, modulo 2⁶⁴, and where the run ends."""
    for at in range(start, end):
        digit = np.uint64(cell[np.uint64(at)]) - np.uint64(_ZERO)
        if digit > np.uint64(9):
            return value, at
        value = np.uint64(10) * value + digit
    return value, end


@inline
def _rounded(digits: Any, power: int) -> Any:
    """The float nearest to digits · 10^power, or inf if 64 bits of the product cannot tell.

    `top` is less than 4 below the true product: under 1 for the mantissa's cut, for each of the
    two shifts, and for the low halves' product. Rounding is monotonic, so if both ends of that
    range give one float, so does all between.
    """
    shift, half, low = leading_zeros(digits), np.uint64(32), np.uint64(2**32 - 1)
    a, b = digits << shift, _MANTISSAS[power + _REACH]
    a1, a0, b1, b0 = a >> half, a & low, b >> half, b & low
    top = a1 * b1 + (a1 * b0 >> half) + (a0 * b1 >> half)
    if np.float64(top) != np.float64(top + np.uint64(4)):
        return np.inf
    return np.float64(top) * _HALVES[shift] * _SCALES[power + _REACH]
