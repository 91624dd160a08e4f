"""A choice among candidates, of which several are right."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp

from loglinear import MaxEnt


@pytest.mark.parametrize(("solver", "margin"), [("auto", 0), ("lbfgs", 1), ("newton", 0)])
def test_training_raises_the_sum_of_their_probabilities(solver, margin):
    random = np.random.default_rng(0)
    options = random.normal(size=(60, 4, 2))
    noisy = options @ [2, -1] + random.gumbel(size=(60, 4))
    right = noisy > noisy.max(axis=1, keepdims=True) - 1
    X, y = [None] * 60, [list(rows[some]) for rows, some in zip(options, right, strict=True)]
    model = MaxEnt(l2=1, solver=solver, margin=margin).fit(X, y, candidates=options)

    def losses(w, margin):
        return logsumexp(options @ w + margin * ~right, 1) - logsumexp(options @ w, 1, right)

    best = minimize(lambda w: losses(w, margin).sum() + w @ w / 2, [0, 0], tol=1e-8).x
    np.testing.assert_allclose(list(model.weights_.values()), best, atol=1e-4)
    logs = model.log_probability(X, y, candidates=options)
    np.testing.assert_allclose(-logs, losses(best / model.temperature_, 0), atol=1e-3)
    hits = right[range(60), (options @ best).argmax(axis=1)]
    assert model.score(X, y, candidates=options) == pytest.approx(hits.mean())


@pytest.mark.parametrize("pairs", ["all", "seen"])
def test_sets_of_labels(pairs):
    X, options = ["p", "q", "r"], [["a", "b", "c"]] * 3
    model = MaxEnt(pairs=pairs, bias=True).fit(X, [{"c", "b"}, "a", ["a"]], candidates=options)
    assert model.weights_["words:p", "b"] > 0 < model.weights_["words:p", "c"]
    assert model.score(X, [{"b", "c"}, {"a"}, {"b", "c"}], candidates=options) == 2 / 3
    with pytest.raises(ValueError, match="example 1 has no right answer"):
        model.fit(X, ["a", set(), "a"], candidates=options)
    with pytest.raises(ValueError, match="example 2: y = 'z' is not among"):
        model.fit(X, ["a", {"a", "b"}, {"a", "z"}], candidates=options)
