"""Iterative scaling."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq

from loglinear import CRF, MaxEnt

pytestmark = pytest.mark.filterwarnings("ignore:the fit did not converge")


def sample(rows, whole=False):
    random = np.random.default_rng(0)
    X = random.random((rows, 4)) * (random.random((rows, 4)) < 0.6) * 2
    y = (X @ random.normal(size=(4, 3)) + 2 * random.gumbel(size=(rows, 3))).argmax(axis=1)
    return X.round() if whole else X, y


@pytest.mark.parametrize("solver", ["iis", "gis"])
@pytest.mark.parametrize(
    "options", [{"l2": 1}, {"l2": 0}, {"l2": 0.5, "bias": False, "pairs": "seen"}]
)
@pytest.mark.parametrize("rows", [40, 200])
def test_no_step_goes_up_and_the_end_is_the_other_solvers_optimum(solver, options, rows):
    X, y = sample(rows)
    scaled, newton = (
        MaxEnt(solver=solver, tol=1e-8, **options).fit(X, y),
        MaxEnt(**options).fit(X, y),
    )
    assert scaled.result_.converged
    assert np.diff(scaled.result_.history).max() <= 1e-11
    assert scaled.result_.objective == pytest.approx(newton.result_.objective, rel=2e-8)
    assert_allclose(scaled.predict_proba(X), newton.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("solver", ["iis", "gis"])
@pytest.mark.parametrize("whole", [False, True])
def test_the_first_step_solves_the_scaling_equation(solver, whole):
    X, y = sample(30, whole)
    totals = X.sum(axis=1) if solver == "iis" else X.sum(axis=1).max()

    def equation(delta, k, j):
        return X[y == k, j].sum() - (X[:, j] / 3 * np.exp(delta * totals)).sum() - 2 * delta

    wanted = [[brentq(equation, -9, 9, (k, j)) for j in range(4)] for k in range(3)]
    model = MaxEnt(solver=solver, l2=2, bias=False, max_iter=1).fit(X, y)
    assert_allclose(model.coef_, wanted, atol=1e-9)


def test_a_pair_never_observed_gets_a_finite_weight_without_a_prior():
    X, y = [["a"], ["a", "b"], ["b"], ["b"]], [0, 0, 1, 0]
    model = MaxEnt(solver="iis", l2=0, bias=False, max_iter=50).fit(X, y)
    assert np.isfinite(model.coef_).all()
    assert_allclose(model.predict_proba([["a"], ["b"]]), [[1, 0], [0.5, 0.5]], atol=1e-3)


@pytest.mark.parametrize("solver", ["iis", "gis"])
def test_what_scaling_cannot_do_is_refused_by_name(solver):
    X, y = sample(20)
    with pytest.raises(ValueError, match=f"{solver}.*negative"):
        MaxEnt(solver=solver).fit(X - 1, y)
    with pytest.raises(ValueError, match=f"{solver}.*L1"):
        MaxEnt(solver=solver, l1=1).fit(X, y)
    with pytest.raises(ValueError, match=f"{solver}.*chain"):
        CRF(solver=solver).fit([["a", "b"]], [["x", "y"]])
