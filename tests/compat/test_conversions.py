"""Each conversion of parameters in docs/switching.md gives the peer's own probabilities."""

import numpy as np
import pytest
import sklearn_crfsuite
from sklearn.linear_model import LogisticRegression

from loglinear import CRF, MaxEnt

rng = np.random.default_rng(0)
ROWS = rng.normal(size=(90, 4))
NOISY = ROWS[:, :3] + rng.normal(size=(90, 3)) + [0.7, 0, 0]
THREE, TWO = NOISY.argmax(axis=1), NOISY[:, :2].argmax(axis=1)


@pytest.mark.parametrize(
    ("theirs", "ours", "y"),
    [
        ({"C": 0.2}, {"l2": 5}, THREE),
        ({"C": 0.2}, {"l2": 10}, TWO),
        ({"C": np.inf}, {"l2": 0}, THREE),
        ({"C": 0.2, "l1_ratio": 1, "solver": "saga"}, {"l1": 5, "l2": 0}, THREE),
        ({"C": 0.2, "l1_ratio": 0.4, "solver": "saga"}, {"l1": 2, "l2": 3}, THREE),
        ({"C": 0.2, "l1_ratio": 0.4, "solver": "saga"}, {"l1": 2, "l2": 6}, TWO),
        ({"fit_intercept": False}, {"l2": 1, "bias": False}, THREE),
        ({"class_weight": "balanced"}, {"l2": 1, "class_weight": "balanced"}, THREE),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else f"{len(set(value))} classes",
)
@pytest.mark.filterwarnings("ignore:Setting penalty")
def test_scikit_learn(theirs, ours, y):
    if theirs.get("l1_ratio", 0) > 0 and LogisticRegression().l1_ratio is None:
        theirs = theirs | {"penalty": "elasticnet"}  # before version 1.8
    peer = LogisticRegression(**theirs, tol=1e-10, max_iter=10_000, random_state=0).fit(ROWS, y)
    found = MaxEnt(**ours).fit(ROWS, y).predict_proba(ROWS)
    np.testing.assert_allclose(found, peer.predict_proba(ROWS), atol=1e-5)


def test_nltk():
    nltk = pytest.importorskip("nltk")
    featuresets = [{"a": int(row[0] > 0), "b": bool(row[1] > 0)} for row in ROWS]
    labelled = list(zip(featuresets, THREE.tolist(), strict=True))
    peer = nltk.MaxentClassifier.train(labelled, "iis", trace=0, max_iter=100)
    X = [{name: str(value) for name, value in some.items()} for some in featuresets]
    model = MaxEnt(l2=0, bias=False, pairs="seen").fit(X, THREE)
    expected = [[peer.prob_classify(some).prob(k) for k in range(3)] for some in featuresets]
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-4)


@pytest.mark.parametrize("every", [False, True])
def test_crfsuite(every):
    X = [[{"a": abs(a), "b": str(round(b))} for a, b, *_ in some] for some in np.split(ROWS, 30)]
    y = THREE.astype(str).reshape(30, 3).tolist()
    peer = sklearn_crfsuite.CRF(
        c1=0.1, c2=0.3, all_possible_states=every, all_possible_transitions=every, delta=1e-12
    ).fit(X, y)
    which = "all" if every else "seen"
    model = CRF(l1=0.1, l2=0.6, bias=False, pairs=which, transitions=which).fit(X, y)
    expected = [[[p[k] for k in "012"] for p in some] for some in peer.predict_marginals(X)]
    np.testing.assert_allclose(model.predict_marginals(X), expected, atol=1e-4)
