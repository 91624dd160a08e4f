"""Things that users of other maxent and CRF libraries have asked for, or lost work to."""

import os
import pickle
import random
import tempfile
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise, product

import numpy as np
import pytest
import scipy.sparse
from numba.core.dispatcher import Dispatcher
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from loglinear import CRF, ConvergenceWarning, MaxEnt, compat, load
from loglinear.engine import kernels
from loglinear.features import Transitions, Word
from loglinear.structures import Chain, forward_backward, viterbi


def sentences(count, length=4, spread=3):
    rng = random.Random(0)
    y = [rng.choices("ABC", k=length) for _ in range(count)]
    return [[{"w": chr(ord(tag) + rng.randrange(spread))} for tag in tags] for tags in y], y


X, y = sentences(40)


@pytest.fixture(scope="module")
def crf():
    return CRF(bias=False).fit(X, y)


def probabilities(crf, x):
    """p(y | x) for every y, from the weights of a CRF without a bias."""

    def score(tags):
        total = sum(crf.weights_["transition", a, b] for a, b in pairwise(tags))
        for token, tag in zip(x, tags, strict=True):
            for name, value in token.items():
                name, value = (f"{name}:{value}", 1) if isinstance(value, str) else (name, value)
                total += value * crf.weights_.get((name, tag), 0)
        return total

    every = list(product("ABC", repeat=len(x)))
    scores = np.array(list(map(score, every)))
    return dict(zip(every, np.exp(scores - logsumexp(scores)), strict=True))


def test_training_uses_every_core_and_reaches_the_same_optimum(monkeypatch):
    data, threads, marginals = sentences(2000, length=30, spread=200), set(), Chain.marginals

    def watched(*args):
        threads.add(threading.get_ident())
        return marginals(*args)

    monkeypatch.setattr(Chain, "marginals", watched)
    alone = CRF(n_jobs=1, solver="lbfgs").fit(*data)
    assert len(threads) == 1
    together = CRF(solver="lbfgs").fit(*data)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    assert len(threads) >= min(2, cores)
    assert together.result_.objective == pytest.approx(alone.result_.objective, rel=1e-4)


def test_training_continues_from_a_saved_model_with_new_attributes_and_labels(crf, tmp_path):
    crf.save(tmp_path / "model")
    more = X + [[{"w": "new"}, {"w": "A"}]] * 3, y + [["AA", "A"]] * 3
    continued = load(tmp_path / "model").set_params(warm_start=True, l2=0.1).fit(*more)
    fresh = CRF(bias=False, l2=0.1).fit(*more)
    assert continued.predict([[{"w": "new"}]]) == [["AA"]]
    assert dict(continued.weights_) == pytest.approx(dict(fresh.weights_), abs=1e-4)
    assert continued.result_.history[0] < fresh.result_.history[0]


def test_the_n_best_sequences_come_with_their_probabilities(crf):
    expected = sorted(probabilities(crf, X[0]).items(), key=lambda pair: -pair[1])[:5]
    [found] = crf.predict_nbest(X[:1], 5)
    assert found == [(list(tags), pytest.approx(p)) for tags, p in expected]


def test_decoding_keeps_pinned_labels(crf):
    every = probabilities(crf, X[0])
    unlikely = min(every, key=every.get)[1]
    best = max((tags for tags in every if tags[1] == unlikely), key=every.get)
    assert crf.predict(X[:1], allowed=[[None, unlikely, None, None]]) == [list(best)]
    assert crf.predict(X[:1]) != [list(best)]


def test_a_damaged_model_is_refused_with_a_message(crf, tmp_path):
    crf.save(path := tmp_path / "model")
    whole = path.read_bytes()
    for damaged in (whole[:-9], whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:], b"", b"text"):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"is damaged|is not a loglinear model"):
            load(path)


@pytest.mark.parametrize("module", [kernels, forward_backward, viterbi])
def test_the_kernels_release_the_gil(module):
    compiled = [f for f in vars(module).values() if isinstance(f, Dispatcher)]
    assert compiled
    assert all(f.targetoptions.get("nogil") for f in compiled)


def test_a_fitted_model_pickles_and_serves_many_threads(crf):
    def answer(model, x):
        return model.predict([x]), model.predict_marginals([x])[0].tolist()

    copy, asked = pickle.loads(pickle.dumps(crf)), X * 10
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(answer, [copy] * len(asked), asked)) == [answer(crf, x) for x in asked]


def test_an_embedding_is_passed_as_an_array_beside_sparse_features():
    vectors = np.random.default_rng(0).normal(size=(len(X), 4, 3))

    def fitted(spell):
        tokens = [
            [token | spell(v) for token, v in zip(*pair, strict=True)]
            for pair in zip(X, vectors, strict=True)
        ]
        return dict(CRF().fit(tokens, y).weights_)

    whole = fitted(lambda v: {"e": v})
    assert whole == pytest.approx(fitted(lambda v: {f"e:{j}": v[j] for j in range(3)}))
    assert whole["e:2", "A"] and whole["w:A", "A"]


def test_input_from_a_generator_is_never_held_whole():
    alive = most = 0

    class Token(dict):
        def __del__(self):
            nonlocal alive
            alive -= 1

    def stream():
        nonlocal alive, most
        for n in range(2000):
            alive += 100
            most = max(most, alive)
            yield [Token(w=f"{n % 4}/{t}") for t in range(100)]

    model = CRF(tol=0.5).fit(stream(), (["A", "B"] * 50 for _ in range(2000)))
    assert model.predict([[{"w": "3/0"}, {"w": "3/1"}]]) == [["A", "B"]]
    assert most < 200_000 * 0.6


def test_any_character_in_a_feature_or_label_survives_saving(tmp_path):
    odd = ["", " ", "a\0b", "a\0c", "\n", "\r\t", "a:b", "\\", '"', " --> ", "é", "e\u0301", "🙂"]
    odd.append("\ud800")
    tokens, tags = [[[name]] for name in odd], [[name] for name in odd]
    model = CRF(bias=False, transitions="none").fit(tokens, tags)
    model.save(tmp_path / "ours")
    compat.CRF(model_filename=tmp_path / "theirs").fit(tokens, tags)
    for loaded in (load(tmp_path / "ours"), load(tmp_path / "theirs")):
        assert set(loaded.weights_) == {(name, name) for name in odd}
        assert loaded.predict(tokens) == tags


@pytest.mark.parametrize("cls", [MaxEnt, CRF, compat.CRF])
def test_empty_training_data_is_a_clear_error(cls):
    with pytest.raises(ValueError, match="no examples to train on"):
        cls().fit([], [])


def test_a_feature_with_negative_values_is_not_dropped_by_the_frequency_cut():
    tokens = [[{"cold": -2.0}, {}]] * 3 + [[{"rare": 50.0}, {}]]
    model = CRF(min_count=3).fit(tokens, [["A", "B"]] * 4)
    assert model.feature_names_ == ["cold"]
    assert model.weights_["cold", "A"] < 0


@pytest.mark.parametrize("value", [10_000.0, -10_000.0])
def test_marginals_stay_finite_and_right_when_a_value_is_ten_thousand(value):
    tokens = [
        [token | {"v": 1.0 + (tag == "B")} for token, tag in zip(*pair, strict=True)]
        for pair in zip(X, y, strict=True)
    ]
    model = CRF(bias=False).fit(tokens, y)
    x = [tokens[0][0], {"v": value}, tokens[0][2]]
    expected = np.zeros((3, 3))
    for tags, p in probabilities(model, x).items():
        expected[range(3), list(map("ABC".index, tags))] += p
    np.testing.assert_allclose(model.predict_marginals([x])[0], expected, atol=1e-9)


@pytest.mark.parametrize(("cls", "name"), [(CRF, "l2"), (compat.CRF, "c2")])
def test_clone_and_grid_search_work_without_temporary_files(cls, name, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))  # any use of it would fail
    monkeypatch.chdir(tmp_path)
    search = GridSearchCV(cls(), {name: [0.1, 1000.0]}, cv=2, error_score="raise").fit(X, y)
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    assert clone(search.best_estimator_).get_params() == cls(**search.best_params_).get_params()
    assert not list(tmp_path.iterdir())


def test_a_sample_weight_of_two_equals_the_example_twice():
    tokens, tags = [[{"w": "once"}], *X], [["A"], *y]
    weighted = CRF(min_count=2).fit(tokens, tags, sample_weight=[2] + [1] * len(X))
    repeated = CRF(min_count=2).fit(tokens[:1] + tokens, tags[:1] + tags)
    assert ("w:once", "A") in weighted.weights_
    assert dict(weighted.weights_) == pytest.approx(dict(repeated.weights_), abs=1e-7)


def test_transitions_conditioned_on_the_word_have_weights_only_for_pairs_seen_with_it():
    words = [["the", f"w{n}"] for n in range(200)]
    tags = [[f"T{n % 20}", f"T{n // 10}"] for n in range(200)]
    model = CRF([Transitions(Word())], bias=False, transitions="none").fit(words, tags)
    assert len(model.weights_) == 200  # not 200 · 20²
    assert model.predict(words) == tags


def test_a_model_too_large_for_memory_is_refused_before_it_is_allocated():
    wide = scipy.sparse.eye_array(50_000, 2_000_000, format="csr")
    tracemalloc.start()
    with pytest.raises(MemoryError, match=r"100,000,\d{3},\d{3} weights.* GB.*min_count"):
        MaxEnt().fit(wide, np.arange(50_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 28


def test_a_fit_says_which_rule_stopped_it(crf):
    assert crf.result_.converged and "reached tol" in crf.result_.stop
    with pytest.warns(ConvergenceWarning, match="reached max_iter=2"):
        assert not CRF(max_iter=2).fit(X, y).result_.converged
    assert "callback" in CRF(callback=lambda step: True).fit(X, y).result_.stop


def test_each_coefficient_can_have_its_own_penalty_zero_included():
    rng, penalties = np.random.default_rng(0), {"x0": 0.0, "x1": 1.0, "x2": 50.0}
    rows = rng.normal(size=(200, 3))
    labels = (rows.sum(axis=1) + rng.normal(size=200) > 0).astype(int)
    model = MaxEnt(l2=lambda name, count: penalties[name]).fit(rows, labels)
    # At the optimum, observed − expected counts = l2ⱼ · wⱼ.
    pull = rows.T @ (labels - model.predict_proba(rows)[:, 1])
    expected = [l2 * model.weights_[name, 1] for name, l2 in penalties.items()]
    np.testing.assert_allclose(pull, expected, atol=1e-6)
