import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from loglinear import CRF, MaxEnt, load
from loglinear.features import Fields


def features(x, templates=None):
    model = MaxEnt(templates, bias=False).fit([x, x], [0, 1])
    return {name: value for (name, _), value in model.phi(x, 0).items()}


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ({"w": "a", "n": -2.5, "on": True, "off": False}, {"w:a": 1, "n": -2.5, "on": 1}),
        ({"p": {"w": "a", "n": 2}, "s": {"x", "y"}}, {"p:w:a": 1, "p:n": 2, "s:x": 1, "s:y": 1}),
        ({"v": np.array([1.0, 3]), "none": None}, {"v:0": 1, "v:1": 3}),
        ({b"k": b"caf\xc3\xa9"}, {"k:café": 1}),
        (["a", b"b", "a"], {"a": 2, "b": 1}),
        ([("a", 0.5), ("a", 2)], {"a": 2.5}),
        (["red", 1.5], {"0:red": 1, "1": 1.5}),
    ],
)
def test_ready_made_features(x, expected):
    assert features(x) == expected


def test_fields_are_numbers_or_categories():
    row = {"age": 30, "zip": 1234, "town": "Ely", "id": 7}
    assert features(row, [Fields(["age", "town"])]) == {"age": 30, "town:Ely": 1}
    assert features(row, [Fields(["age"], ["zip"])]) == {"age": 30, "zip:1234": 1}
    with pytest.raises(ValueError, match="'town' must be a number"):
        features(row, [Fields(categorical=["zip"])])


def test_a_feature_may_be_called_bias():
    model = MaxEnt().fit([{"bias": 2}, {}], [0, 1])
    assert model.phi({"bias": 2}, 0) == {("(bias)", 0): 1, ("bias", 0): 2}


@pytest.fixture
def frame():
    return pd.DataFrame(
        {
            "note": ["it broke on day one", "it works very well indeed", None, "well it broke too"],
            "colour": pd.Categorical(["red", "blue", None, "red"]),
            "price": [1.0, 2.5, 0.5, 3.0],
        }
    )


def test_a_data_frame_has_text_categories_and_numbers_matched_by_name(frame, tmp_path):
    model = MaxEnt().fit(frame, pd.Series(list("abba")))
    assert {"words(note):broke", "colour:red", "price"} <= set(model.feature_names_)
    model.save(tmp_path / "m")
    shuffled, expected = frame.assign(extra=1).iloc[:, ::-1], model.predict_proba(frame)
    np.testing.assert_array_equal(load(tmp_path / "m").predict_proba(shuffled), expected)
    np.testing.assert_allclose(model.predict_proba(frame.to_dict("records")), expected)
    with pytest.raises(ValueError, match="no column 'price'"):
        model.predict(frame.drop(columns="price"))
    with pytest.raises(ValueError, match="example 2: inf in column 'price' is not a finite"):
        model.predict(frame.assign(price=[1, 1, np.inf, 1]))


def test_with_a_given_prior_a_frame_of_numbers_is_a_matrix_with_names():
    frame = pd.DataFrame({"a": [1, 2, 3, 4], "b": [0.5, -1, 2, 0]})
    model, plain = (MaxEnt(l2=1).fit(X, [0, 1, 0, 1]) for X in (frame, frame.to_numpy()))
    assert model.feature_names_in_.tolist() == model.feature_names_ == ["a", "b"]
    np.testing.assert_allclose(model.predict_proba(frame[["b", "a"]]), plain.predict_proba(frame))
    with pytest.raises(ValueError, match=r"lacks columns.*'b'"):
        model.predict(frame[["a"]])


@pytest.mark.parametrize(
    "form",
    [
        csr_array,
        pd.DataFrame,
        np.ndarray.tolist,
        lambda rows: [dict(zip("ab", row, strict=True)) for row in rows],
    ],
)
def test_a_sequence_may_be_any_form_of_ready_made_features(form):
    X = [np.random.default_rng(n).normal(size=(n, 2)) for n in (3, 4)]
    y = [[0, 1, 2], [1, 1, 0, 2]]
    given = list(map(form, X))
    np.testing.assert_allclose(
        np.vstack(CRF().fit(given, y).predict_marginals(given)),
        np.vstack(CRF().fit(X, y).predict_marginals(X)),
        atol=1e-7,
    )
