"""Unicode normalisation in linear time."""

import re
import unicodedata
from collections.abc import Iterable
from functools import partial
from itertools import groupby
from typing import Literal

Form = Literal["NFC", "NFKC", "NFKD"]

# `unicodedata` orders each run of combining marks by insertion, in quadratic time. That is
# harmless for runs of a few times this length, and no script has any so long.
_STRIDE = 64
# Whatever decomposes into marks alone is no letter, but for two half-width Japanese signs.
_MARK = r"(?:[^\w\x00-\x7f]|[\uff9e\uff9f])"
_TWO_MARKS, _LONG_RUN = re.compile(_MARK * 2), re.compile(f"{_MARK}{{{_STRIDE},}}")


def normalised(texts: Iterable[str], form: Form = "NFKC") -> list[str]:
    """What `unicodedata.normalize` gives for each text."""
    texts = list(texts)
    if max(map(len, texts), default=0) > 2 * _STRIDE:
        texts = [_with_runs_ordered(t, form) if len(t) > 2 * _STRIDE else t for t in texts]
    return list(map(partial(unicodedata.normalize, form), texts))


def _with_runs_ordered(text: str, form: Form) -> str:
    if str.isascii(text) or not _TWO_MARKS.search(text[::_STRIDE]):
        return text
    decomposed = partial(unicodedata.normalize, "NFD" if form == "NFC" else "NFKD")

    def ordered(run: re.Match[str]) -> str:
        groups = groupby("".join(map(decomposed, run[0])), lambda c: unicodedata.combining(c) > 0)
        return "".join("".join(sorted(group, key=unicodedata.combining)) for _, group in groups)

    return _LONG_RUN.sub(ordered, text)
