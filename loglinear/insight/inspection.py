"""Rank and group a model's weights. All of it works on vectors: only the winners get names."""

from typing import Any, NamedTuple

import numpy as np

from loglinear.encoding.families import FAMILIES, INPUT
from loglinear.encoding.space import Space
from loglinear.engine.arrays import Array
from loglinear.features.index import Index, Vocabulary
from loglinear.features.names import Names
from loglinear.inference.model import Model
from loglinear.inference.weights import Key, keys_at

Ranking = list[tuple[Key, float]]


class TemplateWeights(NamedTuple):
    """How many weights a template has, how many are not zero, and the mean and largest |w|."""

    name: str
    weights: int
    non_zero: int
    mean: float
    largest: float


def largest(values: Array, top: int) -> Array:
    """The places of the `top` largest values, largest first."""
    if top < 1:
        raise ValueError(f"top must be a whole number from 1, not {top!r}")
    places = np.argpartition(values, -top)[-top:] if top < len(values) else np.arange(len(values))
    return places[np.lexsort((places, -values[places]))]


def strongest(model: Model, family: int, top: int, sign: int = 0) -> Ranking:
    """A family's highest weights (`sign` 1), its lowest (−1), or those farthest from zero (0)."""
    layout = model.space.problem.layout
    w = layout.split(model.weights)[family]
    strength = sign * w if sign else np.abs(w)
    places = largest(strength, top)
    return _named(model, places[strength[places] > 0] + layout.starts[family])


def strongest_by_label(model: Model, top: int) -> dict[Any, Ranking]:
    """The input features that speak most for each label, for the labels that have any."""
    layout = model.space.problem.layout
    grid, w = layout.grids[INPUT], layout.split(model.weights)[INPUT]
    positive = np.flatnonzero(w > 0)
    # A stable sort of small integers is a radix sort.
    labels = (grid.pairs_at(positive) % grid.columns).astype(np.min_scalar_type(grid.columns))
    groups = np.split(positive[np.argsort(labels, stable=True)], np.bincount(labels).cumsum())
    return {
        label: _named(model, places[largest(w[places], top)] + layout.starts[INPUT])
        for label, places in zip(model.space.classes, groups, strict=False)
        if len(places)
    }


def by_template(model: Model) -> list[TemplateWeights]:
    """The weights of each template, family by family."""
    space, found = model.space, []
    layout = space.problem.layout
    for family, (grid, w) in enumerate(zip(layout.grids, layout.split(model.weights), strict=True)):
        if not grid.size:
            continue
        names, numbers = _templates(family, space.vocabularies[family])
        owners, sizes = np.repeat(numbers, np.diff(grid.starts)), np.abs(w)
        counts, non_zero, sums = (
            np.bincount(owners, amounts, len(names)) for amounts in (None, sizes > 0, sizes)
        )
        maxima = np.zeros(len(names), sizes.dtype)
        np.maximum.at(maxima, owners, sizes)
        found += [
            TemplateWeights(name, int(count), int(kept), float(total / count), float(most))
            for name, count, kept, total, most in zip(
                names, counts, non_zero, sums, maxima, strict=True
            )
            if count
        ]
    return found


def weights_of_templates(space: Space) -> dict[str, Array]:
    """The places of each template's weights, leaving out the bias and the transitions."""
    layout, found = space.problem.layout, dict[str, Array]()
    for family, grid in enumerate(layout.grids):
        if grid.size and FAMILIES[family].templated:
            names, numbers = _templates(family, space.vocabularies[family])
            owners = np.repeat(numbers, np.diff(grid.starts))
            order = np.argsort(owners, stable=True) + layout.starts[family]
            for name, places in zip(
                names, np.split(order, np.bincount(owners).cumsum()), strict=False
            ):
                if len(places):
                    found[name] = np.append(found.get(name, places[:0]), places)
    return found


def _templates(family: int, vocabulary: Vocabulary) -> tuple[list[str], Array]:
    """The templates' names, and the number of each attribute's: its name up to the first colon."""
    if not isinstance(vocabulary, Index):
        given = "(hashed)" if vocabulary.hashed else "(columns)"
        name = given if FAMILIES[family].templated else FAMILIES[family].name
        return [name], np.zeros(len(vocabulary), np.int64)
    data, starts, ends = vocabulary.packed()
    colons = np.append(np.flatnonzero(data == ord(":")), len(data))
    cuts = colons[np.searchsorted(colons, starts)]
    heads = Names(data, starts, np.where(cuts < ends, cuts, starts))
    _, first, numbers = np.unique(heads.keys(), return_index=True, return_inverse=True)
    return [name or "(no template)" for name in heads.picked(first).strings()], numbers


def _named(model: Model, places: Array) -> Ranking:
    return list(zip(keys_at(model.space, places), model.weights[places].tolist(), strict=True))
