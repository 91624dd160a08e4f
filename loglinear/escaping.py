"""Keep users' text from acting on the terminal that shows it."""

import re

# Controls, line separators, overrides of the writing direction, and lone surrogates. Joiners
# stay, because Persian and the Indic scripts spell with them.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text on one line, with each control character written as its Python escape."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
