"""Read the values of flags. Their ranges are the library's to check."""

import re
from argparse import ArgumentTypeError
from typing import Any

from loglinear.cli.plugins import Function


def count(text: str) -> int:
    """A whole number from 1."""
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"expected a whole number from 1, not {text!r}")
    return int(text)


def names(text: str) -> list[str]:
    """Names with commas between them."""
    return [name.strip() for name in text.split(",") if name.strip()]


def ngrams(text: str) -> tuple[int, int]:
    """N for 1 to N, or M-N."""
    if not (found := re.fullmatch(r"(?:(\d+)[-,])?(\d+)", text)):
        raise ArgumentTypeError(f"expected N or M-N, such as 1-2, not {text!r}")
    return int(found[1] or 1), int(found[2])


def function(text: str) -> Function:
    """MODULE:FUNCTION."""
    module, _, name = text.rpartition(":")
    if not module or not name.isidentifier():
        raise ArgumentTypeError(f"expected MODULE:FUNCTION, not {text!r}")
    return Function(module, name)


def l2(text: str) -> Any:
    """A number, auto, NAME=NUMBER pairs or a function."""
    if text == "auto":
        return text
    try:
        return _pairs(text) if "=" in text else function(text) if ":" in text else float(text)
    except ValueError:
        raise ArgumentTypeError(
            f"expected a number, auto, NAME=NUMBER,... or MODULE:FUNCTION, not {text!r}"
        ) from None


def search(text: str) -> list[tuple[str, list[float] | None]]:
    """NAME,... for their usual values, or NAME=NUMBER,..."""
    name, equals, given = (part.strip() for part in text.partition("="))
    if not equals:
        return [(name.replace("-", "_"), None) for name in names(text)]
    try:
        numbers = [int(one) if one.isdecimal() else float(one) for one in names(given)]
    except ValueError:
        raise ArgumentTypeError(f"expected NAME,... or NAME=NUMBER,..., not {text!r}") from None
    return [(name.replace("-", "_"), numbers)]


def class_weight(text: str) -> Any:
    """Balanced, or LABEL=NUMBER pairs."""
    try:
        return text if text == "balanced" else _pairs(text)
    except ValueError:
        raise ArgumentTypeError(f"expected balanced or LABEL=NUMBER,..., not {text!r}") from None


def thresholds(text: str) -> Any:
    """A number, auto, or TAG=NUMBER pairs."""
    try:
        return text if text == "auto" else _pairs(text) if "=" in text else float(text)
    except ValueError:
        raise ArgumentTypeError(
            f"expected a number, auto or TAG=NUMBER,..., not {text!r}"
        ) from None


def constraints(text: str) -> Any:
    """Auto, none, or forbidden pairs A>B, where a side left empty is the start or the end."""
    if text in ("auto", "none"):
        return None if text == "none" else text
    pairs = [tuple(side.strip() or None for side in pair.split(">")) for pair in names(text)]
    if {len(pair) for pair in pairs} != {2}:
        raise ArgumentTypeError(f"expected auto, none or pairs such as 'O>I-NP', not {text!r}")
    return pairs


def crossing(text: str) -> tuple[str, list[str] | None]:
    """COLUMN, or COLUMN=ALTERNATIVE,..."""
    column, _, alternatives = text.partition("=")
    return column.strip(), names(alternatives) or None


def _pairs(text: str) -> dict[str, float]:
    # Only a comma after a number ends a pair, since names such as fields(a,b) hold commas.
    pairs = re.findall(r"(.+?)=([^=,]+)(?:,|$)", text)
    if ",".join(map("=".join, pairs)) != text or not pairs:
        raise ValueError(text)
    return {name.strip(): float(number) for name, number in pairs}
