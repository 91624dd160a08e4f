"""Pickle by public names. A class's own module may move in the next release; its name will not."""

import pkgutil
from collections.abc import Callable
from typing import Any


class Deferred:
    """Stands for `function(*args)`, and is unpickled as the result of that call."""

    def __init__(self, function: Callable[..., Any], *args: object) -> None:
        self.function, self.args = function, args

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[object, ...]]:
        return self.function, self.args

    def __call__(self, *args: object) -> object:
        return self.function(*self.args)(*args)


def public(path: str) -> Deferred:
    """What a path such as "loglinear:MaxEnt" names."""
    return Deferred(pkgutil.resolve_name, path)


def plain(value: object) -> object:
    """With a plain tuple for each of our named tuples, as a model file would have it."""
    if not isinstance(value, list | tuple):
        return value
    if type(value) is list or is_built_in(type(value)):
        return (list if type(value) is list else tuple)(map(plain, value))
    return value


def is_built_in(cls: type) -> bool:
    """Whether a class is loglinear's, and not the user's."""
    return cls.__module__.partition(".")[0] == "loglinear"
