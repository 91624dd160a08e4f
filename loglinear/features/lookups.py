"""In a finished vocabulary, a term of one factor is looked up once for each distinct token."""

from collections.abc import Callable

import numpy as np

from loglinear.engine.arrays import Array, offsets, ranges
from loglinear.engine.jit import kernel
from loglinear.engine.rows import ABSENT, ONES, SparseRows
from loglinear.engine.vectors import item
from loglinear.features.combinations import Located, Terms, Window, compose, locate

_NONE = np.empty(0, np.int64)


class Lookups:
    """Terms of input templates that give one name each, split into single factors and the rest.

    A *table* has a row for each marker, then for each distinct token, with an id for each single.
    """

    def __init__(self, terms: Terms) -> None:
        single = np.diff(terms.spans) == 1
        self.singles, self._others = _some(terms, single), _some(terms, ~single)
        shifts, which = np.unique(self.singles.factors[:, 1], return_inverse=True)
        factors = np.column_stack([0 * shifts, shifts, 0 * shifts])
        self._shifts = terms._replace(factors=factors)  # which row each offset reads
        self.markers = 2 * terms.reach + 1
        # For each term, its column among the singles or the others, and its offset's number or −1.
        self._sources = np.full((len(single), 2), -1)
        self._sources[:, 0] = np.where(single, single.cumsum(), (~single).cumsum()) - 1
        self._sources[single, 1] = which

    def table_keys(self, atoms: Array, firsts: Array, span: tuple[int, int]) -> Array:
        """The keys of some rows of the table."""
        rows = np.arange(*span)
        read = rows + (firsts[self.singles.factors[:, :1]] - self.markers)
        markers = rows[: max(self.markers - span[0], 0)]
        read[:, : len(markers)] = markers
        return _keys(self.singles, read, atoms)

    def rows(
        self,
        table: Array,
        atoms: Array,
        window: Window,
        sites: int,
        ids_of: Callable[[Array], Array],
    ) -> SparseRows:
        """The known ids of some sites, in the order of the terms."""
        rows = np.empty((len(self._shifts.factors), sites), np.int64)
        locate(self._shifts, window._replace(firsts=np.array([self.markers])), rows)
        read = np.empty((len(self._others.factors), sites), np.int64)
        locate(self._others, window, read)
        others = ids_of(_keys(self._others, read, atoms)).reshape(sites, len(self._others.heads))
        indptr, ids = np.empty(sites + 1, np.int64), np.empty(sites * len(self._sources), np.uint32)
        _gather(self._sources, table, rows, others, indptr, ids)
        return SparseRows(indptr, ids[: indptr[-1]])


def _some(terms: Terms, chosen: Array) -> Terms:
    sizes = np.diff(terms.spans)[chosen]
    factors = terms.factors[ranges(terms.spans[:-1][chosen], sizes)]
    return terms._replace(heads=terms.heads[chosen], spans=offsets(sizes), factors=factors)


def _keys(terms: Terms, read: Array, atoms: Array) -> Array:
    keys = np.empty(read.shape[1] * len(terms.heads), np.int64)
    compose(terms, Located(read, _NONE, _NONE), atoms, ONES, keys, ONES)
    return keys


@kernel
def _gather(
    sources: Array, table: Array, rows: Array, others: Array, indptr: Array, ids: Array
) -> None:
    size = indptr[0] = 0
    sites = len(others)
    for site in range(sites):
        for term in range(len(sources)):
            column, shift = item(sources, 2 * term), item(sources, 2 * term + 1)
            if shift < 0:
                found = item(others, site * others.shape[1] + column)
            else:
                found = item(table, item(rows, shift * sites + site) * table.shape[1] + column)
            ids[np.uintp(size)] = found
            size += found != ABSENT
        indptr[site + 1] = size
