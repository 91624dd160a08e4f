"""Models of tables in format 1 keep their columns and their predictions."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from loglinear import load

FORMAT1 = Path(__file__).parents[1] / "models" / "format1"
RECORD = json.loads((FORMAT1 / "tables.json").read_text("utf-8"))


@pytest.mark.parametrize("name", ["table-file", "table-sparse"])
def test_a_model_from_the_command_line(cli, name):
    record = RECORD[name]
    Path(record["name"]).write_text(record["file"])
    load(FORMAT1 / f"{name}.model").save("again")
    for model in (FORMAT1 / f"{name}.model", "again"):
        assert cli("predict", model, record["name"], "--proba") == record["output"]
    assert json.loads(cli("evaluate again --json", record["name"]))["unseen_labels"] == 0
    cli("train --warm-start again -o more", record["name"])
    assert load("more").templates_[-1].columns == load("again").templates_[-1].columns


def test_the_stored_columns_are_described(cli):
    model = load(FORMAT1 / "table-file.model")
    assert model.templates_[-1].describe() == (
        "text: 'note'; numbers: 'size'; strings: 'grade', 'flag'; ignored: 'id'"
    )


@pytest.mark.parametrize("name", ["table-frame", "table-numbers"])
def test_a_model_from_a_data_frame(name):
    X = pd.DataFrame(RECORD[name]["columns"]).astype({"day": "datetime64[us]"})
    model = load(FORMAT1 / f"{name}.model")
    np.testing.assert_allclose(model.predict_proba(X)[:, 0], RECORD[name]["chances"], atol=1e-12)
    with pytest.raises(ValueError, match="'size'"):  # it has no mean to put in its place
        model.predict(X.assign(size=np.nan))
