"""Shards: the map-and-reduce interface over which the objective adds up."""

import operator
from collections.abc import Callable, Iterable
from typing import Any, Protocol


class Shards(Protocol):
    """A collection of items, in memory, on disk or on a cluster."""

    def map(self, function: Callable[..., Iterable[Any]], *args: Any) -> "Shards":
        """New shards of all the items that `function(item, *args)` yields."""

    def sum(self, function: Callable[..., tuple[Any, ...]], *args: Any) -> tuple[Any, ...]:
        """`function(items, *args)` on groups of items, added field by field in a fixed order."""

    def share(self, value: Any) -> Any:
        """A stand-in for an argument that many calls will use, so that it travels once."""

    def in_memory(self) -> list[Any] | None:
        """The items, if they are all in this process's memory."""


def add_fields(a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
    """Add two results: numbers and arrays sum, lists join."""
    return tuple(map(operator.add, a, b))
