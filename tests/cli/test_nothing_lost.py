"""The command line drops no answer and replaces no file of the user's."""

import io
import sys
from pathlib import Path

import pytest

from loglinear import MaxEnt, load
from loglinear.cli import main
from loglinear.training import display

TRAINING = {
    "d.csv": "text,label\na great film,up\na dull film,down\n",
    "d.tsv": "up\ta great film\ndown\ta dull film\n" * 3,
    "d.jsonl": '{"text": "a great film", "label": "up"}\n{"text": "a dull film", "label": "down"}',
    "d.ft": "__label__up a great film\n__label__down a dull film\n",
}
LINES = ["", "so great", "", "   ", '"dull', ",,", "dull\tfilm", 'great"', "text", ""]


@pytest.fixture(params=[*TRAINING, "folder", "Python"])
def text_model(cli, request):
    for label, text in {"up": "a great film", "down": "a dull film"}.items():
        Path("folder", label).mkdir(parents=True)
        Path("folder", label, "1.txt").write_text(text)
    for name, text in TRAINING.items():
        Path(name).write_text(text)
    if request.param == "Python":
        MaxEnt().fit(["a great film", "a dull film"], ["up", "down"]).save("m")
    else:
        cli(f"train {request.param} -o m")
    return load("m")


@pytest.mark.parametrize("lines", [LINES, ["", ""], []])
def test_each_line_of_text_gets_an_answer(cli, text_model, monkeypatch, lines):
    text = "".join(f"{line}\n" for line in lines)
    expected = [text_model.predict([line])[0] for line in lines]
    for name in ("new.txt", "new.tsv"):
        Path(name).write_text(text)
        assert cli("predict m", name).splitlines() == expected
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert len(cli("predict m - --proba").splitlines()) == len(lines)


def test_lines_can_be_declared(cli, text_model):
    Path("new.csv").write_text("text\ngreat,great\n")
    assert cli("predict m new.csv --format lines").splitlines()[1:] == ["up"]
    assert "no labels" in cli("evaluate m new.csv --format lines", status=1)


def test_predict_reads_a_folder(cli, text_model):
    assert cli("predict m folder") == "down\nup\n"
    assert cli("predict m folder/up") == "up\n"


def test_the_output_replaces_only_a_model_or_an_empty_file(cli):
    before = Path("test.csv").read_bytes()
    assert "not a model" in cli("train -o test.csv train.csv", status=1)
    assert Path("test.csv").read_bytes() == before
    Path("m").touch()
    cli("train train.csv -o m")
    cli("train tags.conll -o m")
    assert "O" in load("m").classes_


@pytest.mark.parametrize("kind", ["png", "pdf", "svgz", "jpg", "tif", "webp"])
def test_a_plot_replaces_only_a_plot(cli, kind):
    pytest.importorskip("matplotlib")
    cli(f"train train.csv -o m --plot old.{kind}")
    cli(f"inspect m --figure convergence --plot old.{kind}")
    Path(f"mine.{kind}").write_bytes(b"%PDF-1.4 a thesis")
    assert "not a plot" in cli(f"inspect m --plot mine.{kind}", status=1)
    assert Path(f"mine.{kind}").read_bytes() == b"%PDF-1.4 a thesis"


def test_progress_in_a_log_is_a_few_plain_lines(cli, capsys):
    assert main(["train", "tags.conll", "-o", "m"]) == 0
    log = capsys.readouterr().err
    assert "\r" not in log and "\x1b" not in log
    assert log.count("reading: 6 examples") == log.count("training: ") == 1


def test_a_long_fit_logs_ever_more_seldom(capsys, monkeypatch):
    seconds = iter(range(10**6))
    monkeypatch.setattr(display, "time", type("Clock", (), {"monotonic": lambda: next(seconds)}))
    with display.display(True, "training", "iterations") as shown:
        for _ in range(3600):
            shown.advance(1)
    assert len(capsys.readouterr().err.splitlines()) == 10


def test_progress_on_a_terminal_is_redrawn(cli, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert main(["train", "tags.conll", "-o", "m"]) == 0
    assert "\rtraining: " in capsys.readouterr().err
