"""Read sequences from CoNLL columns, CoNLL-U and CRFsuite's text format."""

import gc
import math
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from operator import itemgetter
from typing import Any

from loglinear.io.batch import Batch, Original
from loglinear.io.cells import number
from loglinear.io.errors import quoted
from loglinear.io.schema import Schema
from loglinear.io.source import Source

_CONLLU = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_NOT_A_WORD = re.compile(r"\d+[-.]\d+")  # a multiword token or an empty node
_ATTRIBUTE = re.compile(r"((?:\\[:\\]|[^:])*)(:?)(.*)")
_ESCAPE = re.compile(r"\\([:\\])")

Paragraph = tuple[int, list[str]]  # the number of its first line, and its lines
Example = tuple[list[Any], list[str] | None, Original]


def conll_width(source: Source) -> tuple[int, int]:
    """The line of the first token, and how many columns it has."""
    paragraph = next((p for block in _paragraphs(source) for p in block), None)
    if paragraph is None:
        raise source.error(None, "the file is empty")
    line, (first, *_) = paragraph
    return line, len(_split(first))


def conll_schema(source: Source, label: str | None) -> Schema:
    """Every column is a feature but the label, which is the last unless a number says which."""
    line, width = conll_width(source)
    if width < 2:
        raise source.error(line, "there is one column; training needs a word and its label")
    if label and label not in map(str, range(2, width + 1)):
        raise source.error(line, f"--label is a column's number, from 2 to {width}")
    kind = "tokens" if width == 2 else "columns"
    return Schema(kind, label=label or str(width), width=width - 1, format=source.format)


def conllu_schema(source: Source, label: str | None) -> Schema:
    """The word form is the only feature, since the other columns would give the label away."""
    name = _CONLLU[_conllu_column(source, label)]
    return Schema("tokens", label=name, width=1, format=source.format)


def read_conll(source: Source, schema: Schema, labelled: bool) -> Iterator[Batch]:
    """The sentences of a file with a token on each line, and columns split by tabs or spaces."""
    width = width_line = 0

    def sentence(first: int, lines: list[str]) -> Example:
        nonlocal width, width_line
        rows = list(map(_split, lines))
        if not width:
            width, width_line = len(rows[0]), first
        for line, row in enumerate(rows, first):
            if len(row) != width:
                raise source.error(
                    line,
                    f"the line has {len(row)} column(s), but line {width_line} has {width}; give "
                    "every token the same columns, and use tabs if a word holds a space",
                )
        at = _conll_label(source, first, schema, width, labelled)
        tags = None if at is None else [row.pop(at) for row in rows]
        x = [row[0] for row in rows] if schema.kind == "tokens" else rows
        return x, tags, Original(lines, range(len(lines)), "\t" if "\t" in lines[0] else " ")

    return _batches(source, sentence)


def read_conllu(source: Source, schema: Schema, labelled: bool) -> Iterator[Batch]:
    """The sentences of a CoNLL-U file, without multiword tokens and empty nodes."""
    if schema.kind == "columns" and schema.width != 1:
        raise source.error(None, f"the model takes {schema.width} columns; use --format conll")
    # A model trained on CoNLL columns knows its label by a number that means nothing here.
    at = _conllu_column(source, None if (schema.label or "").isdigit() else schema.label)
    blanks = ("", "_") if _CONLLU[at] in ("upos", "xpos", "head", "deprel") else ("",)

    def sentence(first: int, lines: list[str]) -> Example:
        words, tags, tokens = list[str](), [], []
        for i, text in enumerate(lines):
            if text.startswith("#"):
                continue
            row = text.split("\t")
            if len(row) != len(_CONLLU):
                cause = f"the line has {len(row)} tab-separated column(s), but CoNLL-U has 10"
                raise source.error(first + i, f"{cause}; for other columns use --format conll")
            if _NOT_A_WORD.fullmatch(row[0]):
                continue
            if row[0] != str(len(words) + 1):
                cause = f"the word's ID is {quoted(row[0])}, not {len(words) + 1}"
                raise source.error(first + i, f"{cause}; put a blank line between sentences only")
            tag = row[at].strip()
            if labelled and tag in blanks:
                cause = f"the word has no {_CONLLU[at].upper()}; add it, or pick another --label"
                raise source.error(first + i, cause)
            words.append(row[1].strip(" "))
            tags.append(tag)
            tokens.append(i)
        x = words if schema.kind == "tokens" else [[word] for word in words]
        return x, tags if set(tags).isdisjoint(blanks) else None, Original(lines, tokens, "\t")

    return _batches(source, sentence)


def read_crfsuite(source: Source, labelled: bool, labels: Collection[str]) -> Iterator[Batch]:
    """The sequences of a file whose lines are a label, then tab-separated name[:value]."""
    known, parsed = set(labels), _Attributes()

    def attributes(line: int, cells: list[str]) -> list[tuple[str, float]]:
        try:
            return list(filter(None, map(parsed.__getitem__, cells)))
        except ValueError as error:
            raise source.error(line, str(error)) from None

    def sequence(first: int, lines: list[str]) -> Example:
        rows = [text.split("\t") for text in lines]
        tags = [row[0].strip() for row in rows]
        if labelled and not all(tags):
            raise source.error(first + tags.index(""), "the label before the first tab is missing")
        has_gold = labelled or not known or not known.isdisjoint(tags)
        x = [attributes(line, row[has_gold:]) for line, row in enumerate(rows, first)]
        return x, tags if has_gold and all(tags) else None, Original(lines, range(len(x)), "\t")

    return _batches(source, sequence)


def _batches(source: Source, parse: Callable[[int, list[str]], Example]) -> Iterator[Batch]:
    for block in _paragraphs(source):
        with _no_cycle_search():
            parsed = [example for paragraph in block if (example := parse(*paragraph))[0]]
        if parsed:
            x, y, originals = map(list, zip(*parsed, strict=True))
            yield Batch(x, y, originals)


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


def _paragraphs(source: Source) -> Iterator[list[Paragraph]]:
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


def _split(line: str) -> list[str]:
    """Tabs divide the columns if there are any. Other white space can be part of a word."""
    if "\t" in line:
        return [cell for part in line.split("\t") if (cell := part.strip(" "))]
    cells = line.split(" ")
    return cells if all(cells) else [cell for cell in cells if cell]


def _conll_label(
    source: Source, line: int, schema: Schema, width: int, labelled: bool
) -> int | None:
    """The index of the gold column in a file of this width, if it has one."""
    features = schema.width or max(width - 1, 1)
    if width == features and not labelled:
        return None
    if width != features + 1:
        raise source.error(
            line,
            f"the line has {width} column(s), but the model takes {features}"
            + (" and a label" if labelled else ", with or without a label"),
        )
    if schema.label and schema.label in map(str, range(2, width + 1)):
        return int(schema.label) - 1
    return features


def _conllu_column(source: Source, label: str | None) -> int:
    name = (label or "upos").lower()
    for i in range(2, len(_CONLLU)):
        if name in (_CONLLU[i], str(i + 1)):
            return i
    raise source.error(None, f"--label for CoNLL-U is one of {', '.join(_CONLLU[2:])}")


class _Attributes(dict[str, tuple[str, float] | None]):
    """Each cell's name and value, or None if it is blank. Most cells recur, so they are kept."""

    def __missing__(self, cell: str) -> tuple[str, float] | None:
        if "\\" in cell and (match := _ATTRIBUTE.match(cell)):
            name, colon, written = _ESCAPE.sub(itemgetter(1), match[1]), match[2], match[3]
        else:
            name, colon, written = cell.partition(":")
        value = number(written) if colon else 1.0
        if math.isnan(value):
            cause = f"the value after the colon in {quoted(cell)} is not a finite number"
            raise ValueError(f"{cause}; write a colon in a name as \\:")
        if len(self) >= 2**15:
            self.clear()
        self[cell] = attribute = (name, value) if cell.strip(" ") else None
        return attribute
