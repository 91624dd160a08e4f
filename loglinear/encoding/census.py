"""What the training data holds: counts of attributes and labels, and which pairs occur."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from loglinear.encoding.encoder import Encoded
from loglinear.encoding.extractor import EDGE, INPUT, JOINT
from loglinear.engine.arrays import Array
from loglinear.engine.jit import kernel
from loglinear.engine.rows import SparseRows, sparse


class Questions(NamedTuple):
    """What a census needs to know of the encoder and the settings."""

    families: list[int]  # of each extractor
    attributes: list[int]  # the size of each family's vocabulary
    labels: int
    linked: bool
    candidates: bool
    seen: bool  # pairs="seen"
    count_matrices: bool


class Census(NamedTuple):
    """Additive statistics. Lists have an entry for each group of portions."""

    examples: int
    sites: int
    total: float  # the weight of the sites; with candidates, of the examples
    entries: int
    partial: int  # portions with partial labels
    lightest: list[float]
    scales: list[float]  # the largest magnitude among each extractor's sparse values; inf if dense
    counts: Array  # the weight of the sites that have each attribute, family after family
    labels: Array  # the weight of each label
    bigrams: Array  # the weight of each pair of consecutive labels; number `labels` is the edge
    input_pairs: list[Array]
    edge_pairs: list[Array]


def take_census(portions: Iterable[Encoded], asked: Questions) -> Census:
    """The census of some portions."""
    k, starts = asked.labels, np.cumsum([0, *asked.attributes])
    counts, labels = np.zeros(starts[-1]), np.zeros(k)
    bigrams = np.zeros((k + 1, k + 1) if asked.linked else 0)
    inputs, edges = _PairSet(asked.attributes[INPUT], k), _PairSet(asked.attributes[EDGE], k * k)
    examples = sites = entries = partial = 0
    total, lightest, scales = 0.0, [], []
    for portion in portions:
        sizes, gold = np.diff(portion.bounds), gold_labels(portion, asked.candidates)
        weights = portion.weights if asked.candidates else np.repeat(portion.weights, sizes)
        labels += np.bincount(gold[gold >= 0], weights[gold >= 0], k)
        links = _links(portion, weights, bigrams) if asked.linked else gold
        examples, sites = examples + len(sizes), sites + int(portion.bounds[-1])
        total, partial = total + weights.sum(), partial + (portion.allowed is not None)
        lightest.append(float(portion.weights.min()))
        for family, features in zip(asked.families, portion.features, strict=True):
            entries += len(features.ids) if isinstance(features, SparseRows) else features.size
            scales.append(_scale(features))
            if asked.count_matrices:
                rows = sparse(features)
                rows = _by_site(rows, portion, asked) if family == JOINT else rows
                rows.add_counts(weights, counts[starts[family] :])
            if family == EDGE:
                edges.add(sparse(features), links)
            elif family == INPUT and (asked.seen or asked.candidates):
                inputs.add(*_meetings(portion, sparse(features), gold, asked))
    sums = examples, sites, total, entries, partial
    tables = counts, labels, bigrams
    return Census(*sums, lightest, scales, *tables, [inputs.pairs()], [edges.pairs()])


def _scale(features: SparseRows | Array) -> float:
    if isinstance(features, SparseRows):
        return float(max(features.values.max(initial=1), -features.values.min(initial=0)))
    return np.inf if features.dtype == np.float64 else 1.0


def _by_site(joint: SparseRows, portion: Encoded, asked: Questions) -> SparseRows:
    """Joint rows merged, so that a feature counts once however many labels it fires with."""
    indptr = joint.indptr[portion.bounds] if asked.candidates else joint.indptr[:: asked.labels]
    return SparseRows(indptr.copy(), joint.ids, np.abs(joint.values)).merged()


def gold_labels(portion: Encoded, candidates: bool) -> Array:
    """The gold label of each site or, with candidates, of each example; −1 where there is none."""
    if not candidates:
        return portion.gold
    return (
        np.full(len(portion.weights), -1)
        if portion.labels is None
        else portion.labels[portion.gold == 0]
    )


def _meetings(
    portion: Encoded, rows: SparseRows, gold: Array, asked: Questions
) -> tuple[SparseRows, Array]:
    """Rows, each with a label that its attributes get a weight for."""
    if portion.allowed is not None:
        return rows.take(
            np.repeat(np.arange(rows.height), portion.allowed.sizes)
        ), portion.allowed.ids
    if asked.seen or portion.labels is None:
        return rows, gold
    # A label that is never a candidate beside an attribute would keep the weight 0 anyway.
    return rows.take(np.repeat(np.arange(rows.height), np.diff(portion.bounds))), portion.labels


def _links(portion: Encoded, weights: Array, bigrams: Array) -> Array:
    """Count consecutive labels, and return previous · K + label for each site, or −1."""
    k, sites = len(bigrams) - 1, np.flatnonzero(portion.gold >= 0)
    example = np.repeat(np.arange(len(portion.weights)), np.diff(portion.bounds))[sites]
    first, last = (
        np.diff(example, prepend=-1) > 0,
        np.diff(example, append=len(portion.weights)) > 0,
    )
    label, linked = portion.gold[sites], ~first
    if portion.allowed is not None:  # a site with no single label hides the links beside it
        linked &= np.diff(sites, prepend=0) == 1
        first, last = sites == portion.bounds[example], sites == portion.bounds[example + 1] - 1
    previous = np.where(first, k, np.roll(label, 1))
    cells = np.append((previous * (k + 1) + label)[linked | first], label[last] * (k + 1) + k)
    amounts = np.append(weights[sites][linked | first], weights[sites][last])
    np.add.at(bigrams.reshape(-1), cells, amounts)
    links = np.full(len(portion.gold), -1)
    links[sites[linked]] = (previous * k + label)[linked]
    return links


class _PairSet:
    """A set of attribute · columns + column: flags where those are few, else sorted runs."""

    def __init__(self, attributes: int, columns: int) -> None:
        self.columns, self.runs = columns, [np.empty(0, np.int64)]
        self.size = attributes * columns
        self.flags: Array | None = None

    def add(self, rows: SparseRows, columns: Array) -> None:
        if self.size <= 1 << 26:
            self.flags = np.zeros(self.size, bool) if self.flags is None else self.flags
            _flag(rows.indptr, rows.ids, columns.astype(np.int64), self.columns, self.flags)
            return
        columns = np.repeat(columns, rows.sizes)
        pairs = rows.ids.astype(np.int64) * self.columns + columns
        self.runs.append(union([pairs[columns >= 0]]))
        if sum(map(len, self.runs)) > 3 * len(self.runs[0]):
            self.runs = [union(self.runs)]

    def pairs(self) -> Array:
        return union(self.runs) if self.flags is None else np.flatnonzero(self.flags)


def union(runs: list[Array]) -> Array:
    """The different values of some arrays of integers, rising."""
    values = np.sort(np.concatenate(runs))
    return values[np.diff(values, prepend=-1) > 0]


@kernel
def _flag(indptr: Array, ids: Array, columns: Array, width: int, flags: Array) -> None:
    for r in range(len(columns)):
        if columns[r] >= 0:
            for e in range(indptr[r], indptr[r + 1]):
                flags[ids[e] * width + columns[r]] = True
