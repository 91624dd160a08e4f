"""What a model keeps of each column of its training table."""

from collections.abc import Hashable, Iterable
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

    @property
    def is_quantity(self) -> bool:
        """Whether it gives a feature with a unit."""
        return self.kind in ("numbers", "dates")


def listed(names: Iterable[Hashable]) -> str:
    """Names of columns, few enough for a message."""
    names = list(names)
    more = f" and {len(names) - 20} more" if len(names) > 20 else ""
    return ", ".join(map(quoted, names[:20])) + more


def quoted(value: object) -> str:
    """A value from the data, short enough for a message."""
    return (
        repr(value[:40] + "...") if isinstance(value, str) and len(value) > 40 else f"{value!r:.99}"
    )
