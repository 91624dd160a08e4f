"""`fit(allowed=)`: Z sums over the allowed labels alone."""

import itertools
import random

import numpy as np
import pytest
from scipy.special import logsumexp

from loglinear import CRF, ConvergenceWarning
from loglinear.features import Word

DICTIONARY = {"a": {"A", "B"}, "b": ["B", "C"], "c": "C", "d": None}


def corpus(count=40, seed=0):
    rng = random.Random(seed)
    X = [rng.choices("abcd", k=rng.randint(0, 4)) for _ in range(count)]
    allowed = [[DICTIONARY[word] for word in x] for x in X]
    return X, [[rng.choice(sorted(some or "ABC")) for some in row] for row in allowed], allowed


X, Y, ALLOWED = corpus()


def objective(weights, y):
    """By enumeration, with l2 = 1. `y` may hold sets."""

    def log_sum(x, choices):
        totals = [
            sum(weights[f"word:{word}", label] for word, label in zip(x, tags, strict=True))
            + sum(weights["transition", *pair] for pair in itertools.pairwise(tags))
            for tags in itertools.product(*choices)
        ]
        return logsumexp(totals)

    loss = 0.0
    for x, tags, row in zip(X, y, ALLOWED, strict=True):
        choices = [set(some or "ABC") for some in row]
        gold = [some & set(tag or "ABC") for some, tag in zip(choices, tags, strict=True)]
        loss += log_sum(x, choices) - log_sum(x, gold)
    return loss + sum(w * w for w in weights.values()) / 2


def tagger(**options):
    return CRF([Word()], **{"l2": 1, "bias": False, "pairs": "all", "tol": 1e-9} | options)


@pytest.mark.parametrize(
    ("options", "partial"),
    [({}, False), ({}, True), ({"solver": "dual"}, False), ({"memory": "1KB"}, False)],
)
def test_the_fit_is_the_optimum_of_the_limited_likelihood(options, partial):
    y = [
        [None, {"A", "B", "C"} - {"C" if t[1] != "C" else "A"}, *t[2:]]
        if partial and len(t) > 3
        else t
        for t in Y
    ]
    model = tagger(**options).fit(X, y, allowed=ALLOWED)
    weights = dict(model.weights_.items())
    assert model.result_.objective == pytest.approx(objective(weights, y))
    assert model.result_.proven != partial
    for key, w in weights.items():
        high, low = (objective(weights | {key: w + step}, y) for step in (1e-4, -1e-4))
        assert abs(high - low) / 2e-4 < 2e-3


def test_generators_and_examples_of_weight_zero_keep_their_places():
    weights = np.arange(len(X)) % 2
    streamed = tagger().fit(iter(X), iter(Y), weights, allowed=iter(ALLOWED))
    expected = tagger().fit(X[1::2], Y[1::2], allowed=ALLOWED[1::2])
    assert streamed.result_.objective == pytest.approx(expected.result_.objective)


def test_allowing_everything_changes_nothing():
    free = tagger().fit(X, Y, allowed=[None] * len(X))
    assert free.result_.objective == pytest.approx(tagger().fit(X, Y).result_.objective)


def test_the_other_methods_take_the_same_limits():
    model = tagger().fit(X, Y, allowed=ALLOWED)
    prior = sum(w * w for w in model.weights_.values()) / 2
    loss = -model.log_probability(X, Y, allowed=ALLOWED).sum()
    assert loss + prior == pytest.approx(model.result_.objective)
    assert model.log_probability([["a"]], [["C"]], allowed=[[{"A", "B"}]]) == [-np.inf]
    assert model.score(X, Y, allowed=Y) == 1
    assert model.entropy(X, allowed=Y) == pytest.approx(0)
    assert model.explain(["a"], allowed=["C"]).label == "C"


def test_held_out_data_and_the_search_for_a_prior_keep_within_the_limits():
    steps = []
    model = tagger(callback=steps.append).fit(X, Y, allowed=ALLOWED, validation=(X, Y, ALLOWED))
    loss = -model.log_probability(X, Y, allowed=ALLOWED).sum()
    assert min(step.validation_loss for step in steps) == pytest.approx(loss)
    assert max(tagger(l2="auto").fit(X, Y, allowed=Y).l2_search_.losses) == pytest.approx(0)


def test_data_that_the_limits_make_separable_is_reported():
    with pytest.warns(ConvergenceWarning, match="separa"):
        tagger(l2=0).fit([["a"]] * 3, [["A"], ["B"], ["C"]], allowed=[[{"A", "B"}], ["B"], ["C"]])


def test_a_label_of_the_dictionary_alone_becomes_a_class():
    model = CRF().fit([["a", "b"]], [["A", "B"]], allowed=[[{"A", "Z"}, None]])
    assert list(model.classes_) == ["A", "B", "Z"]
    assert model.predict([["a"]], allowed=[[{"A", "Z"}]]) == [["A"]]


@pytest.mark.parametrize(
    ("y", "allowed", "message"),
    [
        (["A", "C"], [None, {"B"}], r"example 1: allowed has \{'B'\}.* in y, 'C' \(position 1\)"),
        ([{"A", "C"}, None], ["B", "B"], r"example 1: allowed has 'B'.*position 0"),
        (["A", "C"], [None, set()], r"example 1: .*no known label \(position 1\)"),
        (["A", "C"], ["A"], "example 1 has 2 tokens but 1 entries in allowed"),
    ],
)
def test_a_fault_in_the_limits_is_named_with_its_place(y, allowed, message):
    with pytest.raises(ValueError, match=message):
        CRF().fit([["b"], ["a", "c"]], [["B"], y], allowed=[None, allowed])


def test_allowed_needs_an_entry_for_each_sequence():
    with pytest.raises(ValueError, match="X and allowed differ in length"):
        CRF().fit(X, Y, allowed=ALLOWED[1:])
