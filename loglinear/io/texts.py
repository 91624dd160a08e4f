"""Read texts from plain lines, from fastText files and from a folder for each class."""

import os
import re
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

from loglinear.columns import Header
from loglinear.escaping import quoted
from loglinear.io.batch import Batch
from loglinear.io.labels import Strays, all_visible, visible
from loglinear.io.names import TEXT_NAMES
from loglinear.io.schema import Schema
from loglinear.io.source import BLOCK, Source

_PREFIX = "__label__"
_LABEL = re.compile(r"__label__(?<!\S__label__)(\S*)\s*")
_SEVERAL = re.compile(r"__label__(?<!\S__label__)[^\n]*__label__(?<!\S__label__)")
_CLUTTER = ("Thumbs.db", "desktop.ini", "__MACOSX", "$RECYCLE.BIN", "@eaDir", "Icon\r")


def read_lines(source: Source, labelled: bool) -> Iterator[Batch]:
    """Each line as a text, blank or not."""
    if labelled:
        raise source.error(None, "lines of text have no labels; pass another --format")
    for _, block in source.blocks():
        texts = [text.strip() for text in block[:-1].split("\n")]
        yield Batch(texts, [None] * len(texts))


def holds_lines(source: Source, schema: Schema) -> bool:
    """Whether a file for a text model is a text on each line, and not the table it is taken for."""
    if source.format != "tsv" and not (source.assumed and source.format in ("csv", "jsonl")):
        return False
    lines = (text for block in source.preview().lines() for _, text in block)
    first = next(lines, "").strip(" ")
    if source.format == "jsonl" and first.lstrip().startswith(("{", "[")):
        return False
    # Prose has a space after its commas; a header that does is known by its names.
    if "\t" in first.strip() or (source.format == "csv" and re.search(r"[,;]\S", first)):
        return False
    cells = Header(cell.strip(' \t"') for cell in re.split("[,;]", first))
    if cells.find(*schema.text, *TEXT_NAMES, "label", schema.label or "label"):
        return False
    # Above other lines, a lone word could name a column that we do not know.
    had_header = schema.format in ("csv", "jsonl") or (schema.format == "tsv" and schema.text)
    return not (had_header and first.isascii() and " " not in first and next(lines, None))


def read_fasttext(source: Source, labelled: bool, known: Collection[str]) -> Iterator[Batch]:
    """The lines of a file, each with one `__label__name` among its words.

    Unless they are `labelled`, blank lines count too, so that each line gets an answer.
    """
    strays = Strays(source, known)

    def batches() -> Iterator[Batch]:
        for start, block in source.blocks():
            texts, labels = [], []
            for line, text in enumerate(block[:-1].split("\n"), start):
                # The usual line, with its only label first, needs no search.
                first, _, rest = text.partition(" ")
                label = first.removeprefix(_PREFIX)
                if label == first or not label or not label.isprintable() or _PREFIX in rest:
                    if labelled and not text.strip():
                        continue
                    label, rest = _label_and_text(source, line, text, labelled)
                    if labelled and (line == 1 or text[0] == "#"):
                        strays.doubt(line, label)
                texts.append(rest.strip())
                labels.append(label)
            if texts:
                yield _batch(texts, labels)

    return strays.watching(batches()) if labelled else batches()


def has_several_labels(source: Source) -> bool:
    """Whether a line of a fastText file has several labels. Of a pipe, only the head is read."""
    blocks = islice(source.preview().blocks(), 1 if source.is_live else None)
    return any(_SEVERAL.search(block) for _, block in blocks)


def read_fasttext_tags(source: Source, labelled: bool) -> Iterator[Batch]:
    """The lines of a file, each with any number of `__label__name` among its words."""
    for _, block in source.blocks():
        lines = [
            _LABEL.split(text) for text in block[:-1].split("\n") if text.strip() or not labelled
        ]
        if lines:
            tags = [list(filter(None, all_visible(parts[1::2]))) for parts in lines]
            yield Batch(["".join(parts[::2]).strip() for parts in lines], tags)


def read_folder(source: Source, labelled: bool) -> Iterator[Batch]:
    """Each file below a folder, in order of name, labelled by the subfolder that it is in."""
    texts, labels, size = [], [], 0
    for path, (label, *inside) in files_in(source, str(Path(source.path))):
        if labelled and not (inside and visible(label)):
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
        fix = "keep one for each example, or train with --multi-label"
        raise source.error(line, f"the line has several labels; {fix}")
    label = visible(parts[1]) if len(parts) == 3 else ""
    if labelled and not label:
        fix = "add one, remove the line if it is a title or a comment, or pass another --format"
        raise source.error(line, f"the line has no __label__name; {fix}")
    return label, "".join(parts[::2])


def _batch(texts: list[str], labels: list[str]) -> Batch:
    return Batch(texts, [label or None for label in all_visible(labels)])


def files_in(source: Source, folder: str, *parents: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each file's path, and the names that lead to it from the source."""
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise source.error(None, f"{folder} cannot be read: {error.strerror}") from None
    for name in names:
        if not name.startswith(".") and name not in _CLUTTER:
            path = os.path.join(folder, name)
            if os.path.isdir(path):
                yield from files_in(source, path, *parents, name)
            else:
                yield path, (*parents, name)
