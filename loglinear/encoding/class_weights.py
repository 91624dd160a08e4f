"""From the `class_weight` parameter to a factor on each example's weight."""

from collections.abc import Hashable, Mapping

import numpy as np

from loglinear.encoding.encoded import Encoded
from loglinear.engine.arrays import Array
from loglinear.structures.gold import labelled


def class_factors(
    given: Mapping[Hashable, float] | str, classes: list[Hashable], totals: Array
) -> Array:
    """A factor for each class, from a mapping or "balanced". `totals` is the weight of each."""
    if not classes:
        raise ValueError("class_weight needs labels, and this model has only joint features")
    if not isinstance(given, Mapping):
        even_share = totals.sum() / np.count_nonzero(totals)
        return np.divide(even_share, totals, out=np.zeros(len(totals)), where=totals > 0)
    # A fold of a cross-validation may lack a label, so only a likely misspelling is refused.
    strangers = given.keys() - classes
    if strangers and any(label not in given for label in classes):
        raise ValueError(f"class_weight names labels that y does not have: {strangers!r:.200}")
    factors = np.array([given.get(label, 1.0) for label in classes], float)
    if not factors @ totals:
        raise ValueError("class_weight is zero for every label, which leaves nothing to train on")
    return factors


def example_factors(encoded: Encoded, factors: Array, candidates: bool) -> Array:
    """For each example, the mean factor of its labels; 1 if it has none."""
    gold, examples = encoded.gold_labels(candidates), len(encoded.weights)
    sites, labels = labelled(gold)
    owners = np.repeat(np.arange(examples), 1 if candidates else np.diff(encoded.bounds))[sites]
    sums = np.bincount(owners, factors[labels], examples)
    sizes = np.bincount(owners, minlength=examples)
    return np.divide(sums, sizes, out=np.ones(examples), where=sizes > 0)
