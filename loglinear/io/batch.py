"""What the readers yield: consecutive examples of one file."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class Original(NamedTuple):
    """A sequence's lines as the file has them, and which of those lines are tokens."""

    lines: list[str]
    tokens: Sequence[int]
    separator: str

    def tagged(self, tags: Sequence[object]) -> str:
        """The lines with one more column on each token, and the blank line that ends them."""
        lines = self.lines.copy()
        for i, tag in zip(self.tokens, tags, strict=True):
            lines[i] += f"{self.separator}{tag}"
        return "\n".join(lines) + "\n\n"


class Batch(NamedTuple):
    """Examples in file order. An item of `y` is None where the file has no gold.

    `x` is a list, except `Rows` for a schema of fields and a CSR matrix for one of a matrix.
    `originals` and `weights` have an item for each example of a sequence format, and `ids` for
    each text that spans are to be found in.
    """

    x: Any
    y: list[Any]
    originals: Sequence[Original] = ()
    weights: Sequence[float] = ()
    ids: Sequence[object] = ()
