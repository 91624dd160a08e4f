"""Read labelled texts from fastText files and from a folder for each class."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from loglinear.io.batch import Batch
from loglinear.io.cells import categories
from loglinear.io.errors import quoted
from loglinear.io.source import BLOCK, Source

_PREFIX = "__label__"
_LABEL = re.compile(r"__label__(?<!\S__label__)(\S*)\s*")
_CLUTTER = ("Thumbs.db", "desktop.ini", "__MACOSX")


def read_fasttext(source: Source, labelled: bool) -> Iterator[Batch]:
    """The lines of a file, each with one `__label__name` among its words."""
    for block in source.lines():
        texts, labels = [], []
        for line, text in block:
            # The usual line, with its only label first, needs no search.
            first, _, rest = text.partition(" ")
            label = first.removeprefix(_PREFIX)
            if label == first or not label or not label.isprintable() or _PREFIX in rest:
                label, rest = _label_and_text(source, line, text, labelled)
            texts.append(rest.strip())
            labels.append(label)
        yield _batch(texts, labels)


def read_folder(source: Source, labelled: bool) -> Iterator[Batch]:
    """Each file below a folder, in order of name, labelled by the subfolder that it is in."""
    texts, labels, size = [], [], 0
    for path, (label, *inside) in _files(source, str(Path(source.path))):
        if labelled and not inside:
            raise source.error(None, f"{quoted(label)} is in no class's folder; move it")
        texts.append(source.document(path).strip())
        labels.append(label if inside else "")
        size += len(texts[-1]) + 1
        if size >= BLOCK:
            yield _batch(texts, labels)
            texts, labels, size = [], [], 0
    if texts:
        yield _batch(texts, labels)


def _label_and_text(source: Source, line: int, text: str, labelled: bool) -> tuple[str, str]:
    parts = _LABEL.split(text)
    if len(parts) > 3 and labelled:
        raise source.error(line, "the line has several labels; keep one for each example")
    label = parts[1] if len(parts) == 3 else ""
    if labelled and not label:
        raise source.error(line, "the line has no __label__name; add one, or pass another --format")
    return label, "".join(parts[::2])


def _batch(texts: list[str], labels: list[str]) -> Batch:
    return Batch(texts, [label or None for label in categories(labels)])


def _files(source: Source, folder: str, *parents: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each file's path, and the names that lead to it from the source."""
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise source.error(None, f"{folder} cannot be read: {error.strerror}") from None
    for name in names:
        if not name.startswith(".") and name not in _CLUTTER:
            path = os.path.join(folder, name)
            if os.path.isdir(path):
                yield from _files(source, path, *parents, name)
            else:
                yield path, (*parents, name)
