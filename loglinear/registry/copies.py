"""Deep copies of what a template holds, so that no later edit of it reaches a fitted model."""

import copy
from typing import Any

import numpy as np

_SCALARS = {str, bytes, int, float, bool, type(None)}


def copied(value: Any, memo: dict[int, Any]) -> Any:
    """`copy.deepcopy`, but quick on word lists, and sharing what cannot be edited or copied."""
    kind = type(value)
    if kind in _SCALARS or kind is object or _is_frozen(value):
        return value
    if id(value) in memo:
        return memo[id(value)]
    if kind in (set, frozenset) or (kind in (list, tuple) and set(map(type, value)) <= _SCALARS):
        memo[id(value)] = kind(value)
    elif kind is np.ndarray and value.dtype != object:
        memo[id(value)] = value.copy()
    elif kind is dict:  # keys stay, as a set's members do: some are equal only to themselves
        memo[id(value)] = twin = {}
        twin.update({key: copied(item, memo) for key, item in value.items()})
    elif kind is list:
        memo[id(value)] = items = []
        items += [copied(item, memo) for item in value]
    else:
        return _attempt(value, memo)
    memo.setdefault(id(memo), []).append(value)  # as `deepcopy` does, lest its id be used again
    return memo[id(value)]


def _attempt(value: object, memo: dict[int, Any]) -> object:
    whole = len(memo)
    try:
        return copy.deepcopy(value, memo)
    except Exception:  # a lock, a connection or a native tagger may raise anything
        while len(memo) > whole:
            memo.popitem()
        return value


def _is_frozen(value: object) -> bool:
    """Whether it is an array that no view can write to, such as a table mapped from a file."""
    if not isinstance(value, np.ndarray) or value.flags.writeable or value.dtype == object:
        return False
    return not isinstance(value.base, np.ndarray) or _is_frozen(value.base)
