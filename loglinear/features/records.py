"""Ready-made features, read from their dicts and lists with no Python object made for any.

Only the plain forms are read here. `gather` converts or refuses all others.
"""

from collections.abc import Sequence

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.engine.jit import inline, kernel
from loglinear.engine.rows import ONES
from loglinear.features import cpython
from loglinear.features.cpython import DICT, NONE, OTHER, STR, TUPLE, address, kind_of
from loglinear.features.names import Names

_UNUSUAL, _FULL = -1, -2
_FEATURES, _BYTES = 48, 32  # the room tried first for a record, and for a name
_DEEPEST = 16  # levels of nesting; a dict that holds itself has no end of them
# A level of the stack is a dict or list, its kind, the place reached in it, and its prefix's span.
_HOLDER, _KIND, _PLACE, _START, _END, _LEVEL = range(6)
# Below the first level lie the cells that CPython writes to.
_KEY, _VALUE, _LENGTH = range(3)
_COLON = ord(":")


def read_records(records: Sequence[object]) -> tuple[Names, Array, Array] | None:
    """The names, `indptr` and values of some records, or None if they hold anything unusual."""
    held, room, count = tuple(records), _FEATURES * len(records) + 1, _FULL
    indptr, stack = np.empty(len(held) + 1, np.int64), np.empty(_LEVEL * (_DEEPEST + 1), np.int64)
    while count == _FULL:
        data, values = np.empty(_BYTES * room, np.uint8), np.empty(room)
        starts, ends = np.empty(room, np.int64), np.empty(room, np.int64)
        out = data, starts, ends, values, indptr
        count, size, weighted = _read(id(held), cpython.known_types, stack, out)
        room *= 4
    if count == _UNUSUAL:
        return None
    names = Names(data[:size], starts[:count], ends[:count])
    return names, indptr, values[:count].copy() if weighted else ONES


@inline
def _next_entry(stack: Array, top: int, known: Array) -> tuple[int, int]:
    """The next key and value at a level. The key is 0 at the end, and a bare name's value is 0."""
    holder, kind, place = stack[top + _HOLDER], stack[top + _KIND], stack[top + _PLACE]
    if kind == DICT:
        cells = address(stack, top + _PLACE), address(stack, _KEY), address(stack, _VALUE)
        return (stack[_KEY], stack[_VALUE]) if cpython.dict_next(holder, *cells) else (0, 0)
    if place == cpython.size_of(holder, kind):
        return 0, 0
    stack[top + _PLACE] += 1
    entry = cpython.item_of(holder, kind, place)
    if kind_of(entry, known) == TUPLE and cpython.tuple_size(entry) == 2:
        return cpython.tuple_item(entry, 0), cpython.tuple_item(entry, 1)
    return entry, 0


@inline
def _append(text: int, data: Array, size: int, stack: Array) -> int:
    """Write a string and a colon at `size`. Return where they end, or why they cannot."""
    source = cpython.as_utf8(text, address(stack, _LENGTH))
    if not source:  # a lone surrogate
        cpython.clear_error()
        return _UNUSUAL
    end = size + stack[_LENGTH]
    if end >= len(data):
        return _FULL
    cpython.copy_bytes(address(data, size), source, end - size)
    data[end] = _COLON
    return end + 1


@inline
def _enter(stack: Array, top: int, holder: int, kind: int, start: int, end: int) -> None:
    stack[top + _HOLDER], stack[top + _KIND], stack[top + _PLACE] = holder, kind, 0
    stack[top + _START], stack[top + _END] = start, end


@inline
def _walk(
    records: int, known: Array, stack: Array, out: tuple[Array, ...]
) -> tuple[int, int, bool]:
    data, starts, ends, values, indptr = out
    count = size = indptr[0] = 0
    weighted = False
    for r in range(len(indptr) - 1):
        record, top = cpython.tuple_item(records, r), np.int64(_LEVEL)
        kind = kind_of(record, known)
        if not DICT <= kind < OTHER:
            return _UNUSUAL, 0, False
        _enter(stack, top, record, kind, size, size)
        while top:
            key, value = _next_entry(stack, top, known)
            if not key:
                top -= _LEVEL
                continue
            kind = kind_of(value, known) if value else NONE
            if kind == OTHER or kind_of(key, known) != STR or top + _LEVEL == len(stack):
                return _UNUSUAL, 0, False
            start, prefix = size, stack[top + _END] - stack[top + _START]
            if size + prefix > len(data) or count == len(values):
                return _FULL, 0, False
            cpython.copy_bytes(address(data, size), address(data, stack[top + _START]), prefix)
            size = _append(key, data, size + prefix, stack)
            if kind == STR and size >= 0:
                size = _append(value, data, size, stack)
            if size < 0:
                return size, 0, False
            if kind >= DICT:
                top += _LEVEL
                _enter(stack, top, value, kind, start, size)
            elif kind != NONE or not value:
                amount = cpython.as_float(value, kind) if STR < kind < NONE else 1.0
                if not abs(amount) < np.inf:
                    return _UNUSUAL, 0, False
                starts[count], ends[count], values[count] = start, size - 1, amount
                count, weighted = count + 1, weighted | (amount != 1)
        indptr[r + 1] = count
    return count, size, weighted


@kernel
def _read(
    records: int, known: Array, stack: Array, out: tuple[Array, ...]
) -> tuple[int, int, bool]:
    """The number of features (or why it stopped), that of bytes, and whether any value is not 1."""
    state = cpython.acquire_gil()
    found = _walk(records, known, stack, out)
    cpython.release_gil(state)
    return found
