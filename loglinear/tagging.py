"""Which tags may follow which, in the BIO and BIOES schemes."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_TAG = re.compile(r"O|([BIMESLU])(?:-(.+))?", re.DOTALL)
_SAME = {"M": "I", "L": "E", "U": "S"}  # BMES and BILOU are BIOES under other letters


def ill_formed(labels: Sequence[Any]) -> Array | None:
    """Flags for the pairs (previous, next) that the scheme forbids, or None if these are not such
    tags. The last row and column stand for the start and the end of the sequence."""
    tags = [_TAG.fullmatch(label) if isinstance(label, str) else None for label in labels]
    if not all(tags):
        return None
    parts = [(_SAME.get(tag[1], tag[1]) or "O", tag[2] or "") for tag in tags if tag] + [("O", "")]
    roles, kinds = (np.array(column) for column in zip(*parts, strict=True))
    present = set(roles[:-1])
    if "B" not in present or ("E" in present and not present & {"O", "S"}):
        return None
    continues, open_ = np.isin(roles, ["I", "E"]), np.isin(roles, ["B", "I"])[:, None]
    forbidden = continues & ~(open_ & (kinds[:, None] == kinds))
    return forbidden | (open_ & ~continues) if "E" in present else forbidden


def follows_scheme(labels: Sequence[Any], bigrams: Array) -> bool:
    """Whether data with these counts of consecutive labels is BIO or BIOES, stray tags aside.

    In IOB1 most chunks open with I-, which BIO forbids.
    """
    forbidden = ill_formed(labels)
    if forbidden is None:
        return False
    opening = [label[0] in "BSU" for label in labels]
    return bool(bigrams[forbidden].sum() <= bigrams[:, :-1][:, opening].sum() / 2)


def listed(labels: Sequence[Any], pairs: Iterable[Any]) -> Array:
    """The same flags, from (previous, next) pairs in which None is the start or the end."""
    numbers = {label: n for n, label in enumerate([*labels, None])}
    forbidden = np.zeros((len(numbers), len(numbers)), bool)
    for pair in pairs:
        if isinstance(pair, str) or len(pair) != 2 or not all(label in numbers for label in pair):
            raise ValueError(
                'constraints must be "auto", None, or pairs of labels that may not be neighbours; '
                f"{pair!r:.60} is not a pair of this model's labels"
            )
        forbidden[numbers[pair[0]], numbers[pair[1]]] = True
    return forbidden
