"""Join the rows of a table into choices, with a row for each candidate."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from loglinear.escaping import quoted
from loglinear.io.batch import Batch
from loglinear.io.source import Source

_CHOSEN = dict.fromkeys(["1", "1.0", "true", "yes"], True)
_CHOSEN |= dict.fromkeys(["0", "0.0", "false", "no"], False)


class Candidate(NamedTuple):
    """A row, with the mark that says whether it was chosen."""

    line: int
    group: str
    x: dict[str, str | float]
    mark: str | None


def choices(
    source: Source, chunks: Iterable[Iterable[Candidate]], labelled: bool
) -> Iterator[Batch]:
    """Join each run of rows with the same group into one example."""
    seen: set[str] = set()

    def batch(groups: list[list[Candidate]]) -> Batch:
        for first, *_ in groups:
            if not first.group:
                raise source.error(first.line, "the --group column is empty")
            if first.group in seen:
                cause = f"group {quoted(first.group)} has rows further up; sort the file by group"
                raise source.error(first.line, cause)
            seen.add(first.group)
        x = [[row.x for row in rows] for rows in groups]
        return Batch(x, [_chosen(source, rows, labelled) for rows in groups])

    last: list[Candidate] = []
    for chunk in chunks:
        *whole, last = (list(run) for _, run in groupby([*last, *chunk], lambda row: row.group))
        if whole:
            yield batch(whole)
    if last:
        yield batch([last])


def _chosen(source: Source, rows: list[Candidate], labelled: bool) -> int | None:
    marks = [_CHOSEN.get((row.mark or "").lower()) for row in rows]
    if marks.count(True) == 1 and None not in marks:
        return marks.index(True)
    if not labelled:
        return None
    if None in marks:
        row = rows[marks.index(None)]
        cause = f"the label is {quoted(row.mark or '')}"
        raise source.error(row.line, f"{cause}; with --group it is 1 if chosen and 0 if not")
    cause = f"group {quoted(rows[0].group)} has {marks.count(True)} chosen rows"
    raise source.error(rows[0].line, f"{cause}; mark exactly one with 1")
