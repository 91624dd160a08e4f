"""What the readers yield: consecutive examples of one file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np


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


@dataclass(frozen=True)
class Rows:
    """Rows of a table, held by column: lists of str, and float arrays with NaN for empty cells.

    Iterating gives a dict for each row, without its empty cells of numbers.
    """

    columns: dict[str, Any]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __iter__(self) -> Iterator[dict[str, str | float]]:
        arrays = {name: c for name, c in self.columns.items() if isinstance(c, np.ndarray)}
        lists = self.columns | {name: array.tolist() for name, array in arrays.items()}
        rows = [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
        for name, array in arrays.items():
            for i in np.flatnonzero(np.isnan(array)):
                del rows[i][name]
        return iter(rows)


class Batch(NamedTuple):
    """Examples in file order. An item of `y` is None where the file has no gold.

    `x` is a list, except `Rows` for a schema of fields and a CSR matrix for one of a matrix.
    `originals` and `weights` have an item for each example of a sequence format.
    """

    x: Any
    y: list[Any]
    originals: Sequence[Original] = ()
    weights: Sequence[float] = ()
