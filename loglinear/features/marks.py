"""Templates that find matches in a sequence, and mark each token with its place in them."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.engine.jit import kernel
from loglinear.engine.rows import ONES, SparseRows
from loglinear.features.index import Vocabulary
from loglinear.features.names import Names
from loglinear.features.outputs import Outputs
from loglinear.features.segments import Segments
from loglinear.features.sites import Sites
from loglinear.features.template import BulkTemplate
from loglinear.limits import require

_PLACES = "BIES"  # the first token of a match, one inside, the last, and the only one
_LONG = 6  # matches of more tokens are too rare to tell apart by length


class Found(NamedTuple):
    """Match i covers the sites from `starts[i]` to `stops[i]`, as kind number `kinds[i]`."""

    starts: Array
    stops: Array
    kinds: Array


class Marker(BulkTemplate):
    """A token in a match of three tokens and of the kind "city" gets `B-city` and `B3`, say.

    A subclass has `kinds` and writes `find`. Marks are then made for all sites at once, alone or
    under `at` and `*`, and a segment is told which kinds of match it is.
    """

    kind = "window"
    kinds: Sequence[str]  # "" for a match of no particular kind

    @abstractmethod
    def find(self, sites: Sites) -> Found:
        """Every match, in any order. None may cross from one example into the next."""

    def found(self, sites: Sites) -> Found:
        """`find`, once for each portion of input."""
        if self not in sites.shared:
            sites.shared[self] = self.find(sites)
        return sites.shared[self]

    @cached_property
    def _names(self) -> Names:
        kinds = [f"{place}-{kind}" if kind else place for kind in self.kinds for place in _PLACES]
        return Names.of([f"{p}{n}" for n in range(2, _LONG + 1) for p in _PLACES] + kinds)

    def _marks(self, sites: Sites) -> SparseRows:
        """For each site, its marks as numbers of `_names`."""
        found = self.found(sites)
        room = 2 * int((found.stops - found.starts).sum())
        require(24 * room, f"the marks of {self.label!r}", "use fewer long phrases that overlap")
        indptr, codes = np.zeros(len(sites) + 2, np.int64), np.empty(room, np.uint32)
        size = _mark(*found, indptr, codes)
        return SparseRows(indptr[:-1], codes[:size]).merged()._replace(values=ONES)

    def outputs(self, sites: Sites) -> Outputs:
        marks = self._marks(sites)
        return Outputs(self._names, marks.sizes, codes=marks.ids)

    def of_segments(self, segments: Segments) -> Outputs:
        """The kinds of match that each segment is: `yes` for no particular kind, or else `no`."""
        found, count = self.found(segments.units), len(segments)
        names = [kind or "yes" for kind in self.kinds]
        names.append("(no)" if "no" in names else "no")
        arcs = segments.lattices.find(found.starts, found.stops)
        arcs, kinds = arcs[arcs >= 0], found.kinds[arcs >= 0]
        codes = np.full(count, len(self.kinds))
        codes[arcs] = kinds
        if (codes[arcs] == kinds).all():  # no segment has two
            return Outputs(names, codes=codes)
        others = np.flatnonzero(codes == len(self.kinds))
        pairs = np.sort(np.append(arcs << 32 | kinds, others << 32 | len(self.kinds)))
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        return Outputs(names, np.bincount(pairs >> 32), codes=pairs & 0xFFFFFFFF)

    def rows(self, sites: Sites, vocabulary: Vocabulary, prefix: str) -> SparseRows:
        names, (indptr, codes, _) = self._names, self._marks(sites)
        if len(names.starts) > len(codes):  # hash only the names in use
            names, codes = names.picked(codes), np.arange(len(codes))
        ids = vocabulary.ids(names.keys(prefix)[codes], lambda new: names.take(codes[new], prefix))
        rows = SparseRows(indptr, ids).known()
        return rows.merged() if vocabulary.hashed else rows

    def extract(self, tokens: Sequence[Any], t: int) -> Iterable[str]:
        marks = self._marks(Sites(list(tokens), np.array([0, len(tokens)]), [0]))
        codes = marks.take(np.array([range(len(tokens))[t]])).ids
        return self._names.picked(codes).strings()


@kernel
def _mark(starts: Array, stops: Array, kinds: Array, indptr: Array, codes: Array) -> int:
    """Rows by counting sort: `indptr` starts at zero, and has one place to spare."""
    for i in range(len(starts)):
        for site in range(starts[i], stops[i]):
            indptr[site + 2] += 1 + (stops[i] - starts[i] > 1)
    for site in range(2, len(indptr)):
        indptr[site] += indptr[site - 1]
    for i in range(len(starts)):
        length = stops[i] - starts[i]
        for site in range(starts[i], stops[i]):
            place = 3 if length == 1 else (site > starts[i]) + (site == stops[i] - 1)
            at = indptr[site + 1]
            codes[at] = 4 * (_LONG - 1 + kinds[i]) + place
            if length > 1:
                codes[at + 1] = 4 * (min(length, _LONG) - 2) + place
            indptr[site + 1] += 1 + (length > 1)
    return indptr[-1]
