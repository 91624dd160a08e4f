"""Read labelled texts from fastText files and from a folder for each class."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from loglinear.io.batch import Batch
from loglinear.io.cells import categories
from loglinear.io.errors import quoted
from loglinear.io.source import BLOCK, Source

_LABEL = re.compile(r"__label__(?<!\S__label__)(\S*)\s*")
_CLUTTER = ("Thumbs.db", "desktop.ini", "__MACOSX")


def read_fasttext(source: Source, labelled: bool) -> Iterator[Batch]:
    """The lines of a file, each with one `__label__name` among its words."""
    for block in source.lines():
        texts, labels = [], []
        for line, text in block:
            parts = _LABEL.split(text)
            if len(parts) > 3 and labelled:
                raise source.error(line, "the line has several labels; keep one for each example")
            label = parts[1] if len(parts) == 3 else None
            if labelled and not label:
                cause = "the line has no __label__name; add one, or pass another --format"
                raise source.error(line, cause)
            texts.append("".join(parts[::2]).strip())
            labels.append(label or "")
        yield _batch(texts, labels)


def read_folder(source: Source, labelled: bool) -> Iterator[Batch]:
    """Each file below a folder, in order of name, labelled by the subfolder that it is in."""
    texts, labels, size = [], [], 0
    for path in _files(source, Path(source.path)):
        label, *inside = path.relative_to(source.path).parts
        if labelled and not inside:
            raise source.error(None, f"{quoted(label)} is in no class's folder; move it")
        document = Source(path, "fasttext", source.encoding)  # any format: only its text is read
        texts.append("".join(text for _, text in document.blocks()).strip())
        labels.append(label if inside else "")
        size += len(texts[-1]) + 1
        if size >= BLOCK:
            yield _batch(texts, labels)
            texts, labels, size = [], [], 0
    if texts:
        yield _batch(texts, labels)


def _batch(texts: list[str], labels: list[str]) -> Batch:
    return Batch(texts, [label or None for label in categories(labels)])


def _files(source: Source, folder: Path) -> Iterator[Path]:
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise source.error(None, f"{folder} cannot be read: {error.strerror}") from None
    for name in names:
        if not name.startswith(".") and name not in _CLUTTER:
            path = folder / name
            yield from _files(source, path) if path.is_dir() else [path]
