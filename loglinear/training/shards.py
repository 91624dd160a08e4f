"""Shards: the map-and-reduce interface over which the objective adds up."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable
from typing import Any, Protocol

from loglinear.engine.threads import run_groups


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


class ThreadShards:
    """Items in memory, worked on by threads."""

    def __init__(self, items: Iterable[Any], threads: int) -> None:
        self.items, self.threads = list(items), threads

    def _groups(self) -> list[list[Any]]:
        count, size = max(1, min(self.threads, len(self.items))), len(self.items)
        return [self.items[size * n // count : size * (n + 1) // count] for n in range(count)]

    def map(self, function: Callable[..., Iterable[Any]], *args: Any) -> "ThreadShards":
        def work(items: Iterable[Any]) -> list[Any]:
            return [made for item in items for made in function(item, *args)]

        return ThreadShards(itertools.chain(*run_groups(work, self._groups())), self.threads)

    def sum(self, function: Callable[..., tuple[Any, ...]], *args: Any) -> tuple[Any, ...]:
        results = run_groups(lambda items: function(items, *args), self._groups())
        return functools.reduce(add_fields, results)

    def share(self, value: Any) -> Any:
        return value

    def in_memory(self) -> list[Any] | None:
        return self.items
