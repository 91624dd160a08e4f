"""The error that every reader raises."""

from loglinear.escaping import printable


class DataError(ValueError):
    """A file cannot be read as asked. The message is one line: file, line, cause and remedy."""

    def __init__(self, file: str, line: int | None, cause: str) -> None:
        super().__init__(file, line, cause)  # so that it survives pickling, from a worker
        self.file, self.line, self.cause = file, line, cause

    def __str__(self) -> str:
        place = f"{self.file}, line {self.line}" if self.line else self.file
        return printable(f"{place}: {self.cause}")
