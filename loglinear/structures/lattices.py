"""From the arcs that sources propose, and those of given segments, to a `Graph`."""

from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.engine.jit import kernel
from loglinear.engine.rows import SparseRows
from loglinear.structures.arcs import Spans, Texts, require_arcs
from loglinear.structures.graph import Graph


class Lattices:
    """The different arcs of some texts, in order of stop and then of start.

    `starts` and `stops` count units from the first text's. `labels` has those of each arc that
    limits them. `bounds` says where each text's sites start, and `arc_bounds` its arcs.
    """

    def __init__(self, texts: Texts, proposed: Sequence[Spans], gold: Spans | None = None) -> None:
        require_arcs(sum(len(spans.starts) for spans in proposed))
        self.texts, each = texts, [_keys(spans.starts, spans.stops) for spans in proposed]
        self._proposed = each
        keys = np.concatenate(each if gold is None else [*each, _keys(gold.starts, gold.stops)])
        limits = _limits(proposed, each)
        keys.sort()
        self._keys = keys[np.append(True, keys[1:] != keys[:-1])[: len(keys)]]
        self.starts, self.stops = self._keys & 0xFFFFFFFF, self._keys >> 32
        places = np.searchsorted(self._keys, np.fromiter(limits, np.int64)).tolist()
        self.labels = dict(zip(places, limits.values(), strict=True))
        self.arc_bounds = np.searchsorted(self.stops, texts.bounds, "right")
        self.bounds = 2 * texts.bounds + self.arc_bounds
        ends = np.empty((2, self.bounds[-1]), np.int32)
        reached = np.empty(texts.bounds[-1] + 1, bool)
        self.graph = Graph(np.diff(texts.bounds), ends[0], ends[1])
        stuck, at = _lay_out(texts.bounds, self.arc_bounds, self.starts, self.stops, ends, reached)
        if stuck >= 0:
            raise ValueError(
                f"example {texts.numbers[stuck]} has no path: its arcs lead no further than "
                f"position {at} of {self.graph.lengths[stuck]}"
            )

    def find(self, starts: Array, stops: Array) -> Array:
        """The number of the arc with each start and stop, or −1."""
        wanted = _keys(starts, stops)
        places = np.minimum(np.searchsorted(self._keys, wanted), len(self._keys) - 1)
        return np.where(self._keys[places] == wanted, places, -1)

    def added(self) -> Array:
        """The numbers of the gold arcs that nothing proposed."""
        return np.flatnonzero(~np.isin(self._keys, np.concatenate(self._proposed)))

    @cached_property
    def owners(self) -> Array:
        """The text that each arc lies in."""
        return np.repeat(np.arange(len(self.bounds) - 1), np.diff(self.arc_bounds))

    def sites_of(self, arcs: Array) -> Array:
        """Three rows: the sites of each arc's start, of the arc itself, and of its end."""
        owners, units = self.owners[arcs], self.texts.bounds
        return np.array(
            [
                self.starts[arcs] + units[owners] + self.arc_bounds[owners],
                arcs + units[owners] + units[owners + 1],
                self.stops[arcs] - 1 + units[owners + 1] + self.arc_bounds[owners + 1],
            ]
        )

    def placed(self, rows: SparseRows, sites: Array) -> SparseRows:
        """A row for each site: row r at those in column r of `sites`, and elsewhere none."""
        sources = np.full(self.bounds[-1], rows.height)
        sources[sites] = np.arange(rows.height)
        return rows._replace(indptr=np.append(rows.indptr, rows.indptr[-1])).take(sources)

    def limited(self, numbers: SparseRows) -> Graph:
        """The graph with its limits, given the numbers of each entry of `labels`."""
        sites = self.sites_of(np.fromiter(self.labels, np.int64))[1]
        return self.graph._replace(limits=self.placed(numbers, sites))


def _keys(starts: Array, stops: Array) -> Array:
    return stops << 32 | starts


def _limits(proposed: Sequence[Spans], keys: list[Array]) -> dict[int, list[Hashable]]:
    """By key. An arc that is proposed twice may take the labels of either."""
    limits: dict[int, list[Hashable]] = {}
    if any(spans.labels for spans in proposed):
        pairs = list(zip(proposed, (some.tolist() for some in keys), strict=True))
        free = {k for spans, some in pairs for i, k in enumerate(some) if i not in spans.labels}
        for spans, some in pairs:
            for index, labels in spans.labels.items():
                if some[index] not in free:
                    limits.setdefault(some[index], []).extend(labels)
    return limits


@kernel
def _lay_out(
    units: Array, arcs: Array, starts: Array, stops: Array, ends: Array, reached: Array
) -> tuple[int, int]:
    """Write each site's start and stop. Return a text with no path and how far it gets, or −1."""
    site = 0
    for i in range(len(units) - 1):
        first, n, furthest = units[i], units[i + 1] - units[i], 0
        last = site + n + arcs[i + 1] - arcs[i]
        reached[0] = True
        for u in range(n):
            ends[0, site + u], ends[1, site + u], reached[u + 1] = u, -1, False
            ends[0, last + u], ends[1, last + u] = -1, u + 1
        site += n
        for arc in range(np.uintp(arcs[i]), np.uintp(arcs[i + 1])):
            start, stop = np.uintp(starts[arc] - first), np.uintp(stops[arc] - first)
            ends[0, np.uintp(site)], ends[1, np.uintp(site)] = start, stop
            if reached[start]:
                reached[stop], furthest = True, stops[arc] - first
            site += 1
        if furthest < n:
            return i, furthest
        site += n
    return -1, 0
