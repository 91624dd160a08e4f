"""Labellings: a label number for each site or, in `Subsets`, a row of them. −1 is no label."""

import numpy as np

from loglinear.engine.arrays import Array


def labelled(gold: Array) -> tuple[Array, Array]:
    """The site of each label that is given, and the label."""
    places = np.nonzero(gold >= 0)
    return places[0], gold[places]


def joined(golds: list[Array]) -> Array:
    """Labellings end to end."""
    if golds[0].ndim > 1:
        most = max(gold.shape[1] for gold in golds)
        golds = [np.pad(g, ((0, 0), (0, most - g.shape[1])), constant_values=-1) for g in golds]
    return np.concatenate(golds)


def in_rows(numbers: Array, bounds: Array) -> Array:
    """A row for each run of numbers."""
    sizes = np.diff(bounds)
    rows = np.full((len(sizes), sizes.max(initial=1)), -1)
    rows[np.arange(rows.shape[1]) < sizes[:, None]] = numbers
    return rows
