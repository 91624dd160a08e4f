"""What the sequence formats share: a token on each line, and a blank line after each sequence."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from loglinear.io.batch import Batch, Original
from loglinear.io.source import Source

Paragraph = tuple[int, list[str]]  # the number of its first line, and its lines


class Example(NamedTuple):
    """A parsed paragraph. One with no tokens is left out."""

    x: Sequence[object]
    y: list[str] | None
    original: Original
    weight: float = 1.0


def parsed(source: Source, parse: Callable[[int, list[str]], Example]) -> Iterator[Batch]:
    """A batch of sequences for each block."""
    for block in paragraphs(source):
        with _no_cycle_search():
            examples = [example for paragraph in block if (example := parse(*paragraph)).x]
        if examples:
            x, y, originals, weights = map(list, zip(*examples, strict=True))
            yield Batch(x, y, originals, weights)


def paragraphs(source: Source) -> Iterator[list[Paragraph]]:
    """For each block, the runs of lines that end in it."""
    start, lines = 0, list[str]()
    for first, block in source.blocks():
        done = []
        for line, text in enumerate(block[:-1].split("\n"), first):
            text = text.rstrip(" \t")
            if text and not text.startswith("-DOCSTART-") and not text.isspace():
                if not lines:
                    start = line
                lines.append(text)
            elif lines:
                done.append((start, lines))
                lines = []
        yield done
    if lines:
        yield [(start, lines)]


@contextmanager
def _no_cycle_search() -> Iterator[None]:
    """A list for each token sets off searches of the whole heap that take longer than parsing."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
