"""Vectors over a model's weights, as mappings with readable keys."""

from collections.abc import ItemsView, Iterator, Mapping, ValuesView
from typing import Any

import numpy as np

from loglinear.encoding.families import FAMILIES
from loglinear.encoding.space import Space
from loglinear.engine.arrays import Array
from loglinear.engine.rows import ABSENT

Key = tuple[Any, ...]
_AT_ONCE = 1 << 16


def keys_at(space: Space, places: Array) -> list[Key]:
    """The keys (name, *labels) of the weights at some places in w."""
    layout = space.problem.layout
    keys: list[Key] = [()] * len(places)
    families = np.searchsorted(layout.starts, places, "right") - 1
    for family in np.unique(families).tolist():
        entries, grid = np.flatnonzero(families == family), layout.grids[family]
        attributes, columns = np.divmod(
            grid.pairs_at(places[entries] - layout.starts[family]), grid.columns
        )
        distinct, which = np.unique(attributes, return_inverse=True)
        names = space.vocabularies[family].names(distinct)
        parts = [
            [names[n] for n in which.tolist()],
            *FAMILIES[family].labels_at(space.encoder, columns),
        ]
        for entry, key in zip(entries.tolist(), zip(*parts, strict=True), strict=True):
            keys[entry] = key
    return keys


class Weights(Mapping[Key, float]):
    """A read-only mapping from (name, *labels) to a number. Names are built only when asked for."""

    def __init__(self, space: Space, vector: Array) -> None:
        self._space, self._vector = space, vector

    def __len__(self) -> int:
        return len(self._vector)

    def __iter__(self) -> Iterator[Key]:
        for start in range(0, len(self), _AT_ONCE):
            yield from keys_at(self._space, np.arange(start, min(start + _AT_ONCE, len(self))))

    def __getitem__(self, key: Key) -> float:
        space, layout = self._space, self._space.problem.layout
        name, *labels = key if isinstance(key, tuple) and key else [None]
        for family, grid, start in zip(FAMILIES, layout.grids, layout.starts, strict=False):
            if not (grid.size and isinstance(name, str) and family.arity == len(labels)):
                continue
            attribute = space.vocabularies[family.number].find(name)
            if (
                attribute != ABSENT
                and (column := family.column_of(space.encoder, labels)) is not None
            ):
                place = grid.find(np.array([attribute * grid.columns + column]))[0]
                if place >= 0:
                    return float(self._vector[start + place])
        raise KeyError(key)

    def values(self) -> ValuesView[float]:
        return _Values(self)

    def items(self) -> ItemsView[Key, float]:
        return _Items(self)

    def __repr__(self) -> str:
        shown = dict(
            zip(keys_at(self._space, np.arange(min(len(self), 8))), self.values(), strict=False)
        )
        return repr(shown) if len(self) <= 8 else f"{repr(shown)[:-1]}, … {len(self):,} in all}}"


class _Values(ValuesView[float]):
    _mapping: Weights

    def __iter__(self) -> Iterator[float]:
        return map(float, self._mapping._vector)


class _Items(ItemsView[Key, float]):
    _mapping: Weights

    def __iter__(self) -> Iterator[tuple[Key, float]]:
        return zip(self._mapping, self._mapping.values(), strict=True)
