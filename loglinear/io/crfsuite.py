"""Read CRFsuite's data: on each line a label, then tab-separated name[:value]."""

import math
import re
from collections.abc import Collection, Iterator
from operator import itemgetter

from loglinear.escaping import quoted
from loglinear.io.batch import Batch, Original
from loglinear.io.cells import number
from loglinear.io.labels import Strays, all_visible
from loglinear.io.paragraphs import Example, parsed
from loglinear.io.source import Source

_ITEM = re.compile(r"((?:\\[:\\]|[^:])*)(:?)(.*)")
_ESCAPE = re.compile(r"\\([:\\])")
_COMMENT = re.compile(r"#+ [^\t]*")  # with a tab, # is a label


def read_crfsuite(source: Source, labelled: bool, labels: Collection[str]) -> Iterator[Batch]:
    """The sequences of a file, each with the weight that `@weight:N` declares."""
    known, attributes, strays = set(labels), _Attributes(), Strays(source, labels)

    def item(line: int, cells: list[str]) -> list[tuple[str, float]]:
        try:
            return list(filter(None, map(attributes.__getitem__, cells)))
        except ValueError as error:
            raise source.error(line, str(error)) from None

    def sequence(first: int, lines: list[str]) -> Example:
        rows, weight = _rows(source, first, lines)
        tags = all_visible([_label(row[0], known) for row in rows.values()])
        for (i, row), tag in zip(rows.items(), tags, strict=True) if labelled else ():
            if not tag:
                raise source.error(first + i, "the label before the first tab is missing")
            if tag[0] == "@" and tag != "@" and tag not in known:
                cause = f"{quoted(row[0])} starts with @, but the only declaration is @weight:N"
                raise source.error(first + i, cause)
            if len(row) == 1 or first + i == 1 or (tag[0] == "#" and tag != "#"):
                strays.doubt(first + i, tag)
        has_gold = labelled or not known or not known.isdisjoint(tags)
        x = [item(first + i, row[has_gold:]) for i, row in rows.items()]
        y = tags if has_gold and all(tags) else None
        return Example(x, y, Original(lines, list(rows), "\t"), weight)

    batches = parsed(source, sequence)
    return strays.watching(batches) if labelled else batches


def _rows(source: Source, first: int, lines: list[str]) -> tuple[dict[int, list[str]], float]:
    """The cells of each line that is a token, and the sequence's weight."""
    rows, weight = {}, 1.0
    for i, text in enumerate(lines):
        if text[0] == "#" and _COMMENT.fullmatch(text):
            continue
        row = text.split("\t")
        if text[0] == "@" and row[0].partition(":")[0] == "@weight":  # a token may follow it
            weight = number(row.pop(0).partition(":")[2])
            if not weight >= 0:
                raise source.error(first + i, "a weight is a number from 0, as in @weight:2.5")
        if row:
            rows[i] = row
    return rows, weight


def _name_and_value(cell: str) -> tuple[str, float]:
    """A value that is left out is 1, and one that is no number is NaN."""
    if "\\" in cell and (match := _ITEM.match(cell)):
        name, written = _ESCAPE.sub(itemgetter(1), match[1]), match[3]
    else:
        name, _, written = cell.partition(":")
    return name, number(written) if written.strip(" ") else 1.0


def _label(cell: str, known: Collection[str]) -> str:
    """CRFsuite reads a label as it does an attribute, and drops the value.

    Where that would leave nothing, or merge labels such as nmod:poss and nmod, the colon stays.
    """
    if cell in known or not (":" in cell or "\\" in cell):
        return cell
    name, value = _name_and_value(cell)
    if name and not math.isnan(value):
        return name
    return _ESCAPE.sub(itemgetter(1), cell)


class _Attributes(dict[str, tuple[str, float] | None]):
    """Each cell's name and value, or None if it is blank. Most cells recur, so they are kept."""

    def __missing__(self, cell: str) -> tuple[str, float] | None:
        name, value = _name_and_value(cell)
        if math.isnan(value):
            cause = f"the value after the colon in {quoted(cell)} is not a finite number"
            raise ValueError(f"{cause}; write a colon in a name as \\:")
        if len(self) >= 2**15:
            self.clear()
        self[cell] = attribute = (name, value) if cell.strip(" ") else None
        return attribute
