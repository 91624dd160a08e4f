"""From what templates yield to names and values."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from loglinear.engine.arrays import Array, offsets
from loglinear.engine.rows import ONES
from loglinear.features.names import Names


class Outputs(NamedTuple):
    """What some calls yielded. `sizes` is None if each gave one; `values` empty if all are 1.

    A template that works in bulk builds no strings: its `names` are spans of bytes, and where few
    names recur, it lists each once and gives `codes`, the number of each feature's name.
    """

    names: list[str] | Names
    sizes: list[int] | Array | None = None
    values: Array = ONES
    codes: Array | None = None

    @property
    def features(self) -> int:
        """How many features all the calls gave."""
        if self.codes is not None:
            return len(self.codes)
        return len(self.names.starts if isinstance(self.names, Names) else self.names)

    def indptr(self) -> Array:
        """Where each call's features start."""
        return np.arange(self.features + 1) if self.sizes is None else offsets(self.sizes)

    def table(self) -> Names:
        """`names` in bulk."""
        return self.names if isinstance(self.names, Names) else Names.of(self.names)

    def packed(self) -> tuple[Names, Array, Array]:
        """The name of each feature in bulk, `indptr` and the values."""
        names = self.table() if self.codes is None else self.table().picked(self.codes)
        return names, self.indptr(), self.values


def gather(calls: Iterable[Iterable[Any]], fail: Callable[[int, object], Exception]) -> Outputs:
    """Run the calls and check what they yield. `fail(call, problem)` makes the error.

    Make the calls in a generator, never in `map`, which a template's StopIteration would just end.
    """
    yielded: list[Any] = []
    ends = [0]
    try:
        for features in calls:
            yielded.extend(features)
            ends.append(len(yielded))
    except Exception as error:
        raise fail(len(ends) - 1, described(error)) from error
    sizes = list(map(int.__sub__, ends[1:], ends))
    kinds = set(map(type, yielded))
    if kinds <= {str}:
        return Outputs(yielded, sizes)
    if kinds == {tuple} and set(map(len, yielded)) == {2}:
        keys, given = [pair[0] for pair in yielded], [pair[1] for pair in yielded]
        if kinds := _plain_kinds(keys, given):
            if str in kinds:
                keys = [f"{k}:{v}" if type(v) is str else k for k, v in yielded]
                given = [] if kinds == {str} else [1 if type(v) is str else v for v in given]
            with suppress(OverflowError):  # the loop below names the example
                return finite(Outputs(keys, sizes, np.array(given, float)), fail)
    names: list[str] = []
    values: list[float] = []
    for call, (lo, hi) in enumerate(pairwise(ends)):
        before = len(names)
        try:
            for feature in yielded[lo:hi]:
                _add(feature, "", names, values)
        except Exception as error:  # a value may be an object of the user's
            raise fail(call, described(error)) from error
        sizes[call] = len(names) - before
    return finite(Outputs(names, sizes, np.array(values, float)), fail)


def described(error: BaseException) -> str:
    """An exception of a user's function, for a message. A generator wraps its StopIteration."""
    if isinstance(error, RuntimeError) and isinstance(error.__cause__, StopIteration):
        error = error.__cause__
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _plain_kinds(keys: list[Any], values: list[Any]) -> set[type]:
    """The types of the values, if all are text or plain numbers and every key is text."""
    kinds = set(map(type, values))
    plain = kinds <= {str, bool, int, float, np.float64} and set(map(type, keys)) <= {str}
    return kinds if plain else set()


def _add(feature: Any, prefix: str, names: list[str], values: list[float]) -> None:
    feature = _unpacked(feature)
    if isinstance(feature, str | bytes | Integral | np.bool_):
        feature = (feature, 1.0)
    if not isinstance(feature, tuple | list) or len(feature) != 2:
        raise TypeError(f"expected a name or (name, value), not {feature!r:.60}")
    key, value = (part.decode() if isinstance(part, bytes) else _unpacked(part) for part in feature)
    name = f"{prefix}{key}"
    if isinstance(value, str):
        name, value = f"{name}:{value}", 1.0
    if isinstance(value, Real | np.bool_):
        names.append(name)
        values.append(float(value))
    elif isinstance(value, Mapping | list | tuple | set | frozenset) and not _is_vector(value):
        for inner in as_features(value):
            _add(inner, f"{name}:", names, values)
    elif value is not None:
        vector = np.asarray(value, float).ravel()
        names += _components(name, len(vector))
        values += vector.tolist()


def _unpacked(value: Any) -> Any:
    """An array of anything but numbers stands for its items."""
    return (
        value.tolist()
        if isinstance(value, np.ndarray) and value.dtype.kind not in "biuf"
        else value
    )


def _is_vector(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, Real) for item in value)


@functools.lru_cache(64)
def _components(name: str, size: int) -> list[str]:
    return [f"{name}:{j}" if name else str(j) for j in range(size)]


def as_features(result: Any) -> Iterable[Any]:
    """What a template may return instead of yielding: nothing, one feature, a dict or a list."""
    if type(result) is list:
        return result
    if (result := _unpacked(result)) is None:
        return ()
    if isinstance(result, map | filter):
        return drained(result)
    if isinstance(result, Mapping):
        return result.items()
    if isinstance(result, set | frozenset):
        return sorted(result, key=str)  # a set's order changes from run to run
    if isinstance(result, np.ndarray):
        return (("", result),)
    pair = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Real)
    return (result,) if pair or isinstance(result, str | bytes | Real) else result


def drained(items: Iterator[Any]) -> list[Any]:
    """The items of a `map` or `filter`. StopIteration from its function is an error."""
    found = []
    try:
        while True:
            found.append(next(items))
    except StopIteration as stop:
        inner = stop.__traceback__ and stop.__traceback__.tb_next
        if inner and inner.tb_frame.f_code.co_name != "__next__":
            raise
    return found


def finite(outputs: Outputs, fail: Callable[[int, object], Exception]) -> Outputs:
    """The outputs, unless a value is NaN or infinite."""
    if not (good := np.isfinite(outputs.values)).all():
        entry = int(good.argmin())
        call = int(np.searchsorted(outputs.indptr(), entry, "right")) - 1
        (name,) = outputs.packed()[0].picked(np.array([entry])).strings()
        raise fail(call, not_finite(name, outputs.values[entry]))
    return outputs._replace(values=ONES) if (outputs.values == 1).all() else outputs


def not_finite(name: object, value: float) -> str:
    """The complaint about a value."""
    return f"the value of {name!r} is {'NaN' if np.isnan(value) else 'infinite'}"
