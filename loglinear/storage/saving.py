"""What a model file says. `container` writes the bytes, and `restoring` reads a model back."""

import contextlib
import dataclasses
from os import PathLike
from typing import Any

import numpy as np

from loglinear.encoding.families import FAMILIES
from loglinear.encoding.space import Space
from loglinear.engine.arrays import Array
from loglinear.features.index import Columns, Index
from loglinear.inference.model import Model
from loglinear.registry import ArrayStore, to_json
from loglinear.storage import container


def save(
    path: str | PathLike[str], kind: str, params: dict[str, Any], model: Model, notes: Any
) -> None:
    """Write a model, with those of the estimator's parameters that are not functions."""
    space, arrays = model.predictor.space, {"weights": model.predictor.weights}
    encoder, store = space.encoder, ArrayStore()
    for family in FAMILIES:
        parts = _arrays(space, family.number, model.sparse)
        arrays |= {f"{family.name}.{part}": array for part, array in parts.items()}
    header = {
        "kind": kind,
        "params": _plain(params, store),
        "own_templates": params["features"] is not None,
        "structure": encoder.structure.spec(store),
        "templates": [template.spec(store) for template in encoder.templates],
        "classes": to_json(space.classes),
        "candidates": encoder.candidates,
        "bias": bool(encoder.bias),
        "matrix": None if encoder.matrix is None else FAMILIES[encoder.matrix].name,
        "columns": {
            FAMILIES[family].name: {
                "size": names.size,
                "labels": names.labels,
                "hashed": names.hashed,
            }
            for family, names in encoder.vocabularies.items()
            if isinstance(names, Columns)
        },
        "total": float(space.total),
        "l2": to_json(model.l2),
        "well_formed": model.well_formed,
        "result": to_json(dataclasses.asdict(model.result)),
        "notes": notes,
    }
    container.write(path, header, arrays | store.arrays)


def _plain(params: dict[str, Any], store: ArrayStore) -> dict[str, Any]:
    saved = {}
    for key, value in params.items():
        if key not in ("features", "structure"):
            with contextlib.suppress(TypeError):
                saved[key] = to_json(value, store)
    return saved


def _arrays(space: Space, family: int, pruned: bool) -> dict[str, Array]:
    """The vocabulary, pairs and counts of one family.

    Whatever takes memory in a loaded model takes at least a bit here: each cell of a dense table,
    and each hash bucket. So a small file cannot describe a huge model.
    """
    grid, names = space.problem.layout.grids[family], space.encoder.vocabularies.get(family)
    arrays, pairs = {}, grid.pairs
    # Tf-idf needs the counts of all words, even of those that L1 left without a weight.
    if counted := family in space.encoder.reweighed:
        arrays["counts"] = space.counts[family]
    if pairs is not None and grid.dense:
        return {**arrays, "mask": _bits(pairs, grid.attributes * grid.columns)}
    droppable = pruned and not counted and isinstance(names, Index)
    if pairs is not None and names is not None and (droppable or names.hashed):
        used, ranks = np.unique(pairs // grid.columns, return_inverse=True)
        pairs = ranks * grid.columns + pairs % grid.columns
        if isinstance(names, Index):
            names = Index(*names.packed().take(used))
        else:
            arrays["buckets"] = _bits(used, len(names))
    if isinstance(names, Index):
        arrays["names"], arrays["bounds"] = names.arrays()
    return arrays if pairs is None else {**arrays, "pairs": pairs}


def _bits(places: Array, size: int) -> Array:
    flags = np.zeros(size, bool)
    flags[places] = True
    return np.packbits(flags)
