"""Arrays as the kernels want them, and the vector algebra of the solvers."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from loglinear.engine.jit import kernel
from loglinear.engine.vectors import LANES

Array = NDArray[Any]
_LINE = 64


def round_up(count: int, multiple: int = LANES) -> int:
    """The least multiple that is at least `count`."""
    return -(-count // multiple) * multiple


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Zeros that start on a cache line, so that no vector straddles two."""
    return _aligned(np.zeros, shape, dtype)


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """The same, for a kernel that writes before it reads."""
    return _aligned(np.empty, shape, dtype)


def _aligned(make: Callable[..., Array], shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < 1 << 15:
        return make(shape, dtype)
    raw = make(size + _LINE, np.uint8)
    start = -raw.ctypes.data % _LINE
    return raw[start : start + size].view(dtype).reshape(shape)


@functools.cache
def keep_freed_memory(size: int = 31 << 20) -> None:
    """Spare repeated work the page faults of its tables, for a `size` below 32 MB.

    glibc keeps freed memory up to twice the largest such block that it has yet been given back.
    """
    np.empty(size, np.uint8)


def plain(array: Any, dtype: DTypeLike) -> Array:
    """Contiguous and writable, copied only if need be: numba compiles anew for any other kind."""
    return np.require(array, dtype, ["C", "W", "E"])


def offsets(sizes: Any) -> Array:
    """0 and the running sums of the sizes."""
    if len(sizes) == 1:
        return np.array([0, sizes[0]], np.int64)
    result = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, out=result[1:], dtype=np.int64)
    return result


def slices(items: Any, bounds: Array) -> list[Any]:
    """The slices of a sequence between consecutive bounds."""
    ends = bounds.tolist()
    return list(map(items.__getitem__, map(slice, ends, ends[1:])))


def evenly(items: Any, parts: int) -> list[Any]:
    """So many slices of a sequence, of about one length."""
    return [items[len(items) * n // parts : len(items) * (n + 1) // parts] for n in range(parts)]


def ranges(starts: Array, sizes: Array) -> Array:
    """arange(start, start + size) for each pair, joined."""
    bounds = offsets(sizes)
    return np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], sizes)


@kernel
def dot(a: Array, b: Array) -> float:
    """a · b, summed in float64."""
    result = 0.0
    for j in range(len(a)):
        result += np.float64(a[j]) * b[j]
    return result


@kernel
def add_scaled(a: Array, factor: float, b: Array, then: Array) -> float:
    """a += factor · b, and in the same sweep the new a · then."""
    result = 0.0
    for j in range(len(a)):
        a[j] += factor * b[j]
        result += np.float64(a[j]) * then[j]
    return result
