"""Find a table's header below any title, and the style of its numbers."""

import math
import re
from collections.abc import Iterable, Sequence

from loglinear.columns import Header, folded
from loglinear.features.tabular import values

HEAD = 60  # rows in which the header is sought, and the usual width is measured
_SURE = ("label", "text")  # other usual names, such as `y` and `review`, may as well be values
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}([.,])\d\d0")


def column_names(row: Sequence[str]) -> list[str]:
    """The names in a header, with one made up for each that is left blank."""
    names = list(map(values.tidy, row[: extent(row)]))
    return [name or f"unnamed {number}" for number, name in enumerate(names, 1)]


def extent(row: Sequence[str]) -> int:
    """How many cells there are, up to the last that is filled."""
    return max((number for number, cell in enumerate(row, 1) if cell.strip()), default=0)


def header_row(rows: Sequence[Sequence[str]], expected: Iterable[str]) -> int:
    """Which of a table's first rows is its header. Those above are titles: they fill fewer cells,
    or lack the `expected` names that it has."""
    usual = sorted(map(extent, rows))[3 * len(rows) // 4]
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    sure = set(map(folded, (*expected, *_SURE)))
    known = [len(sure.intersection(map(folded, cells))) for cells in filled]
    full = [extent(r) >= usual and 2 * len(f) > usual for r, f in zip(rows, filled, strict=True)]
    for number, count in enumerate(known):
        # In label<TAB>text with no header, one such name may as well be a label or a text.
        named = count > 1 or (count and usual > 2 and _are_names(rows[number], rows[number + 1 :]))
        if full[number] and (named or (count and not any(full[:number]))):
            return number
        if full[number] and count:
            break
    for number, cells in enumerate(filled):
        if known[number] and (len(cells) > 1 or not any(full[number + 1 :]) or usual <= 2):
            return number
        if full[number]:
            return number if _are_names(rows[number], rows[number + 1 :]) else 0
    return 0


def _are_names(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    numbers = sum(math.isfinite(values.number(cell, ".")) for cell in row)
    recur = any(
        cell and cell == own for other in below for cell, own in zip(other, row, strict=False)
    )
    return not recur and numbers < len(row) - 1 + (not numbers)


def decimal_marks(
    header: Header, rows: Sequence[Sequence[str]], separator: str, usual: str | None
) -> dict[str, str | None]:
    """Each column's decimal mark, from its own cells, else from the other columns'.

    Where commas do not divide cells, they may be decimal marks. Then it is the `usual` one, from
    training; between semicolons it may remain unknown.
    """
    columns = {
        name: [row[j].strip() for row in rows if j < len(row)]
        for j, name in enumerate(header.names)
    }
    own = {name: shown_mark(cells) for name, cells in columns.items()}
    if separator == ",":
        return {name: mark or "." for name, mark in own.items()}
    votes = [mark for mark in own.values() if mark] or ([usual] if usual else [])
    votes = votes or [mark for cells in columns.values() if (mark := _beside_thousands(cells))]
    common = max(values.DECIMALS, key=votes.count) if votes else None if separator == ";" else "."
    return {name: mark or common for name, mark in own.items()}


def shown_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first number that can be read only one way."""
    for cell in cells:
        if "." in cell or "," in cell:
            point, comma = (math.isfinite(values.number(cell, mark)) for mark in values.DECIMALS)
            if point != comma and ":" not in cell:
                return "." if point else ","
    return None


def _beside_thousands(cells: Sequence[str]) -> str | None:
    """2.900 beside 600 has a thousands mark: as decimals they would be 2.9, or 600.000."""
    found = next(filter(None, map(_THOUSANDS.fullmatch, cells)), None)
    if found and any(cell.isdigit() and len(cell) < 4 and cell != "0" for cell in cells):
        return "," if found[1] == "." else "."
    return None
