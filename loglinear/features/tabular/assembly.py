"""From the features of each column to those of each row."""

from collections.abc import Sequence

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.engine.jit import kernel
from loglinear.engine.rows import ABSENT, ONES, SparseRows

_LARGE = 1 << 16  # values, from which a fit's time matters more than their last digits
_NEAR = 100  # in units of their scale: single precision then keeps five digits of a value


def as_matrix(ids: Array, room: Array, marks: Sequence[Array], width: int) -> Array | None:
    """A matrix of so many attributes, if they are just the numbers and their indicators.

    The first rows of `room` hold the columns of numbers, whose attributes are `ids`.
    """
    if not 0 < width <= len(room) or not np.array_equal(ids, np.arange(len(ids))):
        return None
    room[len(ids) : width] = 0
    for some in marks:
        rows = np.flatnonzero(some != ABSENT)
        room[some[rows], rows] = 1
    return room[:width].T


def as_rows(ids: Array, numbers: Array, marks: Sequence[Array]) -> SparseRows:
    """Rows with the `numbers` of the attributes `ids`, and a 1 for each mark that is not ABSENT."""
    height = numbers.shape[1]
    room = height * (len(ids) + len(marks)) + 1
    indptr, entries = np.empty(height + 1, np.int64), np.empty(room, np.uint32)
    values, marked = np.empty(room), np.array(marks, np.uint32).reshape(len(marks), height)
    size = _gather(ids, numbers, marked, indptr, entries, values)
    return SparseRows(indptr, entries[:size], values[:size] if len(ids) else ONES)


def narrowed(values: Array) -> Array:
    """Many standardised values in single precision, which halves what a fit holds and reads."""
    fits = values.size > _LARGE and max(values.max(), -values.min()) < _NEAR
    return values.astype(np.float32) if fits else values


@kernel
def _gather(
    ids: Array, numbers: Array, marks: Array, indptr: Array, entries: Array, values: Array
) -> int:
    """Each entry is written, and counted only if it is not ABSENT."""
    size = indptr[0] = 0
    for r in range(len(indptr) - 1):
        for j in range(len(ids)):
            entries[np.uintp(size)], values[np.uintp(size)] = ids[j], numbers[j, r]
            size += ids[j] != ABSENT
        for j in range(len(marks)):
            entries[np.uintp(size)], values[np.uintp(size)] = marks[j, r], 1
            size += marks[j, r] != ABSENT
        indptr[r + 1] = size
    return size
