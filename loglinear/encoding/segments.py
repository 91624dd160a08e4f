"""From inputs and their segments to lattices, with gold labels on their sites."""

import operator
from collections.abc import Hashable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from loglinear.encoding.encoded import Encoded
from loglinear.encoding.labels import SETS, allowed_by, numbered
from loglinear.encoding.portions import Portion
from loglinear.engine.arrays import Array, offsets, ranges
from loglinear.engine.rows import SparseRows
from loglinear.structures.arcs import Spans, Texts
from loglinear.structures.lattice import Lattice
from loglinear.structures.lattices import Lattices

Labels = dict[Any, int]
# Arcs of 2 for unknown words make half the lattice that arcs of 4 do. They serve if they miss so
# small a share of the gold segments, in a sample that is large enough to tell.
_FEW_UNKNOWN, _MISSED, _ENOUGH_SEGMENTS = 2, 0.005, 2000
_UNITS_AT_ONCE = 1 << 15  # enough to share out the work of a template, with few arcs in memory


class Given(NamedTuple):
    """The segments whose ends are known, over the units of all texts; `whole` if that is all."""

    starts: Array
    stops: Array
    labels: list[Any]
    whole: bool

    @classmethod
    def of(cls, texts: Texts, outputs: Sequence[Any]) -> "Given":
        """Checked. A stretch that is not known has the label `...`."""
        each = list(map(_segments, outputs, texts.numbers))
        owners = np.repeat(np.arange(len(each)), list(map(len, each)))
        segments = list(chain.from_iterable(each))
        starts, stops = np.array([s[:2] for s in segments], np.int64).reshape(-1, 2).T
        order, sizes = np.lexsort((starts, owners)), np.diff(texts.bounds)
        starts, stops = starts[order], stops[order]
        reached = np.where(np.diff(owners, prepend=-1) > 0, 0, np.roll(stops, 1))
        for wrong, problem in (
            ((starts < 0) | (stops > sizes[owners]), "lies outside x"),
            (stops <= starts, "is empty"),
            (starts < reached, "overlaps the one before"),
            (starts > reached, f"leaves a gap before it{_COVER}"),
        ):
            if wrong.any():
                segment, number = (
                    segments[order[wrong.argmax()]],
                    texts.numbers[owners[wrong.argmax()]],
                )
                raise ValueError(f"example {number}: the segment {segment!r:.80} {problem}")
        covered = np.bincount(owners, stops - starts, len(each))
        if (short := covered < sizes).any():
            i = short.argmax()
            raise ValueError(
                f"example {texts.numbers[i]}: the segments end at {covered[i]:.0f}, "
                f"but x has the length {sizes[i]}{_COVER}"
            )
        labels = [segments[i][2] for i in order.tolist()]
        known = np.array([label is not ... for label in labels], bool)
        starts, stops = ((ends + texts.bounds[owners])[known] for ends in (starts, stops))
        whole = bool((stops - starts).sum() == texts.bounds[-1])
        return cls(starts, stops, [label for label in labels if label is not ...], whole)


_COVER = ': segments must cover x, so label the rest too, as "O" say, or as ... if it is not known'


def _segments(y: Any, number: int) -> list[tuple[int, int, Any]]:
    try:
        if isinstance(y, str | bytes | dict):
            raise TypeError
        return [(operator.index(start), operator.index(stop), label) for start, stop, label in y]
    except (TypeError, ValueError):
        raise TypeError(
            f"example {number}: expected a list of (start, stop, label), not {y!r:.60}"
        ) from None


def _members(label: Any) -> list[Hashable]:
    return list(label) if isinstance(label, SETS) else [] if label is None else [label]


def lattices_of(
    structure: Lattice, portion: Portion, known: Labels, learn: bool
) -> tuple[Lattices, Encoded]:
    """A portion's lattices, and all but its features. Gold segments are always among the arcs."""
    texts = Texts(portion.inputs, portion.numbers)
    given = None if portion.outputs is None else Given.of(texts, portion.outputs)
    lattices = structure.lattices(texts, None if learn else known, given and Spans(*given[:2]))
    encoded = Encoded([], lattices.bounds, portion.weights, np.empty(0, np.int64))
    if given is not None:
        _label(encoded, lattices, given, known, learn)
    encoded.graph = lattices.graph
    if lattices.labels:
        encoded.graph = lattices.limited(
            allowed_by(known, list(lattices.labels.values()), learn)[0]
        )
    return lattices, encoded


def _label(encoded: Encoded, lattices: Lattices, given: Given, known: Labels, learn: bool) -> None:
    texts, arcs = lattices.texts, lattices.find(given.starts, given.stops)
    sites = lattices.sites_of(arcs)
    if lattices.labels:
        for arc, label in zip(arcs.tolist(), given.labels, strict=True):
            if _ruled_out(lattices, arc, label):
                lattices.labels[arc] += _members(label)
    if given.whole and {type(None), *SETS}.isdisjoint(map(type, given.labels)):
        gold = numbered(known, given.labels, learn)
    else:
        rows, gold = allowed_by(known, given.labels, learn)
        encoded.allowed = lattices.placed(rows, sites)
        lattices.graph = lattices.graph._replace(barred=_barred(lattices, given, arcs))
    encoded.gold = np.full(lattices.bounds[-1], -1)
    encoded.gold[sites] = np.maximum(gold, -1)
    encoded.possible = np.ones(len(texts.numbers), bool)
    encoded.possible[lattices.owners[arcs[gold == -2]]] = False
    if learn and not encoded.possible.all():
        raise ValueError(
            f"example {texts.numbers[encoded.possible.argmin()]} has an empty set of labels: "
            "write None for a label that is not known"
        )


def _ruled_out(lattices: Lattices, arc: int, label: Any) -> bool:
    limit = lattices.labels.get(arc)
    return limit is not None and label is not None and set(limit).isdisjoint(_members(label))


def _barred(lattices: Lattices, given: Given, arcs: Array) -> Array:
    """The sites of the arcs that overlap a given segment without being it."""
    fixed = np.zeros(lattices.texts.bounds[-1], bool)
    fixed[ranges(given.starts, given.stops - given.starts)] = True
    before = offsets(fixed)
    crosses = before[lattices.stops] > before[lattices.starts]
    crosses[arcs] = False
    Lattices(
        lattices.texts, [Spans(lattices.starts[~crosses], lattices.stops[~crosses])]
    )  # a path?
    barred = np.zeros(lattices.bounds[-1], bool)
    barred[lattices.sites_of(np.flatnonzero(crosses))[1]] = True
    return barred


def narrowed(structure: Lattice, sample: Portion) -> Lattice:
    """With fewer arcs for unknown words, if the sample shows that its lexicon hardly needs them."""
    if not structure.has_lexicon or sample.outputs is None:
        return structure
    narrow = Lattice(structure.arcs, _FEW_UNKNOWN)
    off = _off(narrow, sample)[1]
    return narrow if len(off) >= _ENOUGH_SEGMENTS and off.mean() < _MISSED else structure


def off_the_lattice(structure: Lattice, portion: Portion) -> Array:
    """For each example, whether a gold segment is one that prediction could not choose."""
    owners, off = _off(structure, portion)
    return np.bincount(owners[off], minlength=len(portion.numbers)) > 0


def _off(structure: Lattice, portion: Portion) -> tuple[Array, Array]:
    """For each gold segment: its example, and whether the lattice lacks it."""
    texts = Texts(portion.inputs, portion.numbers)
    given = Given.of(texts, portion.outputs)
    lattices = structure.lattices(texts, None, Spans(*given[:2]))
    arcs = lattices.find(given.starts, given.stops)
    limited = [
        _ruled_out(lattices, *pair) for pair in zip(arcs.tolist(), given.labels, strict=True)
    ]
    return lattices.owners[arcs], lattices.added()[arcs] | np.array(limited, bool)


def checked(portion: Portion) -> Portion:
    """Itself, with each y a list of tuples that covers its x."""
    outputs = list(map(_segments, portion.outputs, portion.numbers))
    Given.of(Texts(portion.inputs, portion.numbers), outputs)
    return portion._replace(outputs=outputs)


def in_pieces(portion: Portion) -> Iterator[Portion]:
    """Portions of a bounded number of units, since each unit may start many arcs."""
    pieces = Texts(portion.inputs, portion.numbers).bounds[:-1] // _UNITS_AT_ONCE
    if not pieces[-1]:
        yield portion
    else:
        cuts = np.flatnonzero(np.diff(pieces)) + 1
        yield from map(portion.take, np.split(np.arange(len(pieces)), cuts))


def with_gaps_filled(portion: Portion) -> Portion:
    """With `...` for each stretch that the outputs leave out. An output may be None."""
    outputs = []
    for x, y, number in zip(portion.inputs, portion.outputs, portion.numbers, strict=True):
        given = sorted([] if y is None else _segments(y, number), key=operator.itemgetter(0))
        ends = [0, *(end for segment in given for end in segment[:2]), len(x)]
        gaps = zip(ends[::2], ends[1::2], strict=True)
        outputs.append(given + [(a, b, ...) for a, b in gaps if a < b <= len(x)])
    return portion._replace(outputs=outputs)


def gold_as_allowed(encoded: Encoded, portion: Portion) -> Encoded:
    """With the gold segments as the only ones that may be predicted."""
    assert encoded.graph is not None and encoded.possible is not None
    if not encoded.possible.all():
        number = portion.numbers[encoded.possible.argmin()]
        raise ValueError(f"example {number}: allowed has a segment that names no known label")
    if encoded.allowed is None:
        labelled = encoded.gold >= 0
        encoded.allowed = SparseRows(offsets(labelled), encoded.gold[labelled].astype(np.uint32))
        encoded.graph = encoded.graph._replace(barred=encoded.graph.is_arc & ~labelled)
    return encoded
