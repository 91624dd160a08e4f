"""Read a number in a format that programs write."""

import math


def number(cell: str) -> float:
    """The cell's value, or NaN if it is not a finite number."""
    try:
        value = float(cell.replace("−", "-"))
    except ValueError:
        return math.nan
    return value if math.isfinite(value) and "_" not in cell else math.nan
