"""What a list of phrases says of a cut between two tokens."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.engine.jit import kernel
from loglinear.features.marks import Marker
from loglinear.features.names import Names
from loglinear.features.outputs import Outputs
from loglinear.features.sites import Sites
from loglinear.features.template import FeatureTemplate

_LONG = 4  # three lengths go into one name, so each must have few values
_NAMES = [f"{a}<{b}>{c}" for a, b, c in product(range(_LONG + 1), repeat=3)]


class Cut(FeatureTemplate, name="Cut"):
    """The lengths of a `Lexicon`'s longest matches that end before a token, run across its start,
    and start with it. `2<0>3` is a likely place to cut, and `0<4>1` an unlikely one."""

    kind = "window"

    def __init__(self, lexicon: Marker) -> None:
        if not isinstance(lexicon, Marker):
            raise TypeError(f"Cut takes a Lexicon, not {lexicon!r:.60}")
        self.lexicon = lexicon

    @property
    def label(self) -> str:
        return f"cut({self.lexicon.label})"

    def outputs(self, sites: Sites) -> Outputs:
        found, longest = self.lexicon.found(sites), np.zeros((3, len(sites) + 1), np.int64)
        _measure(found.starts, found.stops, longest)
        longest[0, sites.bounds] = 0  # those matches lie in the example before
        ending, across, starting = longest[:, :-1]
        return Outputs(
            Names.of(_NAMES), codes=(ending * (_LONG + 1) + across) * (_LONG + 1) + starting
        )

    def extract(self, tokens: Sequence[Any], t: int) -> Iterable[str]:
        outputs = self.outputs(Sites(list(tokens), np.array([0, len(tokens)]), [0]))
        yield outputs.packed()[0].strings()[t]


@kernel
def _measure(starts: Array, stops: Array, longest: Array) -> None:
    for i in range(len(starts)):
        start, stop = np.uintp(starts[i]), np.uintp(stops[i])
        length = min(stops[i] - starts[i], _LONG)
        longest[0, stop] = max(longest[0, stop], length)
        for site in range(start + np.uintp(1), stop):
            longest[1, site] = max(longest[1, site], length)
        longest[2, start] = max(longest[2, start], length)
