"""Evaluate terms on lattices. One that reads only around a segment's start, or only around its
end, is evaluated once for each unit; the rest, for each arc."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.engine.jit import kernel
from loglinear.engine.rows import ONES, SparseRows
from loglinear.features.conjunctions import Conjunctions, outputs_of
from loglinear.features.index import Vocabulary
from loglinear.features.marks import Marker
from loglinear.features.names import Names
from loglinear.features.outputs import Outputs, as_features, gather
from loglinear.features.segments import AnyLabel, End, First, Length, Segments
from loglinear.features.sites import Sites
from loglinear.features.substrings import SPELLINGS, spelt
from loglinear.features.template import FeatureTemplate, Term

_START, _WHOLE, _END = range(3)  # the runs of a lattice's sites


class SegmentTerms:
    """What `Conjunctions` is for tokens."""

    def __init__(self, terms: Sequence[Term]) -> None:
        runs: list[list[Term]] = [[], [], []]
        readers: dict[tuple[int, int], FeatureTemplate] = {}
        for term in map(_unmarked, terms):
            anchors = {_anchor(*factor) for factor in term.factors} or {_START}
            run = anchors.pop() if len(anchors) == 1 and not term.edge else _WHOLE
            if run == _WHOLE:
                leaves = [readers.setdefault((id(t), at), _reader(t, at)) for t, at in term.factors]
                factors = tuple((leaf, 0) for leaf in leaves)
            else:
                factors = tuple((_bare(leaf), at) for leaf, at in term.factors)
            runs[run].append(term._replace(factors=factors))
        self.runs = {run: Conjunctions(some) for run, some in enumerate(runs) if some}
        self.joint = any(conjunctions.joint for conjunctions in self.runs.values())

    def fired(self, sites: Sites) -> list[Term]:
        """The terms that give some feature."""
        assert isinstance(sites, Segments)
        seen = sites.units, sites, sites.units
        return [term for run, some in self.runs.items() for term in some.fired(seen[run])]

    def rows(self, sites: Sites, vocabulary: Vocabulary) -> SparseRows:
        """A row for each of the lattices' sites or, if the terms are joint, each site and label."""
        assert isinstance(sites, Segments)
        sites.units.labels, each = sites.labels, len(sites.labels) if self.joint else 1
        parts, seen = [], (sites.units, sites, sites.units)
        for run, some in enumerate(seen):
            empty = SparseRows(np.zeros(len(some) * each + 1, np.int64), np.empty(0, np.uint32))
            parts.append(self.runs[run].rows(some, vocabulary) if run in self.runs else empty)
        weighted = any(len(part.values) for part in parts)
        size = sum(len(part.ids) for part in parts)
        indptr = np.zeros(sum(part.height for part in parts) + 1, np.int64)
        rows = SparseRows(indptr, np.empty(size, np.uint32), np.empty(size) if weighted else ONES)
        given = [(*p[:2], p.full_values().astype(float) if weighted else ONES) for p in parts]
        _interleave(tuple(given), np.array([some.bounds for some in seen]) * each, *rows)
        return rows


def _unmarked(term: Term) -> Term:
    """Without the factor that `Shared` added, which has done its work in choosing the family."""
    kept = [n for n, (leaf, _) in enumerate(term.factors) if not isinstance(leaf, AnyLabel)]
    head, *after = term.literals or ()
    literals = [after[n] for n in kept]
    if kept and kept[-1] < len(after) - 1 and literals[-1] == "|":
        literals[-1] = ""
    return term._replace(factors=tuple(term.factors[n] for n in kept), literals=(head, *literals))


def _bare(leaf: FeatureTemplate) -> FeatureTemplate:
    return leaf.template if isinstance(leaf, End) else leaf


def _anchor(leaf: FeatureTemplate, offset: int) -> int:
    """`at(-1)` is the unit before the first, and `at(1)` the one after the last."""
    if isinstance(leaf, End):
        return _START if isinstance(leaf, First) else _END
    return _START if offset < 0 else _END if offset else _WHOLE


def _reader(leaf: FeatureTemplate, offset: int) -> FeatureTemplate:
    """A template that gives, for each arc, what this factor reads."""
    if _anchor(leaf, offset) != _WHOLE:
        return _AtEnd(leaf, offset)
    return _Whole(leaf) if leaf.kind == "window" or _in_bulk(leaf) else leaf


def _in_bulk(leaf: FeatureTemplate) -> bool:
    return type(leaf) in (*SPELLINGS, Length) or isinstance(leaf, Marker)


class _Reader(FeatureTemplate):
    """Stands for a leaf in a conjunction. By default its outputs are for each site, unpooled."""

    kind = "window"

    def __init__(self, leaf: FeatureTemplate) -> None:
        self.leaf = leaf

    @property
    def label(self) -> str:
        return self.leaf.label

    def extract(self, *given: Any) -> Iterable[Any]:
        return self.leaf.extract(*given)


class _Whole(_Reader):
    """A built-in template in bulk, or a window template called with x and the segment's slice."""

    def outputs(self, sites: Sites) -> Outputs:
        assert isinstance(sites, Segments)
        if (key := id(self.leaf)) not in sites.shared:
            sites.shared[key] = self._outputs(self.leaf, sites)
        return sites.shared[key]

    def _outputs(self, leaf: FeatureTemplate, segments: Segments) -> Outputs:
        if not _in_bulk(leaf):
            calls = (as_features(leaf.extract(x, place)) for x, place in segments.places)
            return gather(calls, lambda call, problem: segments.error(self.label, call, problem))
        if isinstance(leaf, Length | Marker):
            return leaf.of_segments(segments)
        return spelt(leaf, segments)


class _AtEnd(_Reader):
    """One unit near an end of each arc, in a product with something further away."""

    def __init__(self, leaf: FeatureTemplate, offset: int) -> None:
        if leaf.kind == "joint":
            raise ValueError(
                f"the joint template {leaf.label!r} reads one end of a segment, so it can be "
                "multiplied only by templates that read the same end"
            )
        self.leaf, self.offset, self.first = leaf, offset, _anchor(leaf, offset) == _START

    def outputs(self, sites: Sites) -> Outputs:
        assert isinstance(sites, Segments)
        units, owners, reach = sites.units, sites.lattices.owners, abs(self.offset)
        found = outputs_of(_bare(self.leaf), units)
        wanted = (sites.starts if self.first else sites.stops - 1) + self.offset
        unit = np.clip(wanted, units.bounds[owners], units.bounds[owners + 1] - 1)
        calls = unit if self.leaf.kind == "window" else units.distinct[1][unit]
        # Past an end lie the markers, as further calls that gave one name each.
        markers = [f"_B{n:+d}" for n in range(-reach, reach + 1)]
        names, indptr, values = found.packed()
        calls = np.where(wanted == unit, calls, len(indptr) - 1 + reach + wanted - unit)
        indptr = np.append(indptr, indptr[-1] + 1 + np.arange(len(markers)))
        values = np.append(values, np.ones(len(markers))) if len(values) else values
        rows = SparseRows(indptr, np.arange(indptr[-1]), values).take(calls)
        return Outputs(Names.joined([names, Names.of(markers)]), rows.sizes, rows.values, rows.ids)


@kernel
def _interleave(
    parts: tuple[tuple[Array, Array, Array], ...],
    bounds: Array,
    indptr: Array,
    ids: Array,
    values: Array,
) -> None:
    """For each example in turn, its rows of each part: those between that part's `bounds`."""
    row = size = np.uintp(0)
    for i in range(bounds.shape[1] - 1):
        for run in range(len(parts)):
            (starts, some, amounts), lo, hi = parts[run], bounds[run, i], bounds[run, i + 1]
            first, count = np.uintp(starts[lo]), np.uintp(starts[hi] - starts[lo])
            for r in range(np.uintp(lo + 1), np.uintp(hi + 1)):
                row += np.uintp(1)
                indptr[row] = np.uintp(starts[r]) - first + size
            for e in range(count):
                ids[size + e] = some[first + e]
            for e in range(count if len(values) else np.uintp(0)):
                values[size + e] = amounts[first + e]
            size += count
