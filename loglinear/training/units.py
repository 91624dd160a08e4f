"""A table's numbers are fitted in units of their own scale, and shown in the user's.

Dividing a column by s under the prior l2 is the same model as the prior l2 · s² on the column as
it is. The first suits the solvers, and the second is what a fitted model holds.
"""

import copy
from dataclasses import replace

import numpy as np

from loglinear.encoding.families import INPUT
from loglinear.encoding.space import Space
from loglinear.engine.arrays import Array
from loglinear.engine.rows import ABSENT
from loglinear.features.tabular.template import table_among
from loglinear.inference.model import Model


def scales(space: Space) -> Array | None:
    """For each weight, the scale of its column, or 1. None if the prior follows no scales."""
    table, names = table_among(space.encoder.templates), space.vocabularies[INPUT]
    if table is None or not table.scaled:
        return None
    layout, each = space.problem.layout, np.ones(len(names))
    for column in table.columns or ():
        if column.is_quantity and (attribute := names.find(str(column.name))) != ABSENT:
            each[attribute] = column.scale
    result = np.ones(layout.size)
    layout.split(result)[INPUT][:] = np.repeat(each, np.diff(layout.grids[INPUT].starts))
    return result


def standardised(space: Space, weights: Array) -> Array:
    """Weights in the user's units, in those of the fit."""
    return weights if (factors := scales(space)) is None else weights * factors


def in_own_units(model: Model) -> Model:
    """A model as it was fitted, with its weights and features in the user's units."""
    if (factors := scales(model.space)) is None:
        return model
    encoder = copy.copy(model.space.encoder)
    table = table_among(encoder.templates)
    assert table is not None
    plain = table.changed(standardised=False)
    encoder.templates = [plain if t is table else t for t in encoder.templates]
    encoder.extractors = [
        e._replace(template=plain) if e.template is table else e for e in encoder.extractors
    ]
    space = replace(model.space, encoder=encoder)
    return replace(model, space=space, weights=model.weights / factors)
