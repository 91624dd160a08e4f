"""Keep rows that are not examples from becoming classes: totals, comments, headers and blanks."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from loglinear.columns import folded
from loglinear.escaping import quoted
from loglinear.features.frames import Cells, Series
from loglinear.features.tabular import columns, values
from loglinear.features.tabular.values import is_remark
from loglinear.io.labels import label_key, visible
from loglinear.io.schema import Schema
from loglinear.io.source import Source
from loglinear.io.tables.chunks import Chunk, refuse_nested
from loglinear.warning import warn

_FEW, _USUAL = 3, 5  # labels met once stand out if they are so few, and the rest are met so often
_MOST_CHECKED = 50  # labels met once in a chunk; among more, one more is nothing odd


def spelt(series: Series) -> Cells:
    """A column of labels as text, which is empty where there is none."""
    return columns.categories(
        series, lambda y: visible(y) if isinstance(y, str) else values.category(y) or ""
    )


class Screen:
    """Passes the labelled rows of a file. The `known` labels, a model's, are never in doubt."""

    def __init__(self, source: Source, schema: Schema, label: str, known: Collection[str]) -> None:
        self.source, self.label, self._is_new = source, label, not known
        self._sure = {*known, *schema.kept_labels}
        self._blank = {"", *map(label_key, schema.missing)}
        self._spellings: dict[str, str] = {}
        self._counts, self._lines = Counter[str](), dict[str, int]()
        self._unlabelled, self._strays = list[int](), list[int]()
        self._left_out = 0

    def passed(self, chunk: Chunk) -> tuple[Chunk, list[str]]:
        """The rows that are examples, and their labels."""
        refuse_nested(self.source, chunk, self.label)
        cells = spelt(chunk.frame.series[self.label])
        names = [self._spellings.setdefault(label_key(y), y) for y in cells.values]
        counts = np.bincount(cells.codes, minlength=len(names)).tolist()
        firsts = np.zeros(len(names), np.intp)
        firsts[cells.codes[::-1]] = np.arange(len(cells))[::-1]
        kept = np.array([label_key(name) not in self._blank for name in names])
        if not kept.all():
            self._unlabelled.append(int(chunk.lines[firsts[~kept].min()]))
            self._left_out += int(np.sum(counts, where=~kept))
        codes = np.flatnonzero(kept).tolist()
        for code in codes:
            self._check(names[code], chunk, firsts[code])
            self._counts[names[code]] += counts[code]
            self._lines.setdefault(names[code], int(chunk.lines[firsts[code]]))
        lone = [c for c in codes if self._counts[names[c]] == 1 and names[c] not in self._sure]
        for code in lone if len(lone) <= _MOST_CHECKED and len(lone) < len(codes) else ():
            if self._is_stray(names[code], chunk.frame[firsts[code]]):
                self._strays.append(self._lines[names[code]])
                kept[code] = False
                del self._counts[names[code]]
        rows = slice(None) if kept.all() else np.flatnonzero(kept[cells.codes])
        return chunk.take(rows), np.array(names, object)[cells.codes[rows]].tolist()

    def _check(self, label: str, chunk: Chunk, row: int) -> None:
        if folded(label) == folded(self.label):
            cells = chunk.frame[row]
            if sum(folded(visible(str(cell))) == folded(name) for name, cell in cells.items()) > 1:
                raise self.source.error(chunk.lines[row], "this row repeats the header; remove it")
        if label not in self._sure and (values.is_missing(label) or label == "?"):
            raise self.source.error(
                chunk.lines[row],
                f"the label {quoted(label)} may mean that there is none; pass --missing {label} to "
                f"leave such rows out, or --keep-label {label} if it is a class",
            )

    def _is_stray(self, label: str, row: dict[str, object]) -> bool:
        """For a row whose label no other row has."""
        filled = [cell for cell in row.values() if not values.is_missing(cell)]
        return is_remark(label) or is_remark(filled[0]) or (len(filled) == 1 and len(row) > 2)

    def report(self) -> None:
        """Say what was left out, and which classes look like slips."""
        if self._unlabelled:
            cause = f"{self._left_out:,} row(s) from here on have no label, and are left out"
            self._warn(self._unlabelled[0], cause)
        for line in self._strays[:_FEW]:
            fix = "if it is an example, name its label in --keep-label"
            self._warn(line, f"this looks like a total or a comment, and is left out; {fix}")
        counts = {y: count for y, count in self._counts.items() if y not in self._sure}
        rare = [y for y, count in counts.items() if count < _USUAL]
        if self._is_new and len(rare) <= _FEW and len(counts) - len(rare) > 1:
            for label in counts:
                if counts[label] == 1 or (
                    is_remark(label) and counts[label] == min(counts.values())
                ):
                    cause = f"only {counts[label]} row(s) have the label {quoted(label)}"
                    self._warn(self._lines[label], f"{cause}; remove any that is not an example")

    def _warn(self, line: int, cause: str) -> None:
        warn(str(self.source.error(line, cause)))
