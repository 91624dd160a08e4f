"""What the commands write for a model that gives each example any number of tags."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from loglinear import MultiLabel, metrics
from loglinear.cli import feed, scoring
from loglinear.engine.arrays import offsets


def answers(
    model: MultiLabel, piece: feed.Piece, shown: Mapping[Hashable, str], top: int, proba: bool
) -> Iterator[str]:
    """A line for each example: the tags predicted or else the `top` ones, likeliest first."""
    names, p = list(shown.values()), model.predict_proba(piece.x)
    ranks = np.argsort(-p, stable=True)[:, : top or None]
    p = np.take_along_axis(p, ranks, axis=1)
    chosen = np.full(p.shape, True) if top else p > model.thresholds_[ranks]
    cells = [names[k] for k in ranks[chosen].tolist()]
    if top or proba:
        cells = [f"{name}\t{x:.6g}" for name, x in zip(cells, p[chosen].tolist(), strict=True)]
    for lo, hi in pairwise(offsets(chosen.sum(axis=1)).tolist()):
        yield "\t".join(cells[lo:hi]) + "\n"


def compare(
    model: MultiLabel, data: Iterable[feed.Piece]
) -> tuple[dict[str, Any], dict[str, metrics.Score]]:
    """The figures for the data as a whole, and the score of each tag."""
    names = np.array(list(map(str, model.classes_.tolist())), object)
    gold, predicted, logs = list[set[str]](), list[set[str]](), list[float]()
    for piece in data:
        gold += (set(map(str, tags)) for tags in piece.y)
        predicted += (set(names[row]) for row in model.predict_proba(piece.x) > model.thresholds_)
        logs += model.log_probability(piece.x, iter(piece.y)).tolist()
    scores, known = metrics.tag_scores(gold, predicted), set(names)
    possible = [log for log in logs if np.isfinite(log)]
    return {
        "examples": len(gold),
        "accuracy": sum(a == b for a, b in zip(gold, predicted, strict=True)) / len(gold),
        "micro_f1": metrics.overall(scores).f1,
        "macro_f1": sum(score.f1 for score in scores.values()) / max(len(scores), 1),
        "log_loss": -sum(possible) / len(possible) if possible else None,
        "unseen_labels": sum(len(tags - known) for tags in gold),
    }, scores


def headline(model: MultiLabel, data: Iterable[feed.Piece]) -> str:
    """The totals, one to a line."""
    return scoring.headline(compare(model, data)[0])
