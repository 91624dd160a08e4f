"""The scorer and the expectation engine.

Sparse rows are CSR: row r holds entries indptr[r] to indptr[r + 1]. Empty `values` means all ones.
A table has a row of weights for each id, 4 wide or a multiple of 16, and is walked in strips.
"""

from typing import Any

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.engine.jit import inline, kernel
from loglinear.engine.vectors import load, prefetch, store, zeros4, zeros16, zeros32

_CACHED = 1 << 18  # weights in a table that stays in cache without help
_AHEAD = 16  # entries between the prefetch of a row of weights and its use


@inline
def _gather(
    ids: Array,
    values: Array,
    lo: int,
    hi: int,
    table: Array,
    k: int,
    zero: Any,
    out: Array,
    at: int,
) -> None:
    width, last = table.shape[1], len(ids) - 1
    even, odd = load(out, at + k, zero), zero
    for e in range(lo, hi):
        ahead = ids[np.uintp(min(e + _AHEAD, last))] * width + k
        if table.size > _CACHED:
            prefetch(table, ahead)
            if width > 16:
                prefetch(table, ahead + 16)
        row = load(table, ids[np.uintp(e)] * width + k, zero)
        # Two sums in turn, so that one need not wait for the other.
        even, odd = odd, even + (row * values[np.uintp(e)] if len(values) else row)
    store(out, at + k, even + odd)


@inline
def _scatter(
    ids: Array, values: Array, lo: int, hi: int, table: Array, k: int, amounts: Any, cold: bool
) -> None:
    width, last = table.shape[1], len(ids) - 1
    for e in range(lo, hi):
        if cold:
            ahead = ids[np.uintp(min(e + _AHEAD, last))] * width + k
            prefetch(table, ahead)
            if width > 16:
                prefetch(table, ahead + 16)
        at = ids[np.uintp(e)] * width + k
        change = amounts * values[np.uintp(e)] if len(values) else amounts
        store(table, at, load(table, at, amounts) + change)


@inline
def prefetch_row(indptr: Array, ids: Array, values: Array, r: int) -> None:
    """Start fetching a row's entries, for a caller that takes rows out of order."""
    for e in range(indptr[r], indptr[r + 1], 16):
        prefetch(ids, e)
        prefetch(values, e)


@inline
def score_row(
    ids: Array, values: Array, lo: int, hi: int, table: Array, out: Array, at: int
) -> None:
    """out[at + k] += Σₑ values[e] · table[ids[e], k], for e from lo to hi."""
    width = table.shape[1]
    for k in range(0, width - 31, 32):
        _gather(ids, values, lo, hi, table, k, zeros32(out), out, at)
    if width & 16:
        _gather(ids, values, lo, hi, table, width - 16, zeros16(out), out, at)
    if width == 4:
        _gather(ids, values, lo, hi, table, width - 4, zeros4(out), out, at)


@inline
def expect_row(
    ids: Array, values: Array, lo: int, hi: int, table: Array, amounts: Array, at: int, cold: bool
) -> None:
    """table[ids[e], k] += values[e] · amounts[at + k], for e from lo to hi. Prefetch if `cold`."""
    width = table.shape[1]
    for k in range(0, width - 31, 32):
        _scatter(ids, values, lo, hi, table, k, load(amounts, at + k, zeros32(table)), cold)
    if width & 16:
        k = width - 16
        _scatter(ids, values, lo, hi, table, k, load(amounts, at + k, zeros16(table)), cold)
    if width == 4:
        _scatter(ids, values, lo, hi, table, width - 4, load(amounts, at, zeros4(table)), cold)


@kernel
def score_rows(indptr: Array, ids: Array, values: Array, table: Array, scores: Array) -> None:
    """scores += A · table."""
    for r in range(len(indptr) - 1):
        score_row(ids, values, indptr[r], indptr[r + 1], table, scores, r * table.shape[1])


@kernel
def expect_rows(indptr: Array, ids: Array, values: Array, table: Array, amounts: Array) -> None:
    """table += Aᵀ · amounts."""
    for r in range(len(indptr) - 1):
        expect_row(
            ids,
            values,
            indptr[r],
            indptr[r + 1],
            table,
            amounts,
            r * table.shape[1],
            table.size > _CACHED,
        )


@kernel
def add_cells(to: Array, source: Array, values: Array, given: Array, out: Array) -> None:
    """out[to[e]] += values[e] · given[source[e]]: both directions of a block of width 1."""
    for e in range(len(to)):
        amount = given[source[e]]
        out[to[e]] += amount * values[e] if len(values) else amount
