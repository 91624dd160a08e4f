"""`LogLinear`: any templates joined to any structure."""

import copy
import operator
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from loglinear import partitioned
from loglinear.contract.answers import Answers
from loglinear.contract.errors import ConvergenceWarning, with_sklearn_base
from loglinear.contract.types import Candidates, Examples, SampleWeight, Targets, Validation
from loglinear.encoding.encoded import Encoded
from loglinear.encoding.encoder import Encoder
from loglinear.encoding.extractor import as_templates
from loglinear.encoding.minibatch import Minibatch
from loglinear.encoding.portions import Portion, portions
from loglinear.encoding.tables import labelled
from loglinear.encoding.targets import comparable, noting
from loglinear.engine.arrays import Array
from loglinear.engine.threads import thread_count
from loglinear.features.matrices import ColumnCountError
from loglinear.inference.model import Model
from loglinear.inference.weights import Key, Weights, keys_at
from loglinear.parallel.shards import Shards
from loglinear.partitioned.targets import weightless
from loglinear.settings import Settings
from loglinear.storage.persistent import Persistent
from loglinear.structures.base import Scores

if TYPE_CHECKING:
    from loglinear.insight.explanation import Explanation
    from loglinear.insight.summary import Summary
    from loglinear.training.objective import Objective


class LogLinear(Settings, Persistent):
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

    _kind = "LogLinear"

    def fit(
        self,
        X: Examples,
        y: Targets,
        sample_weight: SampleWeight = None,
        *,
        validation: Validation = None,
    ) -> Self:
        """Train on X and y, which may be generators. `validation=(X, y)` stops early."""
        return self._fit(X, y, sample_weight, None, validation)

    def _fit(
        self,
        X: Examples,
        y: Targets,
        weights: SampleWeight,
        candidates: Candidates,
        validation: Validation,
    ) -> Self:
        # A process that only predicts never loads these.
        from loglinear.training import fitting, warm_start
        from loglinear.training.tally import Tally

        self._check()
        data = X, self._need(y), weights, candidates
        if old := vars(self).get("_fitted") if self.warm_start else None:
            warm_start.check_hashing(old, self.hash_bits)
        settings, tally = self._snapshot(), Tally(old)
        held = self._validation(validation)

        def source() -> tuple[Encoder, Shards]:
            if partitioned.is_partitioned(X):
                encoder, shards = partitioned.read(settings, self._portions, data, old)
                tally.weightless |= weightless(encoder, y, weights)
            else:
                stream = noting(self._portions(*data), settings.structure, tally.weightless)
                encoder, shards = fitting.read(settings, stream, old)
            tally.take(settings, encoder, shards)
            return encoder, shards

        def wrap(model: Model) -> LogLinear:
            return self._with_model(tally.recorded(model))

        model = fitting.fit(settings, source, old, held, wrap, self._select)
        self._fitted = tally.recorded(model)
        if not model.result.converged and not model.result.stop.startswith("stopped"):
            warnings.warn(
                f"the fit did not converge: {model.result.stop}",
                with_sklearn_base(ConvergenceWarning),
                3,
            )
        return self

    def _snapshot(self) -> Self:
        """The settings of one fit, with templates and a structure that nobody else can edit."""
        other, given = copy.copy(self), self.features
        templates = None if given is None else as_templates(given)
        other.features, other.structure = copy.deepcopy((templates, self.structure))
        return other

    def _validation(self, given: Validation) -> Iterator[Portion] | None:
        if given is None:
            return None
        if not isinstance(given, tuple | list) or len(given) not in (2, 3):
            raise ValueError("validation must be (X, y), or (X, y, candidates)")
        X, y, candidates = (*given, None)[:3]
        return self._portions(X, self._need(y), None, candidates)

    def _need(self, y: Targets | None) -> Targets:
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

    def _given(self, candidates: Candidates) -> Self:
        """The estimator for some candidates. Where the weights allow, it scores any label."""
        if candidates is None:
            return self
        if "chooser" not in (model := self._model).cache:
            space = model.space.as_choice()
            model.cache["chooser"] = space and replace(model, space=space, cache={})
        return self._with_model(model.cache["chooser"]) if model.cache["chooser"] else self

    def _portions(
        self,
        X: Examples,
        y: Targets | None = None,
        weights: SampleWeight = None,
        candidates: Candidates = None,
    ) -> Iterator[Portion]:
        return portions(X, y, weights, candidates)

    def _scored(self, portions: Iterable[Portion]) -> Iterator[Portion]:
        return comparable(portions, self._model.structure, self._model.columns)

    def _encode(self, portion: Portion) -> Encoded:
        try:
            threads = thread_count(self.n_jobs, len(portion.numbers))
            return self._model.space.encoder.encode(portion, threads)
        except ColumnCountError as error:
            raise ColumnCountError(error.found, error.expected, type(self).__name__) from None

    def _run(self, encoded: Encoded, function: Callable[[Scores, Minibatch], Array]) -> Array:
        """`function(scores, batch)` on each batch, with the results joined."""
        threads = thread_count(self.n_jobs, len(encoded.bounds) - 1)
        results = self._model.run(encoded, function, threads)
        return results[0] if len(results) == 1 else np.concatenate(results)

    def _best(self, scores: Scores) -> Array:
        """The label number of each site in the best output."""
        return self._model.structure.best(scores)

    def _outputs(self, portion: Portion, bounds: Array, best: Array) -> list[Any]:
        labels, ends = self._model.space.labels[best].tolist(), bounds.tolist()
        labellings = map(labels.__getitem__, map(slice, ends, ends[1:]))
        return list(map(self._model.structure.output, portion.inputs, labellings))

    def _predict(self, portion: Portion) -> Any:
        encoded = self._encode(portion)
        return self._outputs(
            portion, encoded.bounds, self._run(encoded, lambda scores, _: self._best(scores))
        )

    @partitioned.per_partition
    def predict(self, X: Examples) -> Any:
        """The most probable y for each x."""
        return Answers(y for portion in self._portions(X) for y in self._predict(portion))

    def _accuracy(self, data: Iterable[Portion], matches: Callable[[Any, Any], Any]) -> float:
        """`matches(predicted, y)` gives, for an example, how many are right and of how many."""
        right = total = 0.0
        for portion in self._scored(labelled(data)):
            predicted = self._predict(portion._replace(outputs=None))
            some = portion.weights @ np.array(list(map(matches, predicted, portion.outputs)), float)
            right, total = right + some[0], total + some[1]
        if not total:
            raise ValueError("there are no examples to score")
        return float(right / total)

    def score(self, X: Examples, y: Targets, sample_weight: SampleWeight = None) -> float:
        """The share of examples predicted exactly."""
        return self._accuracy(
            self._portions(X, self._need(y), sample_weight), lambda a, b: (operator.eq(a, b), 1)
        )

    def log_probability(self, X: Examples, y: Targets, **data: Candidates) -> Array:
        """log p(y | x) for each example: −inf if y has an unknown label."""
        if (chooser := self._given(data.get("candidates"))) is not self:
            return chooser.log_probability(X, y, **data)
        problem, results = self._model.space.problem, [np.empty(0)]
        for portion in self._scored(self._portions(X, self._need(y), None, **data)):
            encoded = self._encode(portion)
            results.append(
                -self._run(encoded, lambda scores, batch: problem.residuals(batch, scores))
            )
            if encoded.possible is not None:
                results[-1][~encoded.possible] = -np.inf
        return np.concatenate(results)

    def _objective(
        self, X: Examples, y: Targets | None, weights: SampleWeight, **data: Candidates
    ) -> tuple["Objective", Array]:
        from loglinear.training.held_out import objective_on

        model, portions = self._model, self._scored(labelled(self._portions(X, y, weights, **data)))
        objective = objective_on(model.space, portions, thread_count(self.n_jobs), np.float64)
        return objective, model.weights.astype(float)

    def observed_counts(
        self, X: Examples, y: Targets, sample_weight: SampleWeight = None, **data: Candidates
    ) -> Mapping[Key, float]:
        """Σ φ(x, y), with the keys of `weights_`. Examples with unknown labels are left out."""
        objective, w = self._objective(X, self._need(y), sample_weight, **data)
        return Weights(self._model.space, objective.observed_counts(w))

    def expected_counts(
        self, X: Examples, sample_weight: SampleWeight = None, **data: Candidates
    ) -> Mapping[Key, float]:
        """Σ E[φ(x, ·)] under the model, with the keys of `weights_`."""
        objective, w = self._objective(X, None, sample_weight, **data)
        return Weights(self._model.space, objective.expected_counts(w))

    def entropy(self, X: Examples, sample_weight: SampleWeight = None, **data: Candidates) -> float:
        """The conditional entropy H(y | x) in nats, as a mean over the examples."""
        objective, w = self._objective(X, None, sample_weight, **data)
        if not (weight := sum(batch.weights.sum() for batch in objective.shards.in_memory() or ())):
            raise ValueError("there are no examples to take the entropy of")
        return float(objective.entropy(w) / weight)

    def phi(self, x: object, y: object, **data: Candidates) -> dict[Key, float]:
        """The non-zero features of one input and output, with the keys of `weights_`."""
        objective, w = self._objective([x], [y], None, **_of_one(data))
        counts = objective.observed_counts(w)
        places = np.flatnonzero(counts)
        return dict(zip(keys_at(self._model.space, places), counts[places].tolist(), strict=True))

    def explain(self, x: object, position: int = 0, **data: Candidates) -> "Explanation":
        """Each feature's share of the winning label's margin over the runner-up, at a position."""
        from loglinear.insight.explanation import explain

        portion = next(self._portions([x], **_of_one(data)))
        estimator = self._given(portion.candidates)
        return explain(estimator._model, portion, estimator._best, position)

    def summary(
        self,
        X: Examples,
        y: Targets,
        sample_weight: SampleWeight = None,
        *,
        reference: Hashable = None,
        **data: Candidates,
    ) -> "Summary":
        """Standard errors, z and p, from the Hessian on the training data X and y.

        Weights that matter only up to a constant are given relative to the label `reference`.
        """
        from loglinear.insight.summary import summarise

        objective, w = self._objective(X, self._need(y), sample_weight, **data)
        return summarise(self._model, objective, w, self.l2_, reference)


def _of_one(data: dict[str, Any]) -> dict[str, Any]:
    """Arguments about one example, as arguments about a list of one."""
    return {key: value if value is None else [value] for key, value in data.items()}
