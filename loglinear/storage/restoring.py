"""From a model file to a model, through the checks that stand between a file and the kernels."""

import math
import re
from os import PathLike
from typing import Any

import numpy as np

from loglinear.encoding.encoder import Encoder
from loglinear.encoding.families import FAMILIES, INPUT, JOINT, TEMPLATED
from loglinear.encoding.space import Space
from loglinear.engine.arrays import Array
from loglinear.engine.layout import Grid
from loglinear.features.index import Columns, Index, Vocabulary
from loglinear.features.template import FeatureTemplate
from loglinear.inference.model import Model
from loglinear.inference.result import Result
from loglinear.limits import MAX_LABELS, MAX_LINKED_LABELS, MAX_WEIGHTS
from loglinear.registry import ArrayStore, UnknownNameError, from_json
from loglinear.storage import container
from loglinear.storage.container import ModelFileError
from loglinear.storage.migration import Arrays, Header
from loglinear.structures import Structure

_STRUCTURES = {"MaxEnt": "Enumeration", "CRF": "Chain"}
_MALFORMED = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    OverflowError,
    RecursionError,
    re.error,
)


def load(path: str | PathLike[str]) -> tuple[str, dict[str, Any], Model, Any]:
    """The kind of estimator, its parameters, the model and the notes."""
    try:
        header, arrays = container.read(path)
        model = _model(header, arrays)
        params = _params(header, ArrayStore(arrays), model.space.encoder)
        return header["kind"], params, model, header["notes"]
    except (ModelFileError, UnknownNameError):
        raise
    except _MALFORMED as error:
        raise ModelFileError(f"{path} is not a valid model: {error!s:.200}") from error


def _need(good: Any, what: str) -> None:
    if not good:
        raise ValueError(f"{what} cannot be right")


def _params(header: Header, store: ArrayStore, encoder: Encoder) -> dict[str, Any]:
    params = {key: from_json(value, store) for key, value in header["params"].items()}
    _need(isinstance(params.get("n_jobs"), int | None), "n_jobs")
    name = "Enumeration" if encoder.candidates else encoder.structure.name
    _need(_STRUCTURES.get(header["kind"], name) == name, "its structure")
    features = encoder.templates if header["own_templates"] else None
    return {**params, "features": features, "structure": encoder.structure}


def _model(header: Header, arrays: Arrays) -> Model:
    encoder, total, weights = _encoder(header, arrays), float(header["total"]), arrays["weights"]
    _need(0 <= total < math.inf, "its counts")
    counts = {family: arrays[f"{FAMILIES[family].name}.counts"] for family in encoder.reweighed}
    for family, some in counts.items():
        _need(some.dtype == float and len(some) == len(encoder.vocabularies[family]), "its counts")
        _need(((some >= 0) & (some < math.inf)).all(), "its counts")
    whole, pairs = Space(encoder, {}, counts, total), {}
    for family, grid in enumerate(whole.problem.layout.grids):
        listed = _pairs(FAMILIES[family].name, grid, whole.vocabularies[family].hashed, arrays)
        if listed is not None:
            pairs[family] = listed
    space = Space(encoder, pairs, counts, total)
    _need(len(weights) == space.problem.layout.size, "the number of weights")
    _need(weights.dtype.kind == "f" and np.isfinite(weights).all(), "a weight")
    result, l2 = Result(**from_json(header["result"])), from_json(header["l2"])
    return Model(space, weights, result, l2, well_formed=header["well_formed"] is True)


def _encoder(header: Header, arrays: Arrays) -> Encoder:
    store = ArrayStore(arrays)
    structure = Structure.registry.build(header["structure"], store)
    templates = [FeatureTemplate.registry.build(spec, store) for spec in header["templates"]]
    vocabularies = {f: _vocabulary(FAMILIES[f].name, header, arrays) for f in TEMPLATED}
    matrix = {None: None, "input": INPUT, "joint": JOINT}[header["matrix"]]
    classes = from_json(header["classes"])
    candidates, bias = header["candidates"] is True, header["bias"] is True
    encoder = Encoder(structure, templates, vocabularies, classes, bias, matrix)
    limit = MAX_LINKED_LABELS if structure.linked else MAX_LABELS
    _need(int(encoder.has_labels) <= len(encoder.labels) == len(classes) <= limit, "its labels")
    _need(candidates == encoder.candidates, "its candidates")
    _need(matrix is None or (not templates and (matrix == INPUT or candidates)), "its matrix")
    for family, names in vocabularies.items():
        if family == matrix:
            _need(isinstance(names, Columns) and not names.hashed, "its matrix")
        elif isinstance(names, Columns):  # hash buckets, or nothing for a family not in use
            _need(names.hashed if names.size else family not in encoder.families, "its vocabulary")
    return encoder


def _vocabulary(name: str, header: Header, arrays: Arrays) -> Vocabulary:
    if name in header["columns"]:
        columns = Columns(**header["columns"][name])
        _need(type(columns.size) is int and 0 <= columns.size <= MAX_WEIGHTS, "a count of columns")
        if (labels := columns.labels) is not None:
            _need(type(labels) is list and len(labels) == columns.size, "a count of columns")
            _need(all(type(label) is str for label in labels), "the name of a column")
        return columns
    if f"{name}.names" not in arrays:  # a family that is newer than the file
        return Columns(0)
    data, bounds = arrays[f"{name}.names"], arrays[f"{name}.bounds"]
    _need(data.dtype == np.uint8 and bounds.dtype == np.int64, "its vocabulary")
    _need(bounds[0] == 0 and bounds[-1] == len(data), "its vocabulary")
    _need((bounds[1:] >= bounds[:-1]).all(), "its vocabulary")
    return Index(data, bounds)


def _pairs(name: str, grid: Grid, hashed: bool, arrays: Arrays) -> Array | None:
    """Which of a whole grid's pairs have weights; None for all."""
    if grid.dense:
        mask = arrays.get(f"{name}.mask")
        return None if mask is None else _places(mask, grid.size)
    if (pairs := arrays.get(f"{name}.pairs")) is None:
        return None
    _need(pairs.dtype == np.int64 and (pairs[1:] > pairs[:-1]).all(), "the order of its weights")
    _need(not len(pairs) or 0 <= int(pairs[0]) <= int(pairs[-1]) < grid.size, "a weight's index")
    if not hashed:
        return pairs
    buckets = _places(arrays[f"{name}.buckets"], grid.attributes)
    return buckets[pairs // grid.columns] * grid.columns + pairs % grid.columns


def _places(bits: Array, size: int) -> Array:
    _need(bits.dtype == np.uint8 and len(bits) == -(-size // 8), "the length of a mask")
    return np.flatnonzero(np.unpackbits(bits, count=size))
