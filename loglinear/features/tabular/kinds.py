"""The rules that tell what a column is."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from loglinear.columns import folded
from loglinear.features.frames import Cells
from loglinear.features.tabular import values
from loglinear.features.tabular.tallies import Spread, Tally

ENOUGH = 20  # rows, from which values that never repeat are no accident
_IDENTIFIER = re.compile(r"(.*[_.])?(id|uuid|guid|url)|idx|index|rownames|unnamed:?_\d+|")
_CAMEL = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_TIME = re.compile(r"(.*_)?(year|yr|month|week|day|hour|age|time)s?(_.*)?")
_YEARS = 1500, 2200
_COUNTER_SHARE = 4  # a split may leave one in so many of a counter's values
_CHANCE_REPEATS = 5  # expected among random values, of which none is a chance of e⁻⁵
_STRAY_SHARE, _STRAY_WORDS = 0.05, 2  # of the cells, or different words: slips among measurements


def kind_of(
    name: Hashable, tally: Tally, sample: Sequence[object], decimal: str, order: str
) -> str:
    """From the tally of all a column's values, and a sample of those that are not missing."""
    numbers, dates = tally.spreads[decimal], tally.spreads[order]
    if numbers.cells > tally.absent and not (numbers.unread or dates.cells or tally.codes):
        return "numbers"
    words = [value for value in sample if isinstance(value, str)]
    written = len(words) == len(sample)
    if folded(name) == "text" and written and (numbers.unread or not numbers.cells):
        return "text"
    if not sample and not (numbers.unread or numbers.cells > tally.absent):
        return "ignored"
    if not tally.codes and dates.cells > 0 and dates.unread <= _STRAY_SHARE * dates.cells:
        return "dates"
    if not tally.codes and _are_numbers(numbers, tally.absent, sample, decimal):
        return "numbers"
    return "text" if written and is_prose(words) else "categories"


def _are_numbers(numbers: Spread, absent: int, sample: Sequence[object], decimal: str) -> bool:
    """A few words among measurements are slips to report. Among codes, they are more codes."""
    if not numbers.unread or numbers.cells - absent <= numbers.unread:
        return not numbers.unread
    words = {str(value) for value in sample if np.isinf(values.number(value, decimal))}
    measured = not numbers.whole or len(set(map(str, sample))) - len(words) > ENOUGH
    return measured and (
        len(words) <= _STRAY_WORDS or numbers.unread <= _STRAY_SHARE * numbers.cells
    )


def is_prose(texts: Sequence[str]) -> bool:
    """Whether a sample of a column reads as free text: long values, few of them repeated."""
    counts = Counter(filter(None, texts))
    if not (filled := counts.total()):
        return False
    words = sum(n * len(text.split()) for text, n in counts.items()) / filled
    # Scripts written without spaces show in the length instead.
    unspaced = sum(n * len(text) for text, n in counts.items() if not text.isascii()) / filled
    distinct = len(counts) / filled
    return words >= 4 or ((words >= 1.8 or unspaced >= 10) and distinct > 0.5)


def has_id_name(name: Hashable) -> bool:
    """Whether a column is named as `id`, `user_id` and `PassengerId` are, or has no name."""
    return _IDENTIFIER.fullmatch(folded(_CAMEL.sub("_", str(name)))) is not None


def names_rows(name: Hashable, kind: str, numbers: Spread, sample: Sequence[object]) -> bool:
    """Whether a column tells which row this is, not what it is like: by its name, because its
    words never repeat, or because its whole numbers fill their range without repeating."""
    if kind in ("text", "dates") or (kind == "numbers" and not numbers.whole):
        return False
    if has_id_name(name):
        return True
    if len(sample) < ENOUGH or numbers.repeats or len(set(map(str, sample))) < len(sample):
        return False
    if kind == "categories":
        return True
    if _TIME.fullmatch(folded(name)) or _YEARS[0] <= numbers.low <= numbers.high <= _YEARS[1]:
        return False
    count, span = numbers.cells, numbers.high - numbers.low + 1
    return count <= span <= min(_COUNTER_SHARE * count, count**2 / (2 * _CHANCE_REPEATS))


def gives_away(cells: Cells, labels: np.ndarray, ordered: bool) -> bool:
    """Whether a column alone gives nearly every label: by a label for each of its values or, if
    their codes are `ordered`, for each of their ranges."""
    sizes = np.bincount(labels)
    if (misses := len(labels) - sizes.max(initial=0)) < ENOUGH // 2:
        return False
    pairs, counts = np.unique(
        cells.codes.astype(np.int64) * len(sizes) + labels, return_counts=True
    )
    order = np.lexsort((counts, pairs // len(sizes)))
    best = order[np.diff(pairs[order] // len(sizes), append=len(cells.values)) > 0]
    impure = len(labels) - counts[best].sum()
    # A value met once is sure to match its label, and so is a range for each value.
    unproven = (counts[best] == 1).sum()
    if ordered:
        cuts = np.count_nonzero(np.diff(pairs[best] % len(sizes)))
        unproven = min(unproven, max(0, cuts + 1 - len(sizes)))
    return bool(impure + unproven <= misses / 50 and len(sizes) <= len(labels) / 5)
