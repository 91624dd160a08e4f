"""Tell a column of free text from a column of categories."""

from collections.abc import Sequence


def is_free_text(values: Sequence[str]) -> bool:
    """Whether a sample of a column reads as prose: long values, few of them repeated."""
    filled = [value for value in values if value]
    if not filled:
        return False
    words = sum(len(value.split()) for value in filled) / len(filled)
    # Scripts written without spaces show in the length instead.
    unspaced = sum(len(value) for value in filled if not value.isascii()) / len(filled)
    distinct = len(set(filled)) / len(filled)
    return words >= 4 or ((words >= 1.8 or unspaced >= 10) and distinct > 0.5)
