"""File objects, and the check before a fit."""

import datetime
import gzip
import io
import os
import zipfile
from collections import Counter, defaultdict

import pytest

from loglinear import MaxEnt, load
from loglinear.cli import main
from loglinear.features import FeatureTemplate, Words
from loglinear.storage.container import ModelFileError


class Keeper(FeatureTemplate, name="keeper"):
    def __init__(self, value=None):
        self.value = value

    def extract(self, x):
        yield x


class Unsavable(FeatureTemplate, name="unsavable"):
    def __init__(self, function=len):
        self.function = function

    def extract(self, x):
        raise AssertionError("the fit began")


@pytest.fixture(scope="module")
def model():
    return MaxEnt().fit(["so good", "so bad"], ["up", "down"])


def test_a_file_object_gets_the_same_bytes_and_stays_open(model, tmp_path):
    model.save(tmp_path / "m")
    file = io.BytesIO(b"head")
    file.seek(4)
    model.save(file)
    assert file.getvalue() == b"head" + (tmp_path / "m").read_bytes()
    file.seek(4)
    assert MaxEnt.load(file).weights_ == model.weights_ and not file.closed


def test_archives_and_pipes_are_file_objects(model, tmp_path):
    with gzip.open(tmp_path / "m.gz", "wb") as file:
        model.save(file)
    with zipfile.ZipFile(tmp_path / "m.zip", "w") as archive, archive.open("m", "w") as file:
        model.save(file)
    reading, writing = os.pipe()
    with open(writing, "wb", buffering=0) as file:
        model.save(file)
    with zipfile.ZipFile(tmp_path / "m.zip") as archive:
        for file in (gzip.open(tmp_path / "m.gz"), archive.open("m"), os.fdopen(reading, "rb")):  # noqa: SIM115
            with file:
                assert load(file).weights_ == model.weights_


def test_the_wrong_kind_of_file_gets_the_remedy(model):
    with pytest.raises(TypeError, match='"wb"'):
        model.save(io.StringIO())
    with pytest.raises(TypeError, match='"rb"'):
        load(io.StringIO("loglinear\n"))
    model.save(file := io.BytesIO())
    with pytest.raises(TypeError, match="BytesIO"):
        load(file.getvalue())
    with pytest.raises(ModelFileError, match="it is empty, or was already read"):
        load(file)


def test_dicts_with_defaults_keep_them_or_are_refused():
    for value in (Counter("aab"), defaultdict(list, a=[1.0])):
        MaxEnt([Keeper(value)]).fit(["a", "b"], [0, 1]).save(file := io.BytesIO())
        assert repr(load(io.BytesIO(file.getvalue())).templates_[0].value) == repr(value)
    with pytest.raises(TypeError, match=r"Keeper\.value: a defaultdict"):
        MaxEnt([Keeper(defaultdict(lambda: 1))]).check_savable()


def test_what_cannot_be_saved_is_known_before_a_fit():
    MaxEnt([Words(), Keeper({1}).at(1)], callback=print).check_savable([b"a", (1, "b")])
    with pytest.raises(TypeError, match=r"Unsavable\.function"):
        MaxEnt([Words() * Unsavable()]).check_savable()
    with pytest.raises(TypeError, match="labels cannot be saved: a date"):
        MaxEnt().check_savable([datetime.date(2000, 1, 1)])


def test_train_refuses_before_it_fits(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_text("text,label\nso good,up\nso bad,down\n")
    assert main(["train", "data.csv", "-o", "m", "--features", "unsavable"])
    assert "Unsavable.function" in capsys.readouterr().err
