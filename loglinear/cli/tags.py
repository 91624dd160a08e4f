"""What the commands write for a model that gives each example any number of tags."""

from collections.abc import Hashable, Iterable, Iterator, Mapping

import numpy as np

from loglinear import MultiLabel, metrics
from loglinear.cli import feed
from loglinear.cli.report import Report
from loglinear.engine.arrays import offsets, slices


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
    return ("\t".join(some) + "\n" for some in slices(cells, offsets(chosen.sum(axis=1))))


def report(model: MultiLabel, data: Iterable[feed.Piece]) -> Report:
    """The figures for the data as a whole, and the score of each tag."""
    names = np.array(list(map(str, model.classes_.tolist())), object)
    gold, predicted, logs = list[set[str]](), list[set[str]](), list[float]()
    for piece in data:
        gold += (set(map(str, tags)) for tags in piece.y)
        predicted += (set(names[row]) for row in model.predict_proba(piece.x) > model.thresholds_)
        logs += model.log_probability(piece.x, iter(piece.y)).tolist()
    scores, known = metrics.tag_scores(gold, predicted), set(names)
    possible = [log for log in logs if np.isfinite(log)]
    totals = {
        "examples": len(gold),
        "accuracy": sum(a == b for a, b in zip(gold, predicted, strict=True)) / len(gold),
        "micro_f1": metrics.overall(scores).f1,
        "macro_f1": sum(score.f1 for score in scores.values()) / max(len(scores), 1),
        "log_loss": -sum(possible) / len(possible) if possible else None,
        "unseen_labels": sum(len(tags - known) for tags in gold),
    }
    return Report(totals, scores, None)
