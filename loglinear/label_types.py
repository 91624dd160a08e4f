"""Labels of another type, such as "1" for 1, equal none of a model's: every answer is wrong."""

from collections.abc import Collection
from numbers import Number

import numpy as np

_KINDS = {"text": str, "bytes": bytes, "numbers": Number | np.bool_, "tuples": tuple}


def check_same_type(given: Collection[object], known: Collection[object], whose: str) -> None:
    """Refuse labels of a kind that the `known` ones lack. Other objects may equal anything."""
    theirs = _kinds(known)
    if theirs and None not in theirs and (strange := _kinds(given) - theirs - {None}):
        kind = min(map(str, strange))
        one = next(label for label in given if _kind(type(label)) == kind)
        raise ValueError(
            f"y holds {kind}, such as {_plain(one)!r:.60}, but {whose} are "
            f"{' and '.join(sorted(map(str, theirs)))}, such as {_plain(next(iter(known)))!r:.60}: "
            "convert one to the other's type"
        )


def _kinds(labels: Collection[object]) -> set[str | None]:
    if isinstance(labels, np.ndarray) and labels.dtype != object:
        labels = labels[:1]
    return set(map(_kind, set(map(type, labels))))


def _kind(cls: type) -> str | None:
    return next((name for name, base in _KINDS.items() if issubclass(cls, base)), None)


def _plain(label: object) -> object:
    return label.item() if isinstance(label, np.generic) else label
