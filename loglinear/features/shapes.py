"""The shape of a word: the classes of its characters, each run written once."""

import functools
import sys
import unicodedata
from itertools import groupby

import numpy as np

_UNSEEN, _DROPPED = 0, 1  # in the table, where any other entry is 2 + the code of a class
_TABLE = np.zeros(sys.maxunicode + 1, np.uint32)  # only the pages in use take memory


class _Classes(dict[int, str]):
    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        shape = {"Lu": "X", "Lt": "X", "Ll": "x", "Nd": "d"}.get(category, character)
        if category in ("Lo", "Lm"):  # no case, so the script's initial: C(JK), H(iragana), K…
            shape = unicodedata.name(character, "L")[0]
        self[code] = shape = "" if category[0] == "M" else " " if character.isspace() else shape
        return shape


_CLASSES = _Classes()


@functools.lru_cache(4096)
def _collapsed(classes: str) -> str:
    return "".join(shape for shape, _ in groupby(classes))


def shape_of(word: str) -> str:
    """Of one word."""
    return _collapsed(word.translate(_CLASSES))


def shapes_of(text: str) -> str:
    """Of many words at once, each followed by a NUL."""
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
    if not (found := _TABLE.take(codes)).all():
        for code in set(codes[found == _UNSEEN].tolist()):
            _TABLE[code] = 2 + ord(_CLASSES[code]) if _CLASSES[code] else _DROPPED
        found = _TABLE.take(codes)
    found = found[found != _DROPPED] - 2
    kept = found[np.append(True, found[1:] != found[:-1]) | (found == 0)]
    return kept.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")
