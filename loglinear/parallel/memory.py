"""Shards in this process's memory, summed by threads."""

import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any

from loglinear.engine.arrays import evenly
from loglinear.engine.threads import run_groups
from loglinear.parallel.shards import add_fields


class ThreadShards:
    """Items in memory, worked on by threads."""

    def __init__(self, items: Iterable[Any], threads: int) -> None:
        self.items, self.threads = list(items), threads

    def _groups(self) -> list[list[Any]]:
        return evenly(self.items, max(1, min(self.threads, len(self.items))))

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
