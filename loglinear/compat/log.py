"""What `CRF.training_log_` gives: a record of each iteration, with scores on held-out data."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from fractions import Fraction
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from loglinear.compat.items import Items
from loglinear.compat.metrics import flatten
from loglinear.encoding.encoder import Encoded
from loglinear.encoding.portions import Portion, portions
from loglinear.metrics import class_scores, overall
from loglinear.models.crf import CRF

if TYPE_CHECKING:
    from loglinear.training.monitor import Step

Entry = dict[str, Any]
_SHOWN = {
    "time": "time={:.2f}",
    "loss": "loss={:.2f}",
    "active_features": "active={}",
    "avg_f1": "dev F1={:.3f}",
    "item_accuracy_float": "dev accuracy={:.3f}",
}


class LabelScore(NamedTuple):
    """How often a label was right, was predicted and was gold, and the scores that follow."""

    match: int
    model: int
    ref: int
    precision: float
    recall: float
    f1: float


@dataclass
class TrainingLog:
    """`iterations` has a dict for each iteration."""

    iterations: list[Entry] = field(default_factory=list)

    @property
    def last_iteration(self) -> Entry | None:
        """The latest entry."""
        return self.iterations[-1] if self.iterations else None

    def plain(self) -> list[Entry]:
        """The iterations, for a pickle: with no class of ours."""
        return [_scores_as(tuple, entry) for entry in self.iterations]

    @classmethod
    def of(cls, plain: list[Entry]) -> Self:
        """The inverse of `plain`."""
        return cls([_scores_as(LabelScore._make, entry) for entry in plain])


def _scores_as(kind: Callable[[Any], object], entry: Entry) -> Entry:
    return entry | {"scores": {label: kind(score) for label, score in entry["scores"].items()}}


def line_of(entry: Entry) -> str:
    """An iteration's line of progress."""
    shown = (form.format(entry[key]) for key, form in _SHOWN.items() if key in entry)
    return f"Iter {entry['num']:<4} {' '.join(shown)}"


class HeldOut:
    """Labelled sequences, which are encoded once and scored after every iteration."""

    def __init__(self, X: Iterable[Items], y: Iterable[Iterable[str]]) -> None:
        self.portions = list(portions(X, y, names=("y_dev", "", "")))
        self.gold = [list(labels) for portion in self.portions for labels in portion.outputs]
        self.encoded: list[tuple[Portion, Encoded]] = []

    def scores(self, crf: CRF) -> Entry:
        """The entries that the log gains."""
        if not self.encoded:
            self.encoded = [(c, crf._encode(c._replace(outputs=None))) for c in self.portions]
        predicted = [labels for data in self.encoded for labels in crf._decode(*data)]
        each = class_scores(flatten(self.gold), flatten(predicted))
        tokens = overall(each)
        items = Fraction(tokens.correct, tokens.support)
        instances = Fraction(sum(map(list.__eq__, self.gold, predicted)), len(predicted))
        return {
            "scores": {y: LabelScore(*s, s.precision, s.recall, s.f1) for y, s in each.items()},
            **{
                f"avg_{name}": fmean(getattr(score, name) for score in each.values())
                for name in ("precision", "recall", "f1")
            },
            "item_accuracy": items,
            "item_accuracy_float": float(items),
            "instance_accuracy": instances,
            "instance_accuracy_float": float(instances),
        }


@dataclass
class Recorder:
    """A fit's callback. It fills the log, and stops the fit after `limit` iterations, if not 0."""

    held_out: HeldOut | None
    report: Callable[[Entry], None] | None
    limit: int = 0
    log: TrainingLog = field(default_factory=TrainingLog)
    clock: float = field(default_factory=time.perf_counter)

    def __call__(self, step: "Step") -> bool:
        crf, before, self.clock = step.model(), self.clock, time.perf_counter()
        weights = crf._model.weights
        entry = {
            "num": step.iteration,
            "loss": step.objective,
            "time": self.clock - before,
            "active_features": int(np.count_nonzero(weights != 0)),
            "feature_norm": float(np.linalg.norm(weights)),
            "scores": {},
        }
        if self.held_out is not None:
            entry |= self.held_out.scores(crf)
        self.log.iterations.append(entry)
        if self.report is not None:
            self.report(entry)
        return step.iteration == self.limit
