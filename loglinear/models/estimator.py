"""`LogLinear`: any templates joined to any structure."""

import copy
import operator
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from loglinear import partitioned
from loglinear.encoding.encoder import Encoded
from loglinear.encoding.minibatch import Minibatch
from loglinear.encoding.portions import Portion, portions
from loglinear.encoding.tables import labelled
from loglinear.engine.arrays import Array
from loglinear.engine.threads import thread_count
from loglinear.features.matrices import ColumnCountError
from loglinear.inference.model import Model
from loglinear.inference.weights import Key, Weights, keys_at
from loglinear.models.contract import Contract, ConvergenceWarning, with_sklearn_base
from loglinear.models.fitted import Fitted
from loglinear.settings import Settings
from loglinear.storage import restoring, saving
from loglinear.structures.base import Scores

if TYPE_CHECKING:
    from loglinear.insight.explanation import Explanation
    from loglinear.insight.summary import Summary
    from loglinear.training.objective import Objective


class LogLinear(Settings, Fitted, Contract):
    """p(y | x) = exp(w · φ(x, y)) / Z(x), with φ from `features` and y ranging over `structure`.

    features: templates, or None for ready-made features, raw text or raw tokens.
    l2: 1/σ² of the Gaussian prior. A number; None to suit the features' scale; "auto" to choose on
        held-out data; a mapping from template name; or a function of a feature's name and count.
    l1: the weight of ‖w‖₁, which gives exact zeros.
    bias: a weight for each label. None means yes, unless there are candidates.
    pairs: weights for "all" pairs of attribute and label, or only those "seen" in the data.
    transitions: weights for "all" pairs of consecutive labels, those "seen", or "none".
    min_count: drop features met at fewer sites than this.
    hash_bits: hash features into 2**hash_bits buckets instead of keeping their names.
    class_weight: "balanced", or a mapping from label to a factor on its examples' weights.
    solver: "auto", "lbfgs", "newton", "dual", "iis" or "gis".
    tol, max_iter: stop when (f − f*) / f ≤ tol, or after so many iterations.
    patience: with a validation set, stop after so many iterations without a lower loss on it.
    callback: called with a `Step` after each iteration; return True to stop.
    n_jobs: threads; None means every core.
    memory: bytes of encoded data to hold before the rest goes to disk, as a number or "4GB".
    random_state, warm_start, verbose: as in scikit-learn.
    """

    _kind = "LogLinear"  # what a model file calls this class

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, validation: Any = None) -> Self:
        """Train on X and y, which may be generators. `validation=(X, y)` stops early."""
        return self._fit(X, y, sample_weight, None, validation)

    def _fit(self, X: Any, y: Any, sample_weight: Any, candidates: Any, validation: Any) -> Self:
        from loglinear.training import fitting  # a process that only predicts never loads it

        self._check()
        self._need(y)
        if validation is not None:
            if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
                raise ValueError("validation must be (X, y), or (X, y, candidates)")
            inputs, outputs, options = (*validation, None)[:3]
            validation = self._portions(inputs, self._need(outputs), None, options)
        old = vars(self).get("_fitted") if self.warm_start else None
        if old is not None and self.hash_bits and not old.space.encoder.hashes(self.hash_bits):
            raise ValueError(
                f"a warm start cannot change hash_bits to {self.hash_bits}: "
                "keep the model's own, or set warm_start=False"
            )

        def source() -> Any:
            if partitioned.is_partitioned(X):
                return partitioned.read(
                    self, self._portions, (X, y, sample_weight, candidates), old
                )
            return fitting.read(self, self._portions(X, y, sample_weight, candidates), old)

        model = fitting.fit(self, source, old, validation, self._with_model, self._select)
        self._fitted = model
        if not model.result.converged and not model.result.stop.startswith("stopped"):
            warnings.warn(
                f"the fit did not converge: {model.result.stop}",
                with_sklearn_base(ConvergenceWarning),
                3,
            )
        return self

    def _need(self, y: Any) -> Any:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        return y

    def _select(self, objective: "Objective") -> Array | None:
        """A hook: flags for the weights to train, or None for all."""
        return None

    def _with_model(self, model: Model) -> Self:
        other = copy.copy(self)
        other._fitted = model
        return other

    def _portions(
        self, X: Any, y: Any = None, weights: Any = None, candidates: Any = None
    ) -> Iterator[Portion]:
        return portions(X, y, weights, candidates)

    def _encode(self, portion: Portion) -> Encoded:
        try:
            return self._model.space.encoder.encode(portion, thread_count(self.n_jobs))
        except ColumnCountError as error:
            raise ColumnCountError(error.found, error.expected, type(self).__name__) from None

    def _run(self, encoded: Encoded, function: Callable[[Scores, Minibatch], Array]) -> Array:
        """`function(scores, batch)` on each batch, with the results joined."""
        results = self._model.run(encoded, function, thread_count(self.n_jobs))
        return results[0] if len(results) == 1 else np.concatenate(results)

    def _best(self, scores: Scores) -> Array:
        """The label number of each site in the best output."""
        return self.structure.best(scores)

    def _outputs(self, portion: Portion, bounds: Array, best: Array) -> list[Any]:
        labels, ends = self._model.space.labels[best].tolist(), bounds.tolist()
        labellings = map(labels.__getitem__, map(slice, ends, ends[1:]))
        return list(map(self.structure.output, portion.inputs, labellings))

    def _predict(self, portion: Portion) -> Any:
        encoded = self._encode(portion)
        return self._outputs(
            portion, encoded.bounds, self._run(encoded, lambda scores, _: self._best(scores))
        )

    @partitioned.per_partition
    def predict(self, X: Any) -> Any:
        """The most probable y for each x."""
        return [y for portion in self._portions(X) for y in self._predict(portion)]

    def _accuracy(self, data: Iterable[Portion], matches: Callable[[Any, Any], Any]) -> float:
        """`matches(predicted, y)` gives, for an example, how many are right and of how many."""
        right = total = 0.0
        for portion in labelled(data):
            predicted = self._predict(portion._replace(outputs=None))
            some = portion.weights @ np.array(list(map(matches, predicted, portion.outputs)), float)
            right, total = right + some[0], total + some[1]
        if not total:
            raise ValueError("there are no examples to score")
        return float(right / total)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of examples predicted exactly."""
        return self._accuracy(
            self._portions(X, self._need(y), sample_weight), lambda a, b: (operator.eq(a, b), 1)
        )

    def log_probability(self, X: Any, y: Any, **data: Any) -> Array:
        """log p(y | x) for each example: −inf if y has an unknown label."""
        problem, results = self._model.space.problem, [np.empty(0)]
        for portion in self._portions(X, self._need(y), **data):
            encoded = self._encode(portion)
            results.append(
                -self._run(encoded, lambda scores, batch: problem.residuals(batch, scores))
            )
            if encoded.possible is not None:
                results[-1][~encoded.possible] = -np.inf
        return np.concatenate(results)

    def _objective(self, X: Any, y: Any, weights: Any, **data: Any) -> tuple["Objective", Array]:
        from loglinear.training.held_out import objective_on

        model, portions = self._model, labelled(self._portions(X, y, weights, **data))
        objective = objective_on(model.space, portions, thread_count(self.n_jobs), np.float64)
        return objective, model.weights.astype(float)

    def observed_counts(
        self, X: Any, y: Any, sample_weight: Any = None, **data: Any
    ) -> Mapping[Key, float]:
        """Σ φ(x, y), with the keys of `weights_`. Examples with unknown labels are left out."""
        objective, w = self._objective(X, self._need(y), sample_weight, **data)
        return Weights(self._model.space, objective.observed_counts(w))

    def expected_counts(
        self, X: Any, sample_weight: Any = None, **data: Any
    ) -> Mapping[Key, float]:
        """Σ E[φ(x, ·)] under the model, with the keys of `weights_`."""
        objective, w = self._objective(X, None, sample_weight, **data)
        return Weights(self._model.space, objective.expected_counts(w))

    def entropy(self, X: Any, sample_weight: Any = None, **data: Any) -> float:
        """The conditional entropy H(y | x) in nats, as a mean over the examples."""
        objective, w = self._objective(X, None, sample_weight, **data)
        if not (weight := sum(batch.weights.sum() for batch in objective.shards.in_memory() or ())):
            raise ValueError("there are no examples to take the entropy of")
        return float(objective.entropy(w) / weight)

    def phi(self, x: Any, y: Any, **data: Any) -> dict[Key, float]:
        """The non-zero features of one input and output, with the keys of `weights_`."""
        objective, w = self._objective([x], [y], None, **_of_one(data))
        counts = objective.observed_counts(w)
        places = np.flatnonzero(counts)
        return dict(zip(keys_at(self._model.space, places), counts[places].tolist(), strict=True))

    def explain(self, x: Any, position: int = 0, **data: Any) -> "Explanation":
        """Each feature's share of the winning label's margin over the runner-up, at a position."""
        from loglinear.insight.explanation import explain

        portion = next(self._portions([x], **_of_one(data)))
        return explain(self._model, portion, self._best, position)

    def summary(
        self, X: Any, y: Any, sample_weight: Any = None, *, reference: Any = None, **data: Any
    ) -> "Summary":
        """Standard errors, z and p, from the Hessian on the training data X and y.

        Weights that matter only up to a constant are given relative to the label `reference`.
        """
        from loglinear.insight.summary import summarise

        objective, w = self._objective(X, self._need(y), sample_weight, **data)
        return summarise(self._model, objective, w, self.l2_, reference)

    def save(self, path: str | PathLike[str], notes: Any = None) -> None:
        """Write the model to one file, atomically. `notes`, any JSON, is loaded as `notes_`."""
        notes = getattr(self, "notes_", None) if notes is None else notes
        saving.save(path, self._kind, self.get_params(), self._model, notes)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a model that `save` wrote."""
        kind, params, model, notes = restoring.load(path)
        known = [cls]
        for found in known:  # it grows: the nearest subclass of that kind is met first
            if found._kind == kind:
                estimator = found(**{k: v for k, v in params.items() if k in found._defaults()})
                estimator._fitted, estimator.notes_ = model, notes
                return estimator
            known += found.__subclasses__()
        raise ValueError(f"{path} holds a {kind!s:.40}, not a {cls._kind}: use loglinear.load")


def _of_one(data: dict[str, Any]) -> dict[str, Any]:
    """Arguments about one example, as arguments about a list of one."""
    return {key: value if value is None else [value] for key, value in data.items()}
