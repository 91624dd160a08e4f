"""The error that every reader raises."""

from collections.abc import Sequence

from loglinear.escaping import printable


class DataError(ValueError):
    """A file cannot be read as asked. The message is one line: file, line, cause and remedy."""

    def __init__(self, file: str, line: int | None, cause: str) -> None:
        super().__init__(file, line, cause)  # so that it survives pickling, from a worker
        self.file, self.line, self.cause = file, line, cause

    def __str__(self) -> str:
        place = f"{self.file}, line {self.line}" if self.line else self.file
        return printable(f"{place}: {self.cause}")


def quoted(value: str) -> str:
    """A value from a file, short enough for a message."""
    return repr(value if len(value) <= 40 else value[:40] + "...")


def listed(names: Sequence[str]) -> str:
    """Names of columns, few enough for a message."""
    more = f" and {len(names) - 20} more" if len(names) > 20 else ""
    return ", ".join(map(quoted, names[:20])) + more
