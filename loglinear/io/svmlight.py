"""Read svmlight (LIBSVM) files as sparse matrices."""

import functools
import math
import re
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from loglinear.escaping import quoted
from loglinear.io.batch import Batch
from loglinear.io.cells import number
from loglinear.io.labels import Strays, visible
from loglinear.io.schema import Schema
from loglinear.io.source import Source

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

MAX_INDEX = 2**31 - 2

_PAIR = np.dtype([("index", float), ("value", float)])  # as an integer, 2.5 could read as 2
_DECLARED_BASE = re.compile(r"^# Column indices are (zero|one)-based", re.MULTILINE)


def read_svmlight(
    source: Source, schema: Schema, labelled: bool, labels: Collection[str]
) -> Iterator[Batch]:
    """Batches of rows. With no width in the schema, each has its own."""
    strays = Strays(source, labels)
    classes = {_as_number(label): label for label in labels}

    @functools.lru_cache(2**14)
    def named(word: str) -> str | None:
        """Labels are numbers, so 1, +1, 01 and 1e0 are one class. A model's own need not be."""
        if word in labels:
            return word
        value = _as_number(word)
        return value and classes.get(value, value)

    def batches() -> Iterator[Batch]:
        for block in source.lines():
            lines, y, pairs, ends = [], [], list[str](), [0]
            for line, text in block:
                if not (words := text.partition("#")[0].split()):
                    continue
                word = None if ":" in words[0] else words.pop(0)
                label = word and named(word)
                # A prediction ignores the label, but must not answer a title.
                if label is None and (labelled or (word and (not words or "," in word))):
                    raise source.error(line, _not_a_label(word))
                if label and not words:
                    strays.doubt(line, label)
                pairs += words[1:] if words and words[0].startswith("qid:") else words
                lines.append(line)
                y.append(label)
                ends.append(len(pairs))
            if lines:
                yield Batch(_matrix(source, schema, lines, pairs, np.array(ends)), y)

    return strays.watching(batches()) if labelled else batches()


def index_base(sources: Sequence[Source], width: int) -> int:
    """Whether files for a matrix of this width count its columns from 0 or from 1."""
    for source in sources:
        head = next(source.preview().blocks(), (1, ""))[1]
        if declared := _DECLARED_BASE.search(head):  # scikit-learn writes it with a comment
            return int(declared[1] == "one")
        for batch in read_svmlight(source.preview(), Schema("matrix"), False, ()):
            if (batch.x.indices == 0).any():
                return 0
            if batch.x.shape[1] > width:
                return 1
    raise sources[0].error(
        None,
        f"it has neither index 0 nor {width}, so the model's {width} columns could count from "
        "either 0 or 1; pass --index-base 1 if the training file had no index 0 and was read "
        "by load_svmlight_file's defaults, or else --index-base 0",
    )


def _as_number(word: str) -> str | None:
    """One spelling for each number."""
    value = number(word := visible(word))
    if math.isnan(value):
        return None
    # A float would merge integers of over 15 digits.
    return str(int(Decimal(word.replace("−", "-")))) if value.is_integer() else repr(value)


def _not_a_label(word: str | None) -> str:
    if word is None:
        return "the label before the first index:value is missing; add it, or start a title with #"
    if "," in word:
        return f"{quoted(word)} is several labels; keep one, or pass another --format"
    return f"the label {quoted(word)} is not a number; number the classes, or start a title with #"


def _parse(pairs: list[str]) -> NDArray[np.void] | None:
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
    source: Source, schema: Schema, lines: list[int], pairs: list[str], ends: NDArray[np.intp]
) -> "csr_matrix":
    from scipy.sparse import csr_matrix

    def line_of(pair: int | np.intp) -> int:
        return lines[np.searchsorted(ends, pair, side="right") - 1]

    table = _parse(pairs)
    if table is None:
        i = next(i for i, pair in enumerate(pairs) if _parse([pair]) is None)
        raise source.error(
            line_of(i),
            f"{quoted(pairs[i])} is not index:value, with an index from 0 to {MAX_INDEX:,} "
            "and a finite value",
        )
    base = schema.index_base or 0
    columns, values = table["index"].astype(int) - base, table["value"].copy()
    width = int(columns.max(initial=0)) + 1
    if schema.width and width > schema.width and not schema.sparse:
        raise source.error(
            line_of(columns.argmax()),
            f"index {width - 1 + base} is past the model's {schema.width} columns, "
            f"which count from {base}",
        )
    if columns.min(initial=0) < 0:
        cause = "there is an index 0, but the columns count from 1 (see --index-base)"
        raise source.error(line_of(columns.argmin()), cause)
    x = csr_matrix((values, columns, ends), shape=(len(lines), width))
    x.sum_duplicates()
    if x.nnz < len(pairs):
        row = np.flatnonzero(x.indptr != ends)[0] - 1
        raise source.error(lines[row], "an index occurs twice on the line")
    x.resize(len(lines), schema.width or width)
    return x
