"""Read-only arrays, lists and dicts, so that an edit of a fitted attribute is refused."""

from typing import Any, NoReturn, TypeVar

import numpy as np

from loglinear.engine.arrays import Array

K = TypeVar("K")
V = TypeVar("V")


def read_only(array: Array) -> Array:
    """Lock an array, and give a view of it, which cannot be unlocked."""
    for part in (array, array.base):
        if isinstance(part, np.ndarray):
            part.flags.writeable = False
    return array.view()


def _refuse(self: object, *args: object, **options: object) -> NoReturn:
    raise TypeError("a fitted model never changes: edit a copy, made with .copy()")


class FrozenList(list[V]):
    """Its copies and pickles are plain lists."""

    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class FrozenDict(dict[K, V]):
    """Its copies and pickles are plain dicts."""

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
