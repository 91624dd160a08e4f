import re
import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def numbers(text):
    return [float(number) for number in re.findall(r"\d+\.\d+", text)]


def test_ppattach(run, shared):
    accuracy, of, into = numbers(run("ppattach.py", shared / "data/ppattach"))
    assert accuracy > 0.83
    assert of < 0.5 < into


def test_text_classification(run):
    teams = [line.split()[0] for line in run("text_classification.py").splitlines()]
    assert teams == ["billing", "delivery", "account"]


def test_choice_recovers_the_simulated_value_of_time(run):
    hour, alone, three = numbers(run("choice.py"))
    assert hour == pytest.approx(15, abs=1)
    assert three < 0.5 < alone


def test_semi_markov(run):
    assert run("semi_markov.py") == "[(1, 'number'), (3, 'street'), (2, 'town')]\n"
