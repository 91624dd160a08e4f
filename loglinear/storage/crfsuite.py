"""CRFsuite's model files.

"lCRF" | size | "FOMC" | version | unused | labels | attributes | the offsets of five chunks:

FEAT        a count, then (kind, source, label, weight) for each weight that is not 0
CQDB, CQDB  the names of the labels, and of the attributes
LFRF, AFRF  a count, then for each label or attribute the file offset of a list of its weights

Each chunk opens with its name and size. The file has no checksum, but it says all except the
weights' values and labels twice, so the reader checks one telling against the other.
"""

import math
import struct
from typing import NamedTuple

import numpy as np

from loglinear.encoding.encoder import Encoder
from loglinear.encoding.families import INPUT, TRANSITION
from loglinear.encoding.space import Space
from loglinear.engine.arrays import Array, offsets, ranges
from loglinear.features.fields import Given
from loglinear.features.index import Index
from loglinear.features.names import Names
from loglinear.inference.model import Model
from loglinear.inference.result import Result
from loglinear.limits import MAX_LINKED_LABELS
from loglinear.storage.container import ModelFileError
from loglinear.storage.cqdb import as_words, need, pack_names, runs, unpack_names, words
from loglinear.storage.files import Fetched
from loglinear.structures import Chain

MAGIC = b"lCRF"
_KIND, _VERSION = b"FOMC", 100  # a first-order Markov chain
_HEADER, _CHUNK = struct.Struct("<4sI4s9I"), struct.Struct("<4sII")
_CHUNKS = (b"FEAT", b"CQDB", b"CQDB", b"LFRF", b"AFRF")
_FEATURE = np.dtype([("kind", "<u4"), ("source", "<u4"), ("label", "<u4"), ("weight", "<f8")])
_LARGEST_WEIGHT = 1e30  # no training gets near it, and sums of such weights stay finite


class Contents(NamedTuple):
    """A model as CRFsuite sees it. A state's source is an attribute, and a transition's a label."""

    labels: list[str]
    attributes: Names
    states: Array
    transitions: Array


def read(file: Fetched) -> Model:
    """The model in a file that CRFsuite wrote."""
    try:
        return _model(_unpack(file.data))
    except ValueError as error:
        raise ModelFileError(f"{file.name} is not a valid CRFsuite model: {error}") from None


def _unpack(data: Array) -> Contents:
    need(len(data) >= _HEADER.size, "it was cut short")
    magic, size, kind, version, _, k, count, *starts = _HEADER.unpack_from(data.data)
    need((magic, kind, version) == (MAGIC, _KIND, _VERSION), "its type or version is unknown")
    need(size <= len(data), f"it was cut short, to {len(data):,} of {size:,} bytes")
    need(0 < k <= MAX_LINKED_LABELS, f"it has {k:,} labels, not 1 to {MAX_LINKED_LABELS:,}")
    chunks = [_chunk(data, start, name) for start, name in zip(starts, _CHUNKS, strict=True)]
    listed = _CHUNK.unpack_from(chunks[0].data)[2]
    need(len(chunks[0]) == _CHUNK.size + listed * _FEATURE.itemsize, "its weights are miscounted")
    features = np.frombuffer(chunks[0], _FEATURE, listed, _CHUNK.size)
    need((features["kind"] <= 1).all(), "a weight is of an unknown kind")
    need((features["label"] < k).all(), "a weight has an unknown label")
    need((np.abs(features["weight"]) < _LARGEST_WEIGHT).all(), "a weight is NaN or far too large")
    labels, attributes = unpack_names(chunks[1], k), unpack_names(chunks[2], count)
    try:
        names, _ = labels.strings(), attributes.strings()
    except UnicodeDecodeError:
        raise ValueError("its names are not UTF-8; train it on UTF-8 data") from None
    need(len(set(names)) == k, "it repeats a label")
    transitions = _listed(features, 1, k, chunks[3], starts[3])
    return Contents(
        names, attributes, _listed(features, 0, count, chunks[4], starts[4]), transitions
    )


def _chunk(data: Array, start: int, name: bytes) -> Array:
    need(start + _CHUNK.size <= len(data), "a chunk starts outside the file")
    found, size, _ = _CHUNK.unpack_from(data.data, start)
    need(found == name, f"a {name.decode()} chunk is missing")
    need(_CHUNK.size <= size <= len(data) - start, f"a {name.decode()} chunk has the wrong size")
    return data[start : start + size]


def _listed(features: Array, kind: int, sources: int, chunk: Array, start: int) -> Array:
    """The features of one kind by source and label, if the sources' lists name just those."""
    lists = words(chunk, runs(chunk, np.array([_CHUNK.size]), np.array([sources]), 4)) - start
    need((lists >= 0).all(), "an offset points outside its chunk")
    sizes = words(chunk, lists)
    numbers = words(chunk, runs(chunk, lists + 4, sizes, 4))
    need(
        np.array_equal(np.sort(numbers), np.flatnonzero(features["kind"] == kind))
        and (features["source"][numbers] == np.repeat(np.arange(sources), sizes)).all(),
        "its weights disagree with their index",
    )
    some = features[numbers]
    return some[np.lexsort((some["label"], some["source"]))]


def _model(contents: Contents) -> Model:
    labels, attributes, states, transitions = contents
    index = Index(*attributes.take(np.arange(len(attributes.starts))))
    encoder = Encoder(Chain(), [Given()], {INPUT: index}, labels, bias=False)
    pairs = {
        family: some["source"].astype(np.int64) * len(labels) + some["label"]
        for family, some in ((INPUT, states), (TRANSITION, transitions))
    }
    need(all(np.diff(some).all() for some in pairs.values()), "it repeats a weight")
    weights = np.concatenate([states["weight"], transitions["weight"]])
    result = Result(gap=math.nan, ending="imported")
    return Model(Space(encoder, pairs, {}, 0.0), weights, result)


def contents_of(model: Model) -> Contents:
    """The weights that are not 0, and their attributes, of a CRF with no bias or joint features."""
    space = model.space
    layout, families = space.problem.layout, []
    for kind, family in enumerate((INPUT, TRANSITION)):
        weights = layout.split(model.weights)[family]
        places = np.flatnonzero(weights)
        some = np.empty(len(places), _FEATURE)
        pairs = layout.grids[family].pairs_at(places)
        some["source"], some["label"] = np.divmod(pairs, len(space.classes))
        some["kind"], some["weight"] = kind, weights[places]
        families.append(some)
    states, transitions = families
    used, states["source"] = np.unique(states["source"], return_inverse=True)
    attributes = Names.packed(*space.vocabularies[INPUT].packed().take(used))  # type: ignore[union-attr]
    return Contents(space.classes, attributes, states, transitions)


def header_of(data: bytes) -> dict[str, str]:
    """The fields at the start of a file, as `crfsuite dump` names and writes them."""
    magic, size, kind, version, features, labels, attributes, *starts = _HEADER.unpack_from(data)
    chunks = ("features", "labels", "attrs", "labelrefs", "attrrefs")
    return {
        "magic": magic.decode(),
        "size": str(size),
        "type": kind.decode(),
        "version": str(version),
        "num_features": str(features),
        "num_labels": str(labels),
        "num_attrs": str(attributes),
        **{f"off_{name}": f"0x{start:X}" for name, start in zip(chunks, starts, strict=True)},
    }


def pack(contents: Contents) -> bytes:
    """The bytes of a model file."""
    labels, attributes, states, transitions = contents
    features, k, count = np.concatenate([states, transitions]), len(labels), len(attributes.starts)
    chunks = [
        _CHUNK.pack(b"FEAT", _CHUNK.size + features.nbytes, len(features)) + features.tobytes(),
        pack_names(Names.of(labels)),
        pack_names(attributes),
    ]
    chunks[-1] += bytes(-sum(map(len, chunks)) % 4)
    # The index of the labels has two spare entries, once meant for the start and the end.
    for name, some, sources, spare, first in (
        (b"LFRF", transitions, k, 2, len(states)),
        (b"AFRF", states, count, 0, 0),
    ):
        sizes = np.bincount(some["source"], minlength=sources)
        places, head = offsets(sizes + 1), _CHUNK.size + 4 * (sources + spare)
        lists = np.empty(places[-1], np.int64)
        lists[places[:-1]], lists[ranges(places[:-1] + 1, sizes)] = (
            sizes,
            first + np.arange(len(some)),
        )
        index = as_words(_HEADER.size + sum(map(len, chunks)) + head + 4 * places[:-1])
        header = _CHUNK.pack(name, head + 4 * len(lists), sources + spare)
        chunks.append(header + index + bytes(4 * spare) + as_words(lists))
    *starts, size = (_HEADER.size + offsets(list(map(len, chunks)))).tolist()
    return b"".join([_HEADER.pack(MAGIC, size, _KIND, _VERSION, 0, k, count, *starts), *chunks])
