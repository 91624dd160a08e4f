"""Read svmlight (LIBSVM) files as sparse matrices."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loglinear.io.batch import Batch
from loglinear.io.errors import quoted
from loglinear.io.schema import Schema
from loglinear.io.source import Source

MAX_INDEX = 2**31 - 2

_PAIR = np.dtype([("index", float), ("value", float)])  # as an integer, 2.5 could read as 2
_INTEGER = re.compile(r"\+?(-?\d+)(\.0*)?")


def read_svmlight(source: Source, schema: Schema, labelled: bool) -> Iterator[Batch]:
    """Batches in which index j is column j. With no width in the schema, each has its own."""
    for block in source.lines():
        lines, labels, pairs, ends = [], [], list[str](), [0]
        for line, text in block:
            if not (words := text.partition("#")[0].split()):
                continue
            label = None if ":" in words[0] else words.pop(0)
            if labelled and label is None:
                raise source.error(line, "the label before the first index:value is missing")
            if label and "," in label:
                cause = f"{quoted(label)} is several labels; keep one, or pass another --format"
                raise source.error(line, cause)
            pairs += words[1:] if words and words[0].startswith("qid:") else words
            lines.append(line)
            labels.append(label)
            ends.append(len(pairs))
        if lines:
            # Labels are numbers in this format, so +1, 1 and 1.0 are the same class.
            plain = {y: m[1] for y in set(labels) if y and (m := _INTEGER.fullmatch(y))}
            x = _matrix(source, schema, lines, pairs, np.array(ends))
            yield Batch(x, [plain.get(y, y) if y else None for y in labels])


def _parse(pairs: list[str]) -> NDArray[Any] | None:
    if not pairs:
        return np.empty(0, _PAIR)
    try:
        table = np.loadtxt(pairs, _PAIR, comments=None, delimiter=":", ndmin=1)
    except ValueError:
        return None
    valid = (table["index"].clip(0, MAX_INDEX).round() == table["index"]) & np.isfinite(
        table["value"]
    )
    return table if valid.all() else None


def _matrix(
    source: Source, schema: Schema, lines: list[int], pairs: list[str], ends: NDArray[Any]
) -> Any:
    from scipy.sparse import csr_matrix

    def line_of(pair: Any) -> int:
        return lines[np.searchsorted(ends, pair, side="right") - 1]

    table = _parse(pairs)
    if table is None:
        i = next(i for i, pair in enumerate(pairs) if _parse([pair]) is None)
        raise source.error(
            line_of(i),
            f"{quoted(pairs[i])} is not index:value, with an index from 0 to {MAX_INDEX:,} "
            "and a finite value",
        )
    width = int(table["index"].max(initial=0)) + 1
    if schema.width and width > schema.width and not schema.sparse:
        raise source.error(
            line_of(table["index"].argmax()),
            f"index {width - 1} is past the model's {schema.width} columns, which count from 0",
        )
    x = csr_matrix(
        (table["value"].copy(), table["index"].astype(int), ends), shape=(len(lines), width)
    )
    x.sum_duplicates()
    if x.nnz < len(pairs):
        row = np.flatnonzero(x.indptr != ends)[0] - 1
        raise source.error(lines[row], "an index occurs twice on the line")
    x.resize(len(lines), schema.width or width)
    return x
