"""sklearn-crfsuite's estimator, as an adapter over `loglinear.CRF`."""

import copy
import math
import sys
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from loglinear.compat.log import HeldOut, Recorder, TrainingLog
from loglinear.compat.metrics import flat_accuracy_score
from loglinear.compat.tagger import Tagger, tokens
from loglinear.engine.arrays import Array
from loglinear.features.fields import Given
from loglinear.inference.model import Model
from loglinear.models import crf
from loglinear.models.contract import Contract, NotFittedError, with_sklearn_base
from loglinear.models.loading import as_crf
from loglinear.storage import container, crfsuite
from loglinear.training.objective import Objective

_OTHER_ALGORITHMS = {
    "l2sgd": (
        "calibration_eta",
        "calibration_rate",
        "calibration_samples",
        "calibration_candidates",
        "calibration_max_trials",
    ),
    "pa": ("pa_type", "c", "error_sensitive", "averaging"),
    "arow": ("variance", "gamma"),
}


@dataclass(eq=False, repr=False)
class CRF(Contract):
    """CRFsuite's model, with sklearn-crfsuite's parameters. None means CRFsuite's default.

    algorithm: "lbfgs"; the others, and the parameters that only they take, are refused.
    c1, c2: the penalty is c1 · ‖w‖₁ + c2 · ‖w‖²; 0 and 1 by default.
    min_freq: drop each weight whose feature's values add up to less than this; 0 by default.
    all_possible_states, all_possible_transitions: give weights to unseen pairs too.
    max_iterations: stop there, without a warning.
    epsilon, delta: below 1e-5, the smaller tightens the stopping rule.
    model_filename: `fit` writes a CRFsuite file there; before a fit, the model is read from it.
    num_memories, period, linesearch, max_linesearch, keep_tempfiles: no effect on the optimum,
        and none here.
    """

    algorithm: str | None = None
    min_freq: float | None = None
    all_possible_states: bool | None = None
    all_possible_transitions: bool | None = None
    c1: float | None = None
    c2: float | None = None
    max_iterations: int | None = None
    num_memories: int | None = None
    epsilon: float | None = None
    period: int | None = None
    delta: float | None = None
    linesearch: str | None = None
    max_linesearch: int | None = None
    calibration_eta: float | None = None
    calibration_rate: float | None = None
    calibration_samples: int | None = None
    calibration_candidates: int | None = None
    calibration_max_trials: int | None = None
    pa_type: int | None = None
    c: float | None = None
    error_sensitive: bool | None = None
    averaging: bool | None = None
    variance: float | None = None
    gamma: float | None = None
    verbose: bool = False
    model_filename: str | PathLike[str] | None = None
    keep_tempfiles: bool = False
    trainer_cls: Any = None

    def fit(self, X: Any, y: Any, X_dev: Any = None, y_dev: Any = None) -> Self:
        """Train on sequences of features and labels. The dev set is scored in `training_log_`."""
        self._refuse_other_trainers()
        if (X_dev is None) != (y_dev is None):
            raise ValueError("X_dev and y_dev go together: pass both or neither")
        held_out = None if X_dev is None else HeldOut(map(tokens, X_dev), y_dev)
        limit = int(self._number("max_iterations", 0))
        recorder = Recorder(held_out, limit, self.verbose)
        trainer = _Trainer(
            [Given()],
            l1=self._number("c1", 0),
            l2=2 * self._number("c2", 1),
            bias=False,
            pairs="all" if self.all_possible_states else "seen",
            transitions="all" if self.all_possible_transitions else "seen",
            tol=10 * min(1e-5, self._number("epsilon", 1), self._number("delta", 1)),
            max_iter=sys.maxsize,
            callback=recorder,
            min_freq=self._number("min_freq", 0, lowest=-math.inf),
        )
        self._tagger, self._log = Tagger(trainer.train(map(tokens, X), y)), recorder.log
        if self.model_filename is not None:
            container.write_atomically(self.model_filename, [self._file()])
        return self

    def _refuse_other_trainers(self) -> None:
        if self.algorithm is not None and str(self.algorithm).lower() != "lbfgs":
            raise ValueError(f"algorithm={self.algorithm!r} is not available: use 'lbfgs'")
        for algorithm, names in _OTHER_ALGORITHMS.items():
            for name in names:
                if getattr(self, name) is not None:
                    raise ValueError(
                        f"{name} belongs to algorithm={algorithm!r}, which is not available: "
                        "leave it out"
                    )
        if self.trainer_cls is not None:
            raise ValueError(
                "trainer_cls is not available, as python-crfsuite does not run here: "
                "read training_log_, or use the callback of loglinear.CRF"
            )

    def _number(self, name: str, default: float, lowest: float = 0) -> float:
        given = getattr(self, name)
        try:
            number = float(default if given is None else given)
        except (TypeError, ValueError):
            number = math.nan
        if not lowest <= number < math.inf:
            raise ValueError(f"{name} must be a number from {lowest}, not {given!r:.60}")
        return number

    def predict(self, X: Any) -> Array:
        """The best labels of each sequence, in an array of objects."""
        return np.array(self.crf_.predict(map(tokens, X)), object)

    def predict_single(self, xseq: Any) -> list[str]:
        """The best labels of one sequence."""
        return self.crf_.predict([tokens(xseq)])[0]

    def predict_marginals(self, X: Any) -> Array:
        """For each sequence and position, a dict from label to probability."""
        return np.array(self._marginals(X), object)

    def predict_marginals_single(self, xseq: Any) -> list[dict[str, float]]:
        """For each position of one sequence, a dict from label to probability."""
        return self._marginals([xseq])[0]

    def _marginals(self, X: Any) -> list[list[dict[str, float]]]:
        tables, labels = self.crf_.predict_marginals(map(tokens, X)), self.classes_ or []
        return [[dict(zip(labels, p, strict=True)) for p in table.tolist()] for table in tables]

    def score(self, X: Any, y: Any) -> float:
        """The share of tokens labelled right."""
        return flat_accuracy_score(y, self.crf_.predict(map(tokens, X)))

    def _file(self) -> bytes:
        return crfsuite.pack(crfsuite.contents_of(self.crf_._model))

    def __sklearn_is_fitted__(self) -> bool:
        return self.tagger_ is not None

    @property
    def crf_(self) -> crf.CRF:
        """The fitted `loglinear.CRF`, for n-best lists, pinned labels, `explain` and `save`."""
        if (tagger := self.tagger_) is None:
            missing = self.model_filename and f", and there is no file {self.model_filename}"
            raise with_sklearn_base(NotFittedError)(
                f"this CRF is not fitted yet{missing or ''}: call fit first"
            )
        return tagger.crf

    @property
    def tagger_(self) -> Tagger | None:
        """python-crfsuite's interface to the model. Like the rest, None while there is no model."""
        path = self.model_filename
        if "_tagger" not in vars(self) and path is not None and Path(path).exists():
            self._tagger = Tagger(as_crf(crfsuite.read(path)))
        return vars(self).get("_tagger")

    @property
    def training_log_(self) -> TrainingLog | None:
        """The `iterations` of the fit."""
        return vars(self).get("_log")

    @property
    def classes_(self) -> list[str] | None:
        """The labels, in the order that training met them."""
        return None if self.tagger_ is None else self.tagger_.labels()

    @property
    def attributes_(self) -> list[str] | None:
        """The attributes that have a weight other than 0."""
        return None if self.tagger_ is None else list(self.tagger_.info().attributes)

    @property
    def num_attributes_(self) -> int | None:
        """The length of `attributes_`."""
        return None if self.tagger_ is None else len(self.tagger_.info().attributes)

    @property
    def state_features_(self) -> dict[tuple[str, str], float] | None:
        """The weights other than 0, by (attribute, label)."""
        return None if self.tagger_ is None else self.tagger_.info().state_features

    @property
    def transition_features_(self) -> dict[tuple[str, str], float] | None:
        """The weights other than 0, by (label, next label)."""
        return None if self.tagger_ is None else self.tagger_.info().transitions

    @property
    def size_(self) -> int | None:
        """The bytes that the model takes as a CRFsuite file."""
        return None if self.tagger_ is None else len(self._file())


class _Numbering(dict[str, int]):
    """Labels, numbered as first met. That order is CRFsuite's, and it decides ties in decoding."""

    def __missing__(self, label: str) -> int:
        if not isinstance(label, str):
            raise TypeError(f"each label must be a string, not {label!r:.60}")
        return self.setdefault(str(label), len(self))


@dataclass(eq=False, repr=False)
class _Trainer(crf.CRF):
    """Trains on the labels' numbers, and hands out plain CRFs that have their names."""

    min_freq: float = 0

    def train(self, X: Any, y: Any) -> crf.CRF:
        self._numbers = _Numbering()
        self.fit(X, (list(map(self._numbers.__getitem__, labels)) for labels in y))
        return self._with_model(self._model)

    def _select(self, objective: Objective) -> Array | None:
        """CRFsuite cuts pairs, transitions included, by the signed sum of their values."""
        kept = objective.observed_counts(np.zeros(objective.size, objective.dtype)) >= self.min_freq
        return None if kept.all() else kept

    def _with_model(self, model: Model) -> Any:
        encoder = copy.copy(model.space.encoder)
        encoder.labels = dict(self._numbers)
        space = replace(model.space, encoder=encoder)
        return as_crf(replace(model, space=space, cache={}))
