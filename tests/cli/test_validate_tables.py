"""`validate` takes the tables that `train` takes."""

import json
from pathlib import Path

import pytest

from loglinear.cli import main


@pytest.mark.parametrize("flags", [[], ["--ignore", "leak"]])
def test_columns_that_are_left_out_reach_no_fold(flags, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = [f"{n},,{n % 3},{'xy'[n % 2] if flags else 'z'},{'ab'[n % 2]}\n" for n in range(60)]
    Path("rows.csv").write_text("".join(["id,empty,size,leak,label\n", *rows]))
    assert main(["validate", "rows.csv", "--folds", "2", "--json", *flags]) == 0
    assert json.loads(capsys.readouterr().out)["score"] < 0.8


def test_a_fold_that_does_not_converge_is_a_warning(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = [f"{n % 7},{n % 5},{'abc'[n % 7 % 3]}\n" for n in range(60)]
    Path("rows.csv").write_text("".join(["size,age,label\n", *rows]))
    assert main(["validate", "rows.csv", "--folds", "2", "--max-iter", "1"]) == 0
    assert "a fit did not converge" in capsys.readouterr().err
