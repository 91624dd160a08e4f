"""The linear-chain conditional random field."""

import itertools
from collections.abc import Callable, Collection, Iterator
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from loglinear import tagging
from loglinear.encoding.encoded import Encoded
from loglinear.encoding.encoder import Encoder
from loglinear.encoding.labels import SETS, allowed_by, check_lengths
from loglinear.encoding.minibatch import Minibatch
from loglinear.encoding.portions import Portion, portions
from loglinear.engine.arrays import Array
from loglinear.engine.rows import SparseRows
from loglinear.engine.threads import thread_count
from loglinear.limits import require
from loglinear.models.estimator import LogLinear
from loglinear.partitioned import per_partition
from loglinear.structures import Chain, Scores


@dataclass(eq=False, repr=False)
class CRF(LogLinear):
    """A tagger: x is a list of tokens and y a list of as many labels.

    The parameters are those of `LogLinear`, and `constraints`, which limits decoding: "auto" to
    well-formed sequences if the labels are BIO or BIOES tags, None not at all, or a list of the
    pairs of labels that may not be neighbours, with None for the start or the end.

    In `fit` and in `allowed=`, a position may hold None (any label), a label, or a set of labels.
    """

    _: KW_ONLY
    pairs: str = "seen"
    constraints: Any = "auto"
    structure: Chain = field(default=Chain(), init=False)
    _kind = "CRF"

    def _check(self) -> None:
        super()._check()
        _listed_pairs(self.constraints)

    def _portions(
        self, X: Any, y: Any = None, weights: Any = None, candidates: Any = None
    ) -> Iterator[Portion]:
        for portion in portions(X, y, weights, candidates):
            yield portion._replace(inputs=_held(portion.inputs), outputs=_held(portion.outputs))

    def _limited(self, X: Any, allowed: Any) -> Iterator[tuple[Portion, Encoded]]:
        """Encoded portions, each with the labels that its sites are allowed."""
        encoder = self._model.space.encoder
        for portion in portions(X, allowed, names=("allowed", "", "")):
            encoded = self._encode(portion if allowed is None else portion._replace(outputs=None))
            if allowed is not None:
                encoded.allowed = _allowed(encoder, portion, encoded.bounds)
            yield portion, encoded

    def _penalties(self) -> Array | None:
        """−inf for each forbidden pair of labels, the start and the end coming last."""
        model, given = self._model, self.constraints
        if _listed_pairs(given):
            return np.where(tagging.listed(model.space.classes, given), -np.inf, 0.0)
        if not given:
            return None
        if "scheme" not in model.cache:
            forbidden = tagging.ill_formed(model.space.classes) if model.well_formed else None
            model.cache["scheme"] = None if forbidden is None else np.where(forbidden, -np.inf, 0.0)
        return model.cache["scheme"]

    def _constrain(self, scores: Scores) -> Scores:
        if (penalties := self._penalties()) is not None:
            self.structure.penalise(scores, penalties)
        return scores

    def _best(self, scores: Scores) -> Array:
        return self.structure.best(self._constrain(scores))

    def _decode(self, portion: Portion, encoded: Encoded) -> list[list[Any]]:
        best = self._run(encoded, _within_allowed(self._best))
        if len(best) and best[best.argmin()] < 0:
            raise _infeasible(
                portion.numbers[np.searchsorted(encoded.bounds, best.argmin(), "right") - 1]
            )
        return self._outputs(portion, encoded.bounds, best)

    def _predict(self, portion: Portion) -> list[list[Any]]:
        return self._decode(portion, self._encode(portion))

    @per_partition
    def predict(self, X: Any, *, allowed: Any = None) -> list[list[Any]]:
        """The most probable labels of each sequence."""
        return [tags for data in self._limited(X, allowed) for tags in self._decode(*data)]

    @per_partition
    def predict_marginals(self, X: Any, *, allowed: Any = None) -> list[Array]:
        """For each sequence, p(label | x, allowed) as an array of positions × `classes_`."""

        def marginals(scores: Scores) -> Array:
            self.structure.marginals(scores, np.ones(len(scores.bounds) - 1))
            return scores.nodes[:, : scores.labels].copy()

        results = []
        for _, encoded in self._limited(X, allowed):
            table = self._run(encoded, _within_allowed(marginals))
            results += [table[lo:hi] for lo, hi in itertools.pairwise(encoded.bounds.tolist())]
        return results

    @per_partition
    def predict_nbest(
        self, X: Any, n: int, *, allowed: Any = None
    ) -> list[list[tuple[list[Any], float]]]:
        """For each sequence, up to n pairs of labels and their p(y | x, allowed), best first."""
        if not isinstance(n, int | np.integer) or n < 1:
            raise ValueError(f"n must be a whole number from 1, not {n!r}")
        classes = self._model.space.labels

        def ranked(scores: Scores) -> list[list[tuple[list[Any], float]]]:
            sites, k = len(scores.nodes), scores.labels
            size = 8 * min(int(n), k ** min(sites, 64)) * sites * (k + 2)
            require(size, f"the {n:,} best labellings", "ask for fewer")
            log_z = self.structure.marginals(scores.astype(float), np.ones(len(scores.bounds) - 1))
            labellings, totals = self.structure.n_best(self._constrain(scores), int(n))
            labels, found = classes[labellings], np.isfinite(totals).sum(axis=0).tolist()
            chances = np.exp(totals - log_z).T.tolist()
            spans = itertools.pairwise(scores.bounds.tolist())
            return [
                list(zip(labels[:count, lo:hi].tolist(), chance, strict=False))
                for count, chance, (lo, hi) in zip(found, chances, spans, strict=True)
            ]

        results: list[list[tuple[list[Any], float]]] = []
        for _, encoded in self._limited(X, allowed):
            batches = self._model.run(encoded, _within_allowed(ranked), thread_count(self.n_jobs))
            results += itertools.chain.from_iterable(batches)
        if [] in results:
            raise _infeasible(results.index([]))
        return results

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of tokens predicted right, among those that have a label."""
        return self._accuracy(self._portions(X, self._need(y), sample_weight), _matches)


def _listed_pairs(constraints: Any) -> bool:
    """Whether `constraints` lists pairs. A generator is refused: it would serve one prediction."""
    if not isinstance(constraints, str | None) and isinstance(constraints, Collection):
        return True
    if constraints in ("auto", None, False):
        return False
    raise ValueError(
        f'constraints must be "auto", None or a list of pairs of labels, not {constraints!r:.60}'
    )


def _held(sequences: Any) -> Any:
    """With a list for each sequence that is an iterator, as a fit reads some twice."""
    if isinstance(sequences, list) and not set(map(type, sequences)) <= {list}:
        return [list(one) if isinstance(one, Iterator) else one for one in sequences]
    return sequences


def _allowed(encoder: Encoder, portion: Portion, bounds: Array) -> SparseRows:
    sizes = np.diff(bounds).tolist()
    each = [[None] * n if y is None else y for y, n in zip(portion.outputs, sizes, strict=True)]
    labels, found = encoder.structure.all_labellings(portion.inputs, each)
    check_lengths(portion, bounds, found, "entries in allowed")
    rows, single = allowed_by(encoder.labels, labels)
    if (single == -2).any():
        site = int(single.argmin())
        example = portion.numbers[np.searchsorted(bounds, site, "right") - 1]
        raise ValueError(
            f"example {example}: allowed has {labels[site]!r:.60}, which names no known label"
        )
    return rows


def _within_allowed(function: Callable[[Scores], Any]) -> Callable[[Scores, Minibatch], Any]:
    def limited(scores: Scores, batch: Minibatch) -> Any:
        if batch.allowed is not None:
            scores.limit(batch.allowed)
        return function(scores)

    return limited


def _matches(predicted: list[Any], gold: Any) -> tuple[int, int]:
    if len(predicted) != len(gold):
        raise ValueError(
            f"a sequence has {len(predicted)} tokens but {len(gold)} labels: the lengths must match"
        )
    pairs = [pair for pair in zip(predicted, gold, strict=True) if pair[1] is not None]
    right = sum(a in b if isinstance(b, SETS) else a == b for a, b in pairs)
    return right, len(pairs)


def _infeasible(example: int) -> ValueError:
    return ValueError(
        f"example {example}: no labelling meets both `allowed` and the constraints on neighbouring "
        "labels; loosen one, or set constraints=None"
    )
