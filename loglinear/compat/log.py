"""What `CRF.training_log_` gives: a record of each iteration, with scores on held-out data."""

import time
from dataclasses import dataclass, field
from fractions import Fraction
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from loglinear.compat.metrics import flatten
from loglinear.encoding.encoder import Encoded
from loglinear.encoding.portions import Portion, portions
from loglinear.metrics import class_scores, overall
from loglinear.models.crf import CRF
from loglinear.training.monitor import Step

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

    iterations: list[dict[str, Any]] = field(default_factory=list)

    @property
    def last_iteration(self) -> dict[str, Any] | None:
        """The latest entry."""
        return self.iterations[-1] if self.iterations else None


class HeldOut:
    """Labelled sequences, which are encoded once and scored after every iteration."""

    def __init__(self, X: Any, y: Any) -> None:
        self.portions = list(portions(X, y, names=("y_dev", "", "")))
        self.gold = [list(labels) for portion in self.portions for labels in portion.outputs]
        self.encoded: list[tuple[Portion, Encoded]] = []

    def scores(self, crf: CRF) -> dict[str, Any]:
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
    limit: int
    verbose: bool
    log: TrainingLog = field(default_factory=TrainingLog)
    clock: float = field(default_factory=time.perf_counter)

    def __call__(self, step: Step) -> bool:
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
        if self.verbose:
            shown = (form.format(entry[key]) for key, form in _SHOWN.items() if key in entry)
            print(f"Iter {step.iteration:<4}", *shown)
        return step.iteration == self.limit
