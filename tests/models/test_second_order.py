"""`CRF(order=2)`, against sums over every labelling of its own `weights_`."""

import itertools
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from loglinear import CRF, load, reports
from loglinear.features import LabelParts, Transitions, Word

SAVED = Path(__file__).parent / "format2"
TAGS = "c|x", "a|x", "b|y"  # met out of their order


def sample(count, seed=0, tags=TAGS, words=2):
    """Tags that mostly follow from the two before, and words that hint at them."""
    random, X, y = np.random.default_rng(seed), [], []
    for length in random.integers(1, 9, count):
        ks = [0, int(random.integers(len(tags)))]
        while len(ks) < length:
            ks.append((ks[-1] + ks[-2] + (ks[-1] == 0 and random.random() < 0.3)) % len(tags))
        hints = [k if random.random() < 0.5 else random.integers(len(tags)) for k in ks[:length]]
        X.append([f"{k}-{random.integers(words)}" for k in hints])
        y.append([tags[k] for k in ks[:length]])
    return X, y


X, Y = sample(30)
NEW = ["0-0", "1-1", "2-0", "1-0", "0-1"]


def triples_of(y):
    return {("transition", *tags[t : t + 3]) for tags in y for t in range(len(tags) - 2)}


def keys_of(x, y):
    keys = [("start", y[0]), ("end", y[-1])]
    for t, (word, tag) in enumerate(zip(x, y, strict=True)):
        keys += [("bias", tag), (f"word:{word}", tag)]
        keys += [("transition", *y[t - n : t + 1]) for n in (1, 2) if t >= n]
    return keys


def distribution(model, x, allows=lambda y: True):
    """Each labelling with its probability, likeliest first."""
    every, w = itertools.product(sorted(TAGS), repeat=len(x)), dict(model.weights_)
    masses = {y: np.exp(sum(w.get(key, 0) for key in keys_of(x, y))) for y in every if allows(y)}
    total = sum(masses.values())
    return sorted(((list(y), m / total) for y, m in masses.items()), key=lambda pair: -pair[1])


def assert_optimal(model, X, y, l2, l1=0.0):
    observed, expected = model.observed_counts(X, y), model.expected_counts(X)
    seen, due, w = (np.array(list(some.values())) for some in (observed, expected, model.weights_))
    pull = seen - due - l2 * w
    assert_allclose(pull[w != 0], l1 * np.sign(w[w != 0]), atol=2e-3)
    assert (abs(pull) <= l1 + 2e-3).all()


@pytest.fixture(scope="module")
def model():
    return CRF([Word()], order=2, l2=0.5).fit(X, Y)


def test_the_triples_with_weights_are_those_seen(model):
    assert {key for key in model.weights_ if len(key) == 4} == triples_of(Y)
    assert len(triples_of(Y)) < 27
    assert_optimal(model, X, Y, 0.5)
    assert model.result_.objective < CRF([Word()], l2=0.5).fit(X, Y).result_.objective - 10
    assert "Highest triples" in reports.describe(model)


def test_inference_agrees_with_enumeration(model):
    exact = distribution(model, NEW)
    labellings, chances = zip(*exact, strict=True)
    assert model.predict([NEW, [], NEW[:1]])[:2] == [labellings[0], []]
    found = model.predict_nbest([NEW], 7)[0]
    assert [y for y, _ in found] == list(labellings[:7])
    assert_allclose([p for _, p in found], chances[:7])
    assert_allclose(model.log_probability([NEW] * 243, labellings), np.log(chances))
    marginals = sum(p * (np.array(y)[:, None] == model.classes_) for y, p in exact)
    assert_allclose(model.predict_marginals([NEW])[0], marginals)
    assert_allclose(model.entropy([NEW]), -np.dot(chances, np.log(chances)))


def test_allowed_labels_and_constraints(model):
    allowed = [[None, "a|x", None, {"b|y", "c|x"}, None]]
    exact = distribution(model, NEW, lambda y: y[1] == "a|x" != y[3])
    assert model.predict_nbest([NEW], 1, allowed=allowed) == [
        [(exact[0][0], pytest.approx(exact[0][1]))]
    ]
    banned = tuple(exact[0][0][1:3])
    kept = [y for y, _ in exact if banned not in itertools.pairwise(y) and y[0] != "c|x"]
    strict = pickle.loads(pickle.dumps(model)).set_params(constraints=[banned, (None, "c|x")])
    assert strict.predict([NEW], allowed=allowed) == kept[:1]
    assert [y for y, _ in strict.predict_nbest([NEW], 500, allowed=allowed)[0]] == kept
    with pytest.raises(ValueError, match="example 0: no labelling"):
        strict.predict([NEW[:3]], allowed=[[None, *banned]])


def test_phi_and_explanations_count_triples(model):
    exact = distribution(model, NEW)
    (best, chance), keys = exact[0], keys_of(NEW, exact[0][0])
    assert model.phi(NEW, best) == {key: keys.count(key) for key in keys if key in model.weights_}
    rival = next(p for y, p in exact if y[2] != best[2])
    assert model.explain(NEW, 2).margin == pytest.approx(np.log(chance / rival))


@pytest.mark.parametrize(
    "options",
    [
        {"features": [Word(), Transitions(Word())]},
        {"features": [Word() * LabelParts("|")]},
        {"features": [Word()], "transitions": "seen", "memory": "1KB"},
        {"features": [Word()], "l1": 0.7},
    ],
)
def test_other_models_reach_the_optimum_and_are_saved_whole(options, tmp_path):
    model = CRF(order=2, l2=0.5, tol=1e-9, **options).fit(X, Y)
    assert_optimal(model, X, Y, 0.5, model.l1)
    model.save(tmp_path / "model")
    ranked = model.predict_nbest([NEW], 3)[0]
    assert_allclose(np.exp(model.log_probability([NEW], [ranked[2][0]])), ranked[2][1])
    for again in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert again.order == clone(again).order == 2
        assert again.predict_nbest([NEW], 3)[0] == ranked
        assert again.predict([NEW]) == [ranked[0][0]]


def test_two_labels_may_have_every_triple(tmp_path):
    y = [list(tags) for tags in itertools.product("ab", repeat=3)] + [list("aabaab")] * 9
    X = [["w"] * len(tags) for tags in y]
    CRF([Word()], order=2).fit(X, y).save(tmp_path / "model")
    assert load(tmp_path / "model").predict(X[-1:]) == y[-1:]


def test_partial_labels_hide_the_triples_around_them():
    y = [[None if t == 3 else tag for t, tag in enumerate(tags)] for tags in Y]
    model = CRF([Word()], order=2, l2=0.5, tol=1e-9).fit(X, y)
    assert {key for key in model.weights_ if len(key) == 4} == {
        key for key in triples_of(y) if None not in key
    }
    assert_optimal(model, X, y, 0.5)


def test_a_warm_start_gains_labels_and_triples_or_changes_the_order(model):
    warm = CRF([Word()], l2=0.5, warm_start=True).fit(X, Y).set_params(order=2).fit(X, Y)
    assert dict(warm.weights_) == pytest.approx(dict(model.weights_), abs=1e-4)
    more, tags = sample(30, 1, ("A", *TAGS))
    warm.fit(more, tags)
    assert {key for key in warm.weights_ if len(key) == 4} == triples_of(Y + tags)
    assert_optimal(warm, more, tags, 0.5)
    assert max(map(len, warm.set_params(order=1).fit(more, tags).weights_)) == 3


@pytest.mark.parametrize("memory", [None, "100KB"])
def test_dual_ascent_reaches_the_optimum(memory):
    X, y = sample(400, tags="abcdefg", words=30)
    exact = CRF([Word()], order=2, solver="lbfgs", tol=1e-8).fit(X, y).result_.objective
    found = CRF([Word()], order=2, solver="dual", tol=1e-6, memory=memory).fit(X, y).result_
    assert (found.solver, found.converged) == ("dual", True)
    assert found.objective == pytest.approx(exact, 1e-6)


def test_with_no_triple_it_is_the_first_order():
    pairs = [x[:2] for x in X], [tags[:2] for tags in Y]
    for data, options in ((pairs, {}), ((X, Y), {"transitions": "none"})):
        first, second = (CRF([Word()], order=order, **options).fit(*data) for order in (1, 2))
        assert dict(second.weights_) == pytest.approx(dict(first.weights_), abs=1e-5)
        assert second.predict([NEW]) == first.predict([NEW])


@pytest.mark.parametrize("order", [0, 3, "2", 2.0, None])
def test_other_orders_are_refused(order):
    with pytest.raises(ValueError, match="order must be 1 or 2"):
        CRF(order=order).fit(X, Y)


def test_a_saved_model_predicts_as_it_did():
    then = json.loads((SAVED / "second_order.json").read_text())
    [found] = load(SAVED / "second_order.model").predict_nbest([then["x"]], 5)
    assert [y for y, _ in found] == then["labellings"]
    assert_allclose([p for _, p in found], then["probabilities"], 1e-12)
