"""What the parameters of a saved template may hold."""

import pickle
import re

import numpy as np
import pytest

from loglinear import CRF, MaxEnt, load
from loglinear.features import FeatureTemplate, Vectors


class Holder(FeatureTemplate, name="holder of a value"):
    def __init__(self, value):
        self.value = value

    def extract(self, x):
        yield x


def reloaded(value, folder):
    MaxEnt([Holder(value)]).fit(["a", "b"], [0, 1]).save(folder / "m")
    return load(folder / "m").templates_[0].value


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "u4", "i4", "i8", "u8", "f2", "f4", ">f8"])
@pytest.mark.parametrize("shape", [(), (0,), (3,), (3, 5), (0, 2)])
def test_an_array_keeps_its_type_and_shape(dtype, shape, tmp_path):
    array = (np.random.default_rng(0).random(shape) * np.array(99)).astype(dtype).T
    back = np.asarray(reloaded({"nested": [array]}, tmp_path)["nested"][0])
    assert back.shape == array.shape and (back == array).all()
    assert not shape or back.dtype == array.dtype.newbyteorder("=")


@pytest.mark.parametrize(
    "value",
    [
        b"\xff\x00a",
        re.compile(r"\d+é", re.I),
        [re.compile(rb"\xff")],
        {"a": [0.1, 0.2], (1, "b"): [0.3, 0.4]},
        {"a": [0.1, 0.2], "b": [0.3]},
        {"a": [1, 2.0]},
        {},
    ],
)
def test_plain_values_come_back_the_same(value, tmp_path):
    assert repr(reloaded(value, tmp_path)) == repr(value)


@pytest.mark.parametrize(("row", "width"), [(np.float32, 4), (np.ndarray.tolist, 8)])
def test_a_vector_table_is_stored_once_as_an_array(row, width, tmp_path):
    vectors = np.random.default_rng(0).normal(size=(1000, 100))
    table = Vectors({f"w{n}": row(vector) for n, vector in enumerate(vectors)})
    X, y = [["w1", "w2"], ["w3", "w1"]], [["a", "b"], ["b", "a"]]
    model = CRF([table, table.at(-1)]).fit(X, y)
    model.save(tmp_path / "m")
    assert (tmp_path / "m").stat().st_size < 1.1 * vectors.size * width
    assert len(pickle.dumps(model)) < 1.5 * vectors.size * width
    new = [["w7", "w999"]], [["a", "b"]]
    assert load(tmp_path / "m").log_probability(*new) == model.log_probability(*new)


def test_bytes_labels_are_saved(tmp_path):
    MaxEnt().fit(["a", "b"], np.array([b"\xff", b"no"])).save(tmp_path / "m")
    assert list(load(tmp_path / "m").predict(["a", "b"])) == [b"\xff", b"no"]
