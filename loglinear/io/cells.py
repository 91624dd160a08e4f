"""Read the cells of a table's column as numbers or as categories."""

import math
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from loglinear.io.errors import quoted
from loglinear.io.source import Source

MISSING = frozenset({"", "NA", "N/A", "n/a", "null", "NULL"})


def categories(cells: list[str]) -> list[str]:
    """The cells with their accents composed, so that names which look the same are equal."""
    if "".join(cells).isascii():
        return cells
    return [unicodedata.normalize("NFC", cell) for cell in cells]


def number(cell: str) -> float:
    """The cell's value, or NaN if it is not a finite number."""
    try:
        value = float(cell.replace("−", "-"))
    except ValueError:
        return math.nan
    return value if math.isfinite(value) and "_" not in cell else math.nan


def numbers(
    source: Source, name: str, cells: Sequence[str], lines: Sequence[int]
) -> NDArray[np.float64]:
    """A column's values, with NaN where a cell is missing. Any other word is an error."""
    try:
        values = np.array([cell or "nan" for cell in cells], dtype=np.float64)
    except ValueError:
        values = None
    if values is None or "_" in "".join(cells):  # Python reads the code 1_2 as twelve
        values = np.array([number(cell) for cell in cells])
    for i in np.flatnonzero(~np.isfinite(values)).tolist():
        if cells[i] not in MISSING:
            fix = "correct it or leave it empty"
            if "," in cells[i]:
                fix = "write it like 1234.5, with no decimal comma or thousands separator"
            raise source.error(
                lines[i],
                f"{quoted(cells[i])} in column {quoted(name)} is not a finite number; {fix}, "
                "or train with the column in --categories or --ignore",
            )
    return values
