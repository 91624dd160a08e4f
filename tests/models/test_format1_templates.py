"""Where a template's meaning has changed, a model of format 1 keeps the old one."""

import json
from pathlib import Path

import numpy as np
import pytest

from loglinear import load
from loglinear.features import FeatureTemplate

FORMAT1 = Path(__file__).parent / "format1"


class Rare(FeatureTemplate, name="rare letters of format 1"):
    def extract(self, word):
        yield from sorted(set(word))

    def reweigh(self, rows, counts, total):
        return np.log(1 + total / counts[rows.ids])


RECORD = json.loads((FORMAT1 / "templates.json").read_text("utf-8"))


@pytest.mark.parametrize("name", RECORD)
def test_it_predicts_as_it_did_and_so_does_its_copy_in_todays_format(name, tmp_path):
    X, labels, chances = (RECORD[name][key] for key in ("X", "labels", "log_probabilities"))
    model = load(FORMAT1 / f"{name}.model")
    model.save(tmp_path / "again")
    for one in (model, load(tmp_path / "again")):
        assert list(one.predict(X)) == labels
        assert one.log_probability(X, labels).tolist() == pytest.approx(chances, abs=1e-10)
