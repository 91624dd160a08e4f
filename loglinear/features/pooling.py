"""Find the repeats among tokens, so that a template sees each only once.

Only text and rows of it are pooled: 1, 1.0 and True are equal, yet a template may tell them apart.
"""

from collections.abc import Hashable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.engine.jit import inline, kernel
from loglinear.features import cpython
from loglinear.features.cpython import LIST, STR, TUPLE, item_of, kind_of, size_of

_ROWS, _TEXT = {list, tuple}, {str}
_NOT_TEXT = -1  # which no hash is
_MIX = 0x2545F4914F6CDD1D


def text_keys(tokens: list[Any]) -> Sequence[Hashable] | None:
    """A key for each of a few tokens, if they may be pooled."""
    kinds = set(map(type, tokens))
    if kinds <= _ROWS and set(map(type, chain.from_iterable(tokens))) == _TEXT:
        return list(map(tuple, tokens))
    return tokens if kinds == _TEXT else None


def pooled(tokens: list[Any]) -> tuple[list[Any], Array] | None:
    """The different tokens as first met, and the number of each token, if they may be pooled."""
    held = tuple(tokens)
    slots = np.zeros(2 << len(held).bit_length(), np.uint32)
    numbers, firsts, hashes = np.empty((3, len(held)), np.int64)
    count = _pool(id(held), cpython.known_types, slots, numbers, firsts, hashes)
    if count == _NOT_TEXT:
        return None
    return list(map(held.__getitem__, firsts[:count].tolist())), numbers


@inline
def _hash(token: int, kind: int, known: Array) -> int:
    if kind == STR:
        return cpython.hash_of(token)
    if kind != LIST and kind != TUPLE:
        return _NOT_TEXT
    mixed = 0
    for column in range(size_of(token, kind)):
        cell = item_of(token, kind, column)
        if kind_of(cell, known) != STR:
            return _NOT_TEXT
        mixed = (mixed + cpython.hash_of(cell)) * _MIX
    return mixed >> 1 << 1


@inline
def _same_text(a: int, b: int) -> bool:
    return a == b or cpython.compare_text(a, b) == 0


@inline
def _same(token: int, kind: int, other: int, known: Array) -> bool:
    if kind_of(other, known) != kind:
        return False
    if kind == STR:
        return _same_text(token, other)
    same = size_of(token, kind) == size_of(other, kind)
    for column in range(size_of(token, kind) if same else 0):
        same &= _same_text(item_of(token, kind, column), item_of(other, kind, column))
    return same


@kernel
def _pool(
    tokens: int, known: Array, slots: Array, numbers: Array, firsts: Array, hashes: Array
) -> int:
    """Linear probing; a slot holds 1 + a number. Returns how many tokens differ."""
    state, count, mask = cpython.acquire_gil(), 0, len(slots) - 1
    for t in range(len(numbers)):
        token = cpython.tuple_item(tokens, t)
        kind = kind_of(token, known)
        code = _hash(token, kind, known)
        if code == _NOT_TEXT:
            count = _NOT_TEXT
            break
        slot = code >> 8 & mask
        while slots[slot]:
            n = slots[slot] - 1
            if hashes[n] == code and _same(
                token, kind, cpython.tuple_item(tokens, firsts[n]), known
            ):
                break
            slot = slot + 1 & mask
        if not slots[slot]:
            firsts[count], hashes[count] = t, code
            count += 1
            slots[slot] = count
        numbers[t] = slots[slot] - 1
    cpython.release_gil(state)
    return count
