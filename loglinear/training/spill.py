"""Shards that keep what fits a memory budget and map the rest from a temporary file."""

import mmap
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from loglinear.engine.arrays import round_up
from loglinear.training.shards import ThreadShards


class _Spilled(NamedTuple):
    """An item's skeleton, and where its arrays lie in the file."""

    skeleton: bytes
    offset: int
    length: int
    spans: list[tuple[int, int]]


class _Store:
    """Takes items in, and spills those past the budget. The file has no name, so even a kill removes it."""

    def __init__(self, budget: int) -> None:
        self.room, self.lock = budget, threading.Lock()
        self.file: Any = None

    def put(self, item: Any) -> Any:
        buffers: list[pickle.PickleBuffer] = []
        skeleton = pickle.dumps(item, 5, buffer_callback=buffers.append)
        arrays = [buffer.raw() for buffer in buffers]
        with self.lock:
            self.room -= sum(map(len, arrays))
            if self.room >= 0:
                return item
            if self.file is None:
                self.file = tempfile.TemporaryFile(prefix="loglinear-")  # noqa: SIM115
                weakref.finalize(self, self.file.close)
            offset, spans = round_up(self.file.tell(), mmap.ALLOCATIONGRANULARITY), []
            self.file.seek(offset)
            for array in arrays:
                spans.append((self.file.tell() - offset, len(array)))
                self.file.write(array)
                self.file.write(bytes(64 - len(array) % 64))
            self.file.flush()
            return _Spilled(skeleton, offset, self.file.tell() - offset, spans)

    def get(self, item: Any) -> Any:
        if not isinstance(item, _Spilled):
            return item
        # Mapped only while the item is in use, so that its pages do not count against us after.
        view = memoryview(mmap.mmap(self.file.fileno(), item.length, offset=item.offset))
        return pickle.loads(
            item.skeleton, buffers=[view[at : at + size] for at, size in item.spans]
        )


class SpillingShards:
    """Threads over items of which at most `budget` bytes stay in memory."""

    def __init__(self, items: Iterable[Any], threads: int, budget: int) -> None:
        self.threads, self.budget, self.store = threads, budget, _Store(budget)
        self.held = ThreadShards(map(self.store.put, items), threads)

    def map(self, function: Callable[..., Iterable[Any]], *args: Any) -> "SpillingShards":
        result = SpillingShards((), self.threads, self.budget)
        put, get = result.store.put, self.store.get
        result.held = self.held.map(lambda item: map(put, function(get(item), *args)))
        return result

    def sum(self, function: Callable[..., tuple[Any, ...]], *args: Any) -> tuple[Any, ...]:
        return self.held.sum(lambda items: function(map(self.store.get, items), *args))

    def share(self, value: Any) -> Any:
        return value

    def in_memory(self) -> list[Any] | None:
        return self.held.items if self.store.file is None else None
