"""What a model keeps of each column of its training table."""

from collections.abc import Hashable
from typing import NamedTuple

# A column's kind. `strings` are categories taken exactly as written; `others` are the rare keys
# of sparse rows.
KINDS = ("text", "numbers", "dates", "categories", "strings", "others", "ignored")
PARTS = ("month", "weekday", "hour")


class Described(NamedTuple):
    """A column. Numbers have a `mean` and a `scale`; dates have those in days, and `parts`."""

    name: Hashable
    kind: str
    mean: float | None = 0.0  # None if it is not known, and then no value may be missing
    scale: float = 1.0
    parts: tuple[str, ...] = ()
    decimal: str = "."  # of numbers that come as text

    @property
    def is_quantity(self) -> bool:
        """Whether it gives a feature with a unit."""
        return self.kind in ("numbers", "dates")
