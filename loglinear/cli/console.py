"""Results go to standard output, and everything else to standard error."""

import re
import sys

from loglinear.escaping import printable


def say(message: str) -> None:
    """Write one line of progress, or an error."""
    print(printable(message), file=sys.stderr)


def write(text: str) -> None:
    """Write results at once. A terminal gets no control character but tabs and line ends."""
    if sys.stdout.isatty():
        text = re.sub(r"[^\t\n]+", lambda run: printable(run[0]), text)
    try:
        sys.stdout.write(text)
    except UnicodeEncodeError as error:
        raise ValueError(
            f"standard output is {error.encoding}, which has no {error.object[error.start]!a}; "
            "set PYTHONIOENCODING=utf-8"
        ) from None
    sys.stdout.flush()
