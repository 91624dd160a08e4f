"""The parameters of an estimator's templates and structure, as in `features__0__ngrams`."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from loglinear.registry import Registered

_Tree = dict[str, Any]


def with_params(name: str, value: Any, changes: Mapping[str, object]) -> object:
    """A new value with some parameters changed, given by their paths below `name`."""
    parts, below = _parts(value), dict[str, _Tree]()
    for path, new in changes.items():
        step, rest = _first_step(name, value, path)
        if rest:
            below.setdefault(step, {})[rest] = new
        else:
            parts[step] = new
    for step, some in below.items():
        parts[step] = with_params(f"{name}__{step}", parts[step], some)
    return type(value)(**parts) if isinstance(value, Registered) else type(value)(parts.values())


def _parts(value: object) -> _Tree:
    if isinstance(value, Registered):
        with suppress(TypeError):  # it does not keep its arguments, so it cannot be made again
            return value.params()
    elif isinstance(value, list | tuple) and any(isinstance(part, Registered) for part in value):
        return {str(number): part for number, part in enumerate(value)}
    return {}


def _first_step(name: str, value: object, path: str) -> tuple[str, str]:
    """A place in a list may be given by its template's name, or left out if only one fits."""
    parts, (step, _, rest) = _parts(value), path.partition("__")
    if step in parts:
        return step, rest
    named = [
        k for k, part in parts.items() if str(getattr(part, "name", "")).lower() == step.lower()
    ]
    if len(named) == 1:
        return named[0], rest
    holders = [key for key, part in parts.items() if _holds(part, step)]
    if len(holders) == 1 and not named:
        return holders[0], path
    known = ", ".join(_paths(name, value)) or f"none, as it is {value!r:.60}"
    problem = "is ambiguous" if named or holders else "is not a parameter"
    raise ValueError(f"{name}__{path} {problem}; {name} has {known:.400}")


def _paths(name: str, value: object) -> Iterator[str]:
    for step, part in _parts(value).items():
        yield f"{name}__{step}"
        yield from _paths(f"{name}__{step}", part)


def _holds(value: object, step: str) -> bool:
    return any(
        step == key or step.lower() == str(getattr(part, "name", "")).lower() or _holds(part, step)
        for key, part in _parts(value).items()
    )
