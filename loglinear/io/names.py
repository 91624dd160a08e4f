"""Find columns by name, in any case, and by convention."""

import unicodedata
from collections.abc import Iterable

# In order of preference.
LABEL_NAMES = ("label", "labels", "class", "target", "category", "y", "intent", "sentiment")
TEXT_NAMES = ("text", "sentence", "document", "content", "body", "review", "message", "tweet")


def folded(name: str) -> str:
    """The form in which two spellings of a column's name are equal."""
    return "_".join(unicodedata.normalize("NFKC", name).casefold().replace("-", " ").split())


class Header:
    """The names of a table's columns, as its file spells them."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)
        self._exact = set(self.names)
        self._folded = {folded(name): name for name in reversed(self.names)}

    def find(self, *wanted: str) -> str | None:
        """The file's spelling of the first wanted name that it has."""
        for name in wanted:
            if found := name if name in self._exact else self._folded.get(folded(name)):
                return found
        return None
