"""Items that wait in a temporary file."""

import os
import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

T = TypeVar("T")


class Spool(Generic[T]):
    """Items in order, to be read any number of times. The file has no name, and goes with it."""

    def __init__(self, items: Iterable[T] = ()) -> None:
        self._file = tempfile.TemporaryFile(prefix="loglinear-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for item in items:
            self.add(item)

    def add(self, item: T) -> None:
        """Put an item after the others."""
        self._file.seek(0, os.SEEK_END)
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)

    def __iter__(self) -> Iterator[T]:
        at, end = 0, self._file.seek(0, os.SEEK_END)
        while at < end:
            self._file.seek(at)  # another reader may have moved it
            item, at = pickle.load(self._file), self._file.tell()
            yield item
