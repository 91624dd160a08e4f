"""Read CoNLL columns: a token on each line, with columns split by tabs or spaces."""

import re
from collections.abc import Collection, Iterator
from itertools import chain

from loglinear.io.batch import Batch, Original
from loglinear.io.labels import Strays, all_visible
from loglinear.io.paragraphs import Example, paragraphs, parsed
from loglinear.io.schema import Schema
from loglinear.io.source import Source

_METADATA = re.compile(r"#\s*(\w[\w.:-]* = |newdoc\b|newpar\b)")
_REMARK = re.compile(r"#+(\s|$)")
_NO_TITLE = "remove any title above the tokens"


def conll_width(source: Source) -> tuple[int, int]:
    """The line of the first token, and how many columns it has."""
    if (model := _first_token(source)) is None:
        raise source.error(None, "the file is empty")
    return model[0], len(_split(model[1]))


def conll_schema(source: Source, label: str | None) -> Schema:
    """Every column is a feature but the label, which is the last unless a number says which."""
    line, width = conll_width(source)
    if width < 2:
        cause = "there is one column; training needs a word and its label"
        raise source.error(line, f"{cause}. Add the labels, or {_NO_TITLE}")
    if label and label not in map(str, range(2, width + 1)):
        raise source.error(line, f"--label is a column's number, from 2 to {width}")
    kind = "tokens" if width == 2 else "columns"
    return Schema(kind, label=label or str(width), width=width - 1, format=source.format)


def read_conll(
    source: Source, schema: Schema, labelled: bool, labels: Collection[str]
) -> Iterator[Batch]:
    """The sentences of a file, without the comments above them."""
    model_line, model = _first_token(source.preview()) or (0, "")
    width, strays = len(_split(model)), Strays(source, labels)

    def sentence(first: int, lines: list[str]) -> Example:
        start = 0
        while start < len(lines) and _is_comment(lines[start], model):
            start += 1
        original = Original(lines, range(start, len(lines)), "\t" if "\t" in lines[-1] else " ")
        rows, first = list(map(_split, lines[start:])), first + start
        if not rows:
            return Example([], None, original)
        for line, row in enumerate(rows, first):
            if len(row) != width:
                raise source.error(
                    line,
                    f"the line has {len(row)} column(s), but line {model_line} has {width}; "
                    "give every token the same columns, use tabs if a word holds a space, "
                    f"and {_NO_TITLE}",
                )
        at = _conll_label(source, first, schema, width, labelled)
        tags = None if at is None else all_visible([row.pop(at) for row in rows])
        if tags and labelled:
            if not all(tags):
                raise source.error(first + tags.index(""), "the label is blank")
            for i, row in enumerate(rows):
                if not (row[0][0] == "#" or first + i == model_line or len(rows) == 1):
                    break
                if tags[i] != "#":
                    strays.doubt(first + i, tags[i])
        return Example(
            [row[0] for row in rows] if schema.kind == "tokens" else rows, tags, original
        )

    batches = parsed(source, sentence)
    return strays.watching(batches) if labelled else batches


def _first_token(source: Source) -> tuple[int, str] | None:
    """The first line that cannot be a comment, or else the first that may be a token."""
    doubtful = None
    for first, lines in chain.from_iterable(paragraphs(source)):
        for line, text in enumerate(lines, first):
            if not (_REMARK.match(text) or _METADATA.match(text)):
                return line, text
            if doubtful is None and not _METADATA.match(text):
                doubtful = line, text
    return doubtful


def _is_comment(line: str, token: str) -> bool:
    """`#` can be a word, so its line is a comment only if it is shaped unlike a token's."""
    if line[0] != "#":
        return False
    if _METADATA.match(line):
        return True
    unlike = len(_split(line)) != len(_split(token)) or ("\t" in token and "\t" not in line)
    return unlike and _REMARK.match(line) is not None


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
