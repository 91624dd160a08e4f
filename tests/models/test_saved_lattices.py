"""Models with lattices and lexicons that were saved in format 2 keep their answers.

They were trained on a few model-written sentences. Never write these files again.
"""

import json
from pathlib import Path

import pytest

from loglinear import load
from loglinear.structures import arc_function

FOLDER = Path(__file__).parent / "format2"
RECORD = json.loads((FOLDER / "lattices.json").read_text("utf-8"))


@arc_function("recorded_arcs")
def recorded_arcs(x):
    for start in range(len(x)):
        yield start, start + 1, ["NOUN", "ADP"]
        if start + 2 <= len(x):
            yield start, start + 2


@pytest.mark.parametrize("name", RECORD)
def test_a_saved_model_gives_the_recorded_answers(name):
    model, record = load(FOLDER / f"{name}.model"), RECORD[name]
    answers = model.predict(record["X"])
    assert json.loads(json.dumps(answers)) == record["y"]
    assert model.log_probability(record["X"], answers) == pytest.approx(record["log_probability"])
