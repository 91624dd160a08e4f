"""Several tags for each example, and updates with new data, from the command line."""

import json

import pytest

from loglinear import MultiLabel, load
from loglinear.cli import main

ROWS = [
    ("sun and joy today", ["happy", "weather"]),
    ("rain and fear today", ["afraid", "weather"]),
    ("sun and rain today", ["weather"]),
    ("nothing at all", []),
    ("joy at last", ["happy"]),
] * 4
FILES = {
    "a.jsonl": "".join(json.dumps({"text": x, "labels": y}) + "\n" for x, y in ROWS),
    "a.ft": "".join("".join(f"__label__{tag} " for tag in y) + f"{x}\n" for x, y in ROWS),
    "python.csv": "Text;Tags\r\n" + "".join(f"{x};{y}\r\n" for x, y in ROWS),
    "bars.csv": "text,labels\n" + "".join(f"{x},{' | '.join(y)}\n" for x, y in ROWS),
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, content in FILES.items():
        (tmp_path / name).write_text(content)

    def command(line, status=0):
        assert main(line.split()) == status
        return "".join(capsys.readouterr()) if "-q" in line else capsys.readouterr().out

    return command


@pytest.mark.parametrize("name", FILES)
def test_every_file_gives_the_same_tags(run, name):
    flag = "--multi-label" * (name == "bars.csv")
    assert "micro_f1       1.0000" in run(f"train {name} -o m -q --test {name} {flag}")
    answers = [sorted(line.split()) for line in run(f"predict m {name}").splitlines()]
    assert answers == [y for _, y in ROWS]


def test_scores_and_probabilities_of_a_model_from_python(run):
    model = MultiLabel().fit(*zip(*ROWS, strict=True))
    model.save("m")
    report = json.loads(run("evaluate m a.jsonl --json --thresholds happy=1"))
    assert report["accuracy"] == 0.6 and report["labels"]["happy"]["support"] == 8
    assert (report["micro_f1"], report["macro_f1"]) == pytest.approx((0.8, 2 / 3))
    cells = run("predict m a.jsonl --top 3").splitlines()[0].split("\t")
    p = sorted(model.predict_proba([ROWS[0][0]])[0], reverse=True)
    assert list(map(float, cells[1::2])) == pytest.approx(p, rel=1e-5)
    assert "words:joy" in run("predict m a.ft --explain --proba")


def test_a_row_without_a_list_is_left_out_and_an_object_is_refused(run, tmp_path):
    (tmp_path / "b.jsonl").write_text(FILES["a.jsonl"] + '{"text": "odd one", "labels": null}\n')
    assert "1 row(s) from here on have no list" in run("train b.jsonl -o m -q")
    (tmp_path / "b.jsonl").write_text(FILES["a.jsonl"] + '{"text": "odd one", "labels": [[1]]}\n')
    assert "21" in run("train b.jsonl -o m -q", 1)
    assert "several labels" in run("train a.ft -o m -q --no-multi-label", 1)


def test_an_update_keeps_what_the_new_data_lacks(run, tmp_path):
    run("train a.ft -o m -q")
    (tmp_path / "new.ft").write_text("__label__cold snow\n__label__cold ice\n__label__happy joy\n")
    run("train new.ft -o n -q --partial-fit m")
    old, new = load("m"), load("n")
    assert new.classes_.tolist() == ["afraid", "cold", "happy", "weather"]
    assert new.weights_["words:fear", "afraid"] == old.weights_["words:fear", "afraid"] > 0
    (tmp_path / "new.ft").write_text("__label__cold snow\n" * 200)
    assert "mix some old examples" in run("train new.ft -o n -q --partial-fit m", 1)
