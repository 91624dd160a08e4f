"""What the user says about a table."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    """The columns in each role, more values that mean a missing one, the labels that are classes
    however they are spelt, whether dates are "dmy" or "mdy", and whether labels are tags."""

    label: str | None = None
    group: str | None = None
    candidate: str | None = None
    text: Sequence[str] = ()
    numbers: Sequence[str] = ()
    categories: Sequence[str] = ()
    dates: Sequence[str] = ()
    ignore: Sequence[str] = ()
    missing: Sequence[str] = ()
    keep_label: Sequence[str] = ()
    date_order: str | None = None
    multi_label: bool | None = None

    def roles(self) -> dict[str, Sequence[str]]:
        """The columns that each option names."""
        single = {role: getattr(self, role) for role in ("label", "group", "candidate")}
        several = ("text", "numbers", "categories", "dates", "ignore")
        named = {role: [name] if name else [] for role, name in single.items()}
        return named | {role: getattr(self, role) for role in several}
