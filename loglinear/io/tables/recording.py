"""Keep the chunks that a survey read on disk, so that training need not parse the file again."""

from collections.abc import Iterable, Iterator

from loglinear.io.spool import Spool
from loglinear.io.tables.chunks import Chunk, Wanted


class Recording:
    """The chunks of the last whole read of a file."""

    def __init__(self) -> None:
        self._chunks: Iterable[Chunk] = ()
        self._names: set[str] = set()
        self._numbers: set[str] = set()  # the columns whose spelling is lost in some chunk

    def record(self, chunks: Iterable[Chunk], wanted: Wanted) -> Iterator[Chunk]:
        """The same chunks."""
        spool, self._names, self._numbers = Spool[Chunk](), set(), set()
        for chunk in chunks:
            spool.add(chunk)
            self._numbers.update(filter(chunk.frame.holds_numbers, chunk.frame.series))
            yield chunk
        self._chunks, self._names = spool, set(wanted)

    def replay(self, wanted: Wanted) -> Iterator[Chunk] | None:
        """The chunks again, if they hold what is wanted."""
        spelt = {name for name, kind in wanted.items() if kind != "numbers"}
        holds = self._names.issuperset(wanted) and self._numbers.isdisjoint(spelt)
        return iter(self._chunks) if holds else None
