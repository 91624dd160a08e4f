"""Compare the answers of a classifier or a CRF with a file's labels."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from loglinear import CRF, MaxEnt, metrics
from loglinear.cli import feed
from loglinear.cli.report import Report, rates
from loglinear.io import Schema

Tags = list[list[str]]


@dataclass
class _Comparison:
    """The gold and predicted labels, end to end, and a tagger's also by sequence.

    `loss` is Σ −log p(y | x) over the examples whose labels the model knows. Those hold `scored`
    labels, and `unseen` gold labels are unknown to it.
    """

    gold: list[str] = field(default_factory=list)
    predicted: list[str] = field(default_factory=list)
    sequences: tuple[Tags, Tags] | None = None
    loss: float = 0.0
    scored: int = 0
    unseen: int = 0


def report(
    model: CRF | MaxEnt,
    data: Iterable[feed.Piece],
    schema: Schema,
    strict: bool,
    scheme: str | None,
) -> Report:
    """Run the model over labelled data."""
    found = _Comparison(sequences=([], []) if schema.is_sequence else None)
    for piece in data:
        if isinstance(model, MaxEnt):
            _add_examples(found, model, piece, schema)
        elif found.sequences:
            _add_sequences(found, model, piece, *found.sequences)
    chunks, decisions = _chunk_scores(found, strict, scheme), (found.gold, found.predicted)
    return Report(_totals(found, chunks), metrics.class_scores(*decisions), decisions, chunks)


def _add_sequences(
    found: _Comparison, model: CRF, piece: feed.Piece, gold: Tags, predicted: Tags
) -> None:
    known = set(model.classes_.tolist())
    for sequences, flat, new in (
        (gold, found.gold, piece.y),
        (predicted, found.predicted, model.predict(piece.x)),
    ):
        spelt = [list(map(str, tags)) for tags in new]
        sequences += spelt
        flat += chain.from_iterable(spelt)
    logs = model.log_probability(piece.x, piece.y)
    possible = np.isfinite(logs)
    found.loss -= float(logs[possible].sum())
    found.scored += sum(len(tags) for tags, good in zip(piece.y, possible, strict=True) if good)
    found.unseen += sum(tag not in known for tags in piece.y for tag in tags)


def _add_examples(found: _Comparison, model: MaxEnt, piece: feed.Piece, schema: Schema) -> None:
    logs = model.predict_log_proba(piece.x, **piece.extras)
    if (names := feed.answers(model, piece, schema)) is None:
        classes = list(map(str, model.classes_.tolist()))
        numbers = {name: number for number, name in enumerate(classes)}
        gold = list(map(str, piece.y))
        places = np.array([numbers.get(name, -1) for name in gold])
        known = np.flatnonzero(places >= 0)
        of_gold = logs[known, places[known]].tolist()
        found.predicted += map(classes.__getitem__, logs.argmax(axis=1).tolist())
    else:
        gold = list(map(str, piece.y)) if piece.candidates is None else _chosen_rows(piece, names)
        each = zip(logs, names, gold, strict=True)
        of_gold = [float(row[some.index(name)]) for row, some, name in each if name in some]
        found.predicted += (some[row.argmax()] for row, some in zip(logs, names, strict=True))
    found.gold += gold
    found.loss -= sum(of_gold)
    found.scored += len(of_gold)
    found.unseen += len(gold) - len(of_gold)


def _chosen_rows(piece: feed.Piece, names: list[list[str]]) -> list[str]:
    return [
        next(name for name, row in zip(some, rows, strict=True) if row is chosen)
        for some, rows, chosen in zip(names, piece.x, piece.y, strict=True)
    ]


def _chunk_scores(
    found: _Comparison, strict: bool, scheme: str | None
) -> dict[str, metrics.Score] | None:
    """The score of each type of chunk, if the labels are chunk tags or are said to be."""
    if strict or scheme:
        if not found.sequences:
            raise ValueError("--strict and --scheme score chunks, so they need a tagger")
        return metrics.chunk_scores(*found.sequences, strict=True, scheme=scheme)
    if found.sequences and metrics.are_chunk_tags([*found.gold, *found.predicted]):
        return metrics.chunk_scores(*found.sequences)
    return None


def _totals(found: _Comparison, chunks: dict[str, metrics.Score] | None) -> dict[str, Any]:
    sizes = {"examples": len(found.gold)}
    if found.sequences:
        sizes = {"examples": len(found.sequences[0]), "tokens": len(found.gold)}
    figures = {
        "accuracy": metrics.accuracy(found.gold, found.predicted),
        "macro_f1": metrics.macro_f1(found.gold, found.predicted),
        "log_loss": found.loss / found.scored if found.scored else None,
    }
    if chunks is not None:
        figures |= rates(metrics.overall(chunks))
    return sizes | figures | {"unseen_labels": found.unseen}
