"""Keep users' text from acting on the terminal that shows it."""

import json
import re
from collections.abc import Hashable, Iterable

# Controls, line separators, overrides of the writing direction, and lone surrogates. Joiners
# stay, because Persian and the Indic scripts spell with them.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text on one line, with each control character written as its Python escape."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def json_line(value: object) -> str:
    """JSON on one line, in the text's own script, with those same characters escaped."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n"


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
