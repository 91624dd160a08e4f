import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax
from sklearn.model_selection import cross_val_score

from loglinear import MaxEnt, load
from loglinear.features import Words, joint_template

RNG = np.random.default_rng(0)
OPTIONS = RNG.normal(size=(60, 4, 3))
PICKS = (OPTIONS @ [1, -2, 0.5] + RNG.gumbel(size=(60, 4))).argmax(axis=1)
CHOSEN = OPTIONS[np.arange(60), PICKS]


@joint_template("trip")
def trip(modes, mode):
    yield "gc", modes[mode]["gc"]
    yield "ttme", modes[mode]["ttme"]
    if mode == 1:
        yield "hinc", modes[mode]["hinc"]
    if mode != 4:
        yield f"mode {mode}"


@joint_template("overlap")
def overlap(query, answer):
    yield "letters", len(set(query) & set(answer))


def spellings(word):
    return ["zzz", word.upper(), word[::-1]]


@pytest.mark.parametrize("with_candidates", [True, False])
def test_travel_mode_gives_greenes_estimates(shared, with_candidates):
    table = pd.read_csv(shared / "data/travel-mode/modechoice.csv.gz", sep=";")
    X = [rows.set_index("mode").to_dict("index") for _, rows in table.groupby("individual")]
    model = MaxEnt([trip], l2=0, bias=False, candidates=list if with_candidates else None)
    model.fit(X, table["mode"][table.choice == 1])
    names = "gc", "ttme", "hinc", "mode 1", "mode 2", "mode 3"
    greene = [-0.0155015, -0.0961246, 0.0132870, 5.2074329, 3.8690357, 3.1631903]
    assert [model.weights_[f"trip:{name}",] for name in names] == pytest.approx(greene, abs=2e-5)
    assert model.result_.objective == pytest.approx(199.1284, abs=1e-4)


@pytest.mark.parametrize("form", ["array", "arrays", "lists", "dicts"])
def test_candidates_as_features_give_the_conditional_logit(form):
    def loss(w):
        return logsumexp(OPTIONS @ w, axis=1).sum() - (CHOSEN @ w).sum() + w @ w / 2

    w = minimize(loss, np.zeros(3), tol=1e-10).x
    options = {
        "array": OPTIONS,
        "arrays": [list(some) for some in OPTIONS],
        "lists": OPTIONS.tolist(),
        "dicts": [[dict(zip("abc", row, strict=True)) for row in some] for some in OPTIONS],
    }[form]
    X, y = [None] * 60, [some[pick] for some, pick in zip(options, PICKS, strict=True)]
    model = MaxEnt(l2=1).fit(X, y, candidates=options)
    np.testing.assert_allclose(list(model.weights_.values()), w, atol=1e-5)
    chances = softmax(OPTIONS @ w, axis=1)
    np.testing.assert_allclose(model.predict_proba(X, candidates=options), chances, atol=1e-5)
    right = (chances.argmax(axis=1) == PICKS).mean()
    assert model.score(X, y, candidates=options) == pytest.approx(right)


def test_candidates_that_hold_arrays_are_found():
    options = [[{"v": row} for row in some] for some in OPTIONS]
    y = [some[pick] for some, pick in zip(options, PICKS, strict=True)]
    model, plain = MaxEnt(l2=1), MaxEnt(l2=1).fit([None] * 60, CHOSEN, candidates=OPTIONS)
    model.fit([None] * 60, y, candidates=options)
    assert model.result_.objective == pytest.approx(plain.result_.objective)


def test_unseen_and_unhashable_candidates_of_any_number():
    model = MaxEnt([overlap]).fit(
        ["ab", "cd"], [["a"], ["d"]], candidates=[[["x"], ["a"]], [["d"]]]
    )
    options = [[["p"], ["q", "r"], ["q"]], [["z"]]]
    assert model.predict(["qr", "y"], candidates=options).tolist() == [["q", "r"], ["z"]]
    w = model.weights_["overlap:letters",]
    first, second = model.predict_proba(["qr", "y"], candidates=options)
    assert [*first, *second] == pytest.approx([*softmax([0, 2 * w, w]), 1])
    assert model.phi("qr", ["q"], candidates=options[0]) == {("overlap:letters",): 1}


def test_a_function_of_x_lets_cross_validation_work(tmp_path):
    words = ["ab", "cde", "fg", "hij", "kl", "mn"]
    model, y = MaxEnt([overlap], candidates=spellings), [word[::-1] for word in words]
    assert cross_val_score(model, words, y, cv=3).tolist() == [1, 1, 1]
    model.fit(words, y).save(tmp_path / "m")
    assert load(tmp_path / "m").predict(["op"], candidates=spellings) == ["po"]
    with pytest.raises(ValueError, match="pass candidates="):
        load(tmp_path / "m").predict(["op"])


@pytest.mark.parametrize("pairs", ["all", "seen"])
def test_every_label_as_a_candidate_equals_the_fixed_model(pairs):
    X, y = ["a b", "b c", "c a a", "b", "c"], list("cabba")
    options = [list("bca")] * 5
    fixed, chosen = (MaxEnt([Words(), overlap], l2=1, bias=True, pairs=pairs) for _ in "12")
    fixed.fit(X, y)
    chosen.fit(X, y, candidates=options)
    assert dict(chosen.weights_) == pytest.approx(dict(fixed.weights_), abs=1e-8)
    np.testing.assert_allclose(
        chosen.predict_proba(X, candidates=options), fixed.predict_proba(X, candidates=options)
    )
    np.testing.assert_allclose(
        fixed.predict_proba(X, candidates=options), fixed.predict_proba(X)[:, [1, 2, 0]]
    )
    # A new candidate has its joint features and nothing else.
    (scores,) = chosen.decision_function(["a z"], candidates=[["z", "q"]])
    assert scores == pytest.approx([chosen.weights_["overlap:letters",], 0])
