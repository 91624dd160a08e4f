"""What a model file says, and the checks that stand between a file and the kernels."""

import contextlib
import dataclasses
import math
from os import PathLike
from typing import Any

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.features.extractor import EDGE, INPUT, JOINT
from loglinear.features.index import Columns, Index, Vocabulary
from loglinear.features.template import FeatureTemplate
from loglinear.models import container
from loglinear.models.building import MAX_LABELS, MAX_LINKED_LABELS, MAX_WEIGHTS
from loglinear.models.container import ModelFileError
from loglinear.models.encoder import Encoder
from loglinear.models.model import Model
from loglinear.models.space import Space
from loglinear.registry import UnknownNameError, from_json, to_json
from loglinear.structures import Structure
from loglinear.training.solve import Result

_FAMILIES = ("bias", "input", "joint", "transition", "edge")


def save(
    path: str | PathLike[str], kind: str, params: dict[str, Any], model: Model, notes: Any
) -> None:
    """Write a model, with those of the estimator's parameters that are not functions."""
    space, arrays = model.predictor.space, {"weights": model.predictor.weights}
    encoder, vocabularies = space.encoder, {}
    # Tf-idf needs the counts of all words, even of those that L1 left without a weight.
    counted = {source.family for source in encoder.sources if source.reweighs}
    for family, (name, grid) in enumerate(zip(_FAMILIES, space.problem.layout.grids, strict=True)):
        names, pairs = encoder.vocabularies.get(family), grid.pairs
        if isinstance(names, Index):
            if model.sparse and pairs is not None and family not in counted:
                used, attributes = np.unique(pairs // grid.columns, return_inverse=True)
                names, pairs = (
                    Index(*names.packed().take(used)),
                    attributes * grid.columns + pairs % grid.columns,
                )
            arrays[f"{name}.names"], arrays[f"{name}.bounds"] = names.arrays()
        elif names is not None:
            vocabularies[name] = {
                "size": names.size,
                "labels": names.labels,
                "hashed": names.hashed,
            }
        if pairs is not None:
            arrays[f"{name}.pairs"] = pairs
        if family in counted:
            arrays[f"{name}.counts"] = space.counts[family]
    saved = {}
    for key, value in params.items():
        if key not in ("features", "structure"):
            with contextlib.suppress(TypeError):
                saved[key] = to_json(value)
    header = {
        "kind": kind,
        "params": saved,
        "own_templates": params["features"] is not None,
        "structure": encoder.structure.spec(),
        "templates": [template.spec() for template in encoder.templates],
        "classes": to_json(space.classes),
        "candidates": encoder.candidates,
        "bias": bool(encoder.bias),
        "matrix": None if encoder.matrix is None else _FAMILIES[encoder.matrix],
        "columns": vocabularies,
        "total": float(space.total),
        "l2": to_json(model.l2),
        "well_formed": model.well_formed,
        "result": to_json(dataclasses.asdict(model.result)),
        "notes": notes,
    }
    container.write(path, header, arrays)


def load(path: str | PathLike[str]) -> tuple[str, dict[str, Any], Model, Any]:
    """The kind of estimator, its parameters, the model and the notes."""
    try:
        header, arrays = container.read(path)
        model = _model(header, arrays)
        params = {key: from_json(value) for key, value in header["params"].items()}
        encoder = model.space.encoder
        params["features"] = encoder.templates if header["own_templates"] else None
        params["structure"] = encoder.structure
        linked = {"MaxEnt": "Enumeration", "CRF": "Chain"}.get(
            header["kind"], encoder.structure.name
        )
        _need(linked == encoder.structure.name, "its structure")
        return header["kind"], params, model, header["notes"]
    except (ModelFileError, UnknownNameError):
        raise
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise ModelFileError(f"{path} is not a valid model: {error!s:.200}") from error


def _need(good: Any, what: str) -> None:
    if not good:
        raise ValueError(f"{what} cannot be right")


def _model(header: dict[str, Any], arrays: dict[str, Array]) -> Model:
    structure = Structure.registry.build(header["structure"])
    templates = [FeatureTemplate.registry.build(spec) for spec in header["templates"]]
    vocabularies = {
        family: _vocabulary(_FAMILIES[family], header, arrays) for family in (INPUT, JOINT, EDGE)
    }
    matrix = header["matrix"] and {"input": INPUT, "joint": JOINT}[header["matrix"]]
    classes, candidates = from_json(header["classes"]), header["candidates"] is True
    encoder = Encoder(
        structure, templates, vocabularies, classes, candidates, header["bias"] is True, matrix
    )
    limit = MAX_LINKED_LABELS if structure.linked else MAX_LABELS
    _need(
        len(encoder.labels) == len(classes) <= limit and (classes or not encoder.has_labels),
        "its labels",
    )
    _need(structure.enumerated or not candidates, "its candidates")
    _need(
        matrix is None or (isinstance(vocabularies[matrix], Columns) and not templates),
        "its matrix",
    )
    _need(matrix != JOINT or candidates, "its matrix")
    for family in encoder.families - {matrix}:
        names = vocabularies[family]
        _need(isinstance(names, Index) or (names.hashed and names.size), "its vocabulary")
    pairs, counts = (
        {
            family: arrays[key]
            for family, name in enumerate(_FAMILIES)
            if (key := f"{name}.{part}") in arrays
        }
        for part in ("pairs", "counts")
    )
    for family in {source.family for source in encoder.sources if source.reweighs}:
        some = counts[family]
        _need(
            some.dtype == float and len(some) == len(vocabularies[family]) and (some >= 0).all(),
            "its counts",
        )
    space, weights = Space(encoder, pairs, counts, float(header["total"])), arrays["weights"]
    _need(0 <= space.total < math.inf, "its counts")
    for grid in space.problem.layout.grids:
        if (some := grid.pairs) is not None and len(some):
            _need(
                some.dtype == np.int64 and (some[1:] > some[:-1]).all(), "the order of its weights"
            )
            _need(
                some[0] >= 0 and int(some[-1]) < grid.attributes * grid.columns,
                "the index of a weight",
            )
    _need(
        weights.dtype.kind == "f" and len(weights) == space.problem.layout.size,
        "the number of weights",
    )
    _need(np.isfinite(weights).all(), "a weight")
    result = Result(**from_json(header["result"]))
    return Model(
        space, weights, result, from_json(header["l2"]), False, header["well_formed"] is True
    )


def _vocabulary(name: str, header: dict[str, Any], arrays: dict[str, Array]) -> Vocabulary:
    if name in header["columns"]:
        columns = Columns(**header["columns"][name])
        _need(
            type(columns.size) is int and 0 <= columns.size <= MAX_WEIGHTS, "the number of columns"
        )
        labels = columns.labels
        _need(
            labels is None
            or [type(label) for label in labels].count(str) == len(labels) == columns.size,
            "a column",
        )
        return columns
    data, bounds = arrays[f"{name}.names"], arrays[f"{name}.bounds"]
    _need(data.dtype == np.uint8 and bounds.dtype == np.int64, "its vocabulary")
    _need(
        bounds[0] == 0 and bounds[-1] == len(data) and (bounds[1:] >= bounds[:-1]).all(),
        "its vocabulary",
    )
    return Index(data, bounds)
