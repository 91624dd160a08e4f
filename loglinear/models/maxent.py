"""The maximum-entropy classifier."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, field
from itertools import pairwise
from typing import Any, Self

import numpy as np

from loglinear.encoding.candidates import position
from loglinear.encoding.portions import Portion, portions
from loglinear.engine.arrays import Array, offsets
from loglinear.models.contract import with_sklearn_base
from loglinear.models.estimator import LogLinear
from loglinear.models.fitted import as_array
from loglinear.partitioned import per_partition
from loglinear.structures import Choice, Enumeration, Scores, Structure

Finish = Callable[[Scores], Array]  # gives the nodes that a method returns, and may overwrite them


def _structure(scores: Scores) -> Structure:
    return Choice() if scores.nodes.shape[1] == 1 else Enumeration()


def _as_they_are(scores: Scores) -> Array:
    return scores.nodes


def _probabilities(scores: Scores) -> Array:
    _structure(scores).marginals(scores, np.ones(len(scores.bounds) - 1))
    return scores.nodes


def _log_probabilities(scores: Scores) -> Array:
    log_z = _structure(scores).marginals(scores.astype(float), np.ones(len(scores.bounds) - 1))
    return scores.nodes - log_z.repeat(np.diff(scores.bounds))[:, None]


@dataclass(eq=False, repr=False)
class MaxEnt(LogLinear):
    """A classifier over a fixed set of labels, or over candidates given for each example.

    The parameters are those of `LogLinear`. Every method takes `candidates=`, a list for each
    example; the constructor takes it as a function of x.
    """

    _: KW_ONLY
    candidates: Callable[[Any], Iterable[Any]] | None = None
    structure: Structure = field(default=Enumeration(), init=False)
    transitions: str = field(default="none", init=False)
    _kind = "MaxEnt"

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        candidates: Any = None,
        validation: Any = None,
    ) -> Self:
        """Train on X and y, which may be generators. `validation=(X, y)` stops early."""
        return self._fit(X, y, sample_weight, candidates, validation)

    def _portions(
        self, X: Any, y: Any = None, weights: Any = None, candidates: Any = None
    ) -> Iterator[Portion]:
        candidates = self.candidates if candidates is None else candidates
        if candidates is None and getattr(y, "ndim", 1) != 1:
            y = _one_column(np.asarray(y))
        return portions(X, y, weights, candidates)

    def _scores(
        self, portion: Portion, finish: Finish = _as_they_are
    ) -> tuple[Array, Array | None]:
        """A matrix of scores; with candidates, one long vector and the bounds of each example."""
        space = self._model.space
        if portion.candidates is None or space.encoder.candidates:
            encoded = self._encode(portion)
            scores = self._run(encoded, lambda scores, _: finish(scores)[:, : scores.labels])
            return (scores, None) if portion.candidates is None else (scores[:, 0], encoded.bounds)
        # A model of fixed labels, asked to choose among some of them.
        scores, numbers = self._scores(portion._replace(candidates=None))[0], space.encoder.labels
        if unknown := [y for some in portion.candidates for y in some if y not in numbers]:
            raise ValueError(
                f"the candidate {unknown[0]!r:.60} is not a label, "
                "and the model was fitted without candidates"
            )
        picked = [
            row[[numbers[y] for y in some]]
            for row, some in zip(scores, portion.candidates, strict=True)
        ]
        nodes, bounds = np.concatenate(picked).reshape(-1, 1), offsets(list(map(len, picked)))
        return finish(Scores(nodes, np.zeros((0, 0)), bounds, 1))[:, 0], bounds

    def _tabulate(self, X: Any, candidates: Any, finish: Finish) -> Any:
        """All scores, finished: a matrix, or an array for each example."""
        k, results = len(self.classes_), []
        for portion in self._portions(X, candidates=candidates):
            scores, bounds = self._scores(portion, finish)
            if bounds is None:
                results.append(np.ascontiguousarray(scores))
            else:
                results += [scores[lo:hi] for lo, hi in pairwise(bounds.tolist())]
        if candidates is not None or self.candidates is not None:
            return results
        return results[0] if len(results) == 1 else np.concatenate([np.empty((0, k)), *results])

    def _predict(self, portion: Portion) -> Any:
        scores, bounds = self._scores(portion)
        if bounds is None:
            return self.classes_[scores.argmax(axis=1)]
        highest = np.maximum.reduceat(scores, bounds[:-1])
        top = np.flatnonzero(scores == np.repeat(highest, np.diff(bounds)))
        places = top[np.searchsorted(top, bounds[:-1])] - bounds[:-1]
        return [
            some[place] for some, place in zip(portion.candidates, places.tolist(), strict=True)
        ]

    @per_partition
    def predict(self, X: Any, *, candidates: Any = None) -> Array:
        """The most probable label, or candidate, for each example."""
        classes = self.classes_
        results = [self._predict(portion) for portion in self._portions(X, candidates=candidates)]
        if results and isinstance(results[0], list):
            return as_array([y for some in results for y in some])
        return np.concatenate([classes[:0], *results])

    @per_partition
    def predict_log_proba(self, X: Any, *, candidates: Any = None) -> Any:
        """log p(y | x): a row over `classes_` or, with candidates, an array for each example."""
        return self._tabulate(X, candidates, _log_probabilities)

    @per_partition
    def predict_proba(self, X: Any, *, candidates: Any = None) -> Any:
        """p(y | x): a row over `classes_` or, with candidates, an array for each example."""
        return self._tabulate(X, candidates, _probabilities)

    @per_partition
    def decision_function(self, X: Any, *, candidates: Any = None) -> Any:
        """w · φ(x, y), laid out as the probabilities are; with two labels, second less first."""
        scores = self._tabulate(X, candidates, _as_they_are)
        binary = isinstance(scores, np.ndarray) and scores.shape[1] == 2
        return scores[:, 1] - scores[:, 0] if binary else scores

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, candidates: Any = None) -> float:
        """Accuracy."""
        data = self._portions(X, self._need(y), sample_weight, candidates)
        return self._accuracy(data, lambda predicted, gold: (position([predicted], gold) + 1, 1))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        if self.candidates is None:  # candidates cannot be stratified or binarised as classes are
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        tags.input_tags.sparse = True
        return tags


def _one_column(y: Array) -> Array:
    if y.ndim != 2 or y.shape[1] != 1:
        raise ValueError(
            f"y should be a 1d array with a label for each example, not of shape {y.shape}"
        )
    message = "A column-vector y was passed when a 1d array was expected"
    warnings.warn(message, with_sklearn_base(UserWarning, "DataConversionWarning"), 5)
    return y[:, 0]
