"""Find a table's columns by name, in any case."""

from collections.abc import Hashable, Iterable
from typing import Any

from loglinear.unicode import normalised


def folded(name: object) -> str:
    """The form in which two spellings of a column's name are equal."""
    return "_".join(normalised([str(name)])[0].casefold().replace("-", " ").split())


class Header:
    """The names of a table's columns, as it spells them."""

    def __init__(self, names: Iterable[Any]) -> None:
        self.names = list(names)
        self._exact = set(self.names)
        self._folded: dict[str, Any] = {}

    def find(self, *wanted: Hashable) -> Any:
        """The table's spelling of the first wanted name that it has, or None."""
        for name in wanted:
            if name in self._exact:
                return name
            self._folded = self._folded or {folded(own): own for own in reversed(self.names)}
            if (found := self._folded.get(folded(name))) is not None:
                return found
        return None
