"""Formats as their own programs read and write them. All samples here are model-written."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from loglinear import CRF, MaxEnt, load


def accuracy(cli, arguments):
    return json.loads(cli(f"evaluate {arguments} --json"))["accuracy"]


@pytest.mark.parametrize("base", [0, 1])
def test_svmlight_columns_count_as_they_did_in_python(cli, base):
    X, y = np.eye(4), np.arange(4)
    dump_svmlight_file(X, y, "all.svm", zero_based=not base)
    dump_svmlight_file(X[1:3], y[1:3], "middle.svm", zero_based=not base)
    dump_svmlight_file(X[1:3], y[1:3], "noted.svm", zero_based=not base, comment="made up")
    MaxEnt().fit(*load_svmlight_file("all.svm")).save("m")
    assert accuracy(cli, "m all.svm") == accuracy(cli, "m middle.svm all.svm") == 1
    assert "--index-base" in cli("predict m middle.svm", status=1)
    assert accuracy(cli, f"m middle.svm --index-base {base}") == accuracy(cli, "m noted.svm") == 1
    cli("train all.svm --warm-start m -o warm")
    assert accuracy(cli, "warm middle.svm") == 1
    assert "trained with" in cli(f"predict warm all.svm --index-base {1 - base}", status=1)
    cli(f"train all.svm --index-base {base} -o own")
    assert load("own").predict(load_svmlight_file("all.svm")[0]).tolist() == list("0123")


def test_svmlight_labels_are_numbers(cli):
    spellings = ["1", "1e0", "01", "+1.00", "-0", "0", ".5", "5e-1", str(2**60), str(2**60 + 1)]
    Path("d.svm").write_text("".join(f"{label} 1:1\n" for label in spellings))
    cli("train d.svm -o m")
    assert set(load("m").classes_) == {"0", "0.5", "1", str(2**60), str(2**60 + 1)}


@pytest.mark.parametrize("labels", [["01", "2e0"], ["ham", "spam"], [0.0, 1.0]])
def test_a_model_keeps_its_own_spelling_of_svmlight_labels(cli, labels):
    MaxEnt().fit(np.eye(2), labels).save("m")
    Path("d.svm").write_text("{} 0:1\n{} 1:1\n".format(*labels))
    assert accuracy(cli, "m d.svm") == 1


def test_a_crfsuite_weight_counts_its_sequence_so_many_times(cli):
    first, second = "A\tx\nB\ty\n\n", "B\tx\n\n"
    Path("copies.crfsuite").write_text(first * 5 + second)
    cli("train copies.crfsuite -o copies --l2 1 --tol 1e-9")
    for declared in ("@weight:5\n", "@weight:5\t"):
        Path("d.crfsuite").write_text(declared + first + second)
        cli("train d.crfsuite -o m --l2 1 --tol 1e-9")
        assert dict(load("m").weights_) == pytest.approx(dict(load("copies").weights_), abs=1e-3)
        assert cli("predict m d.crfsuite").startswith(f"{declared}A\tx\tA\nB\ty\tB\n\n")
    cli("train d.crfsuite -o m --validation d.crfsuite")
    cli("evaluate m d.crfsuite --counts")


@pytest.mark.parametrize("line", ["@weight:heavy", "@weight:-1", "@weight", "@wieght:2"])
def test_a_wrong_crfsuite_declaration_is_refused(cli, line):
    Path("d.crfsuite").write_text(f"A\tx\n\n{line}\nB\ty\n")
    assert "line 3" in cli("train d.crfsuite -o m", status=1)


def test_crfsuite_labels_have_escapes_and_an_empty_value_is_one(cli):
    Path("d.crfsuite").write_text("a\\:b\tw=:\n\\:\tp\nc\\\\\tq\nD:2\tr\nnmod:poss\ts\n:\tp\n")
    cli("train d.crfsuite -o m --l2 0.01")
    model = load("m")
    assert set(model.classes_) == {"a:b", ":", "c\\", "D", "nmod:poss"}
    assert model.predict([[{"w=": 1.0}]]) == [["a:b"]]
    CRF().fit([[["p"], ["q"]]], [["a\\:b", "D:2"]]).save("verbatim")
    Path("d.crfsuite").write_text("a\\:b\tp\nD:2\tq\n")
    assert accuracy(cli, "verbatim d.crfsuite") == 1


GOLD = (
    "# text = I'm\n"
    "1-2\tI'm\t_\t_\t_\t_\t_\t_\t_\t_\n"
    "1\tI\tI\tPRON\tPN|SIN\tCase=Nom|Person=1\t0\troot\t_\tSpaceAfter=No\n"
    "1.1\tso\tso\tADV\tRB\t_\t_\t_\t_\t_\n"
    "2\t'm\tbe\tAUX\tVB\t_\t1\tcop\t_\t_\n\n"
)


def without(*columns):
    rows = [line.split("\t") for line in GOLD.split("\n")]
    for row in rows:
        for at in columns if row[0].isdigit() else ():
            row[at] = "_"
    return "\n".join(map("\t".join, rows))


@pytest.mark.parametrize(
    ("label", "columns", "first"),
    [
        ("upos", [3], "PRON"),
        ("UPOS,FEATS", [3, 5], "PRON|Case=Nom|Person=1"),
        ("feats,upos", [3, 5], "Case=Nom|Person=1|PRON"),
        ("4,5,6", [3, 4, 5], "PRON|PN|SIN|Case=Nom|Person=1"),
    ],
)
def test_predict_fills_the_columns_of_conllu(cli, label, columns, first):
    Path("gold.conllu").write_text(GOLD * 3)
    Path("bare.conllu").write_text(without(*columns))
    cli(f"train gold.conllu --label {label} -o m")
    assert first in load("m").classes_
    assert cli("predict m bare.conllu") == GOLD
    assert accuracy(cli, "m gold.conllu") == 1


@pytest.mark.parametrize(
    ("flag", "sign"),
    [
        ("--proba", "\tSpaceAfter=No|Probability=0."),
        ("--top 2", "\n# labels_2 = "),
        ("--explain", "beats"),
    ],
)
def test_conllu_stays_valid_with_more_than_labels(cli, flag, sign):
    Path("gold.conllu").write_text(GOLD * 3)
    Path("bare.conllu").write_text(without(3) * 2)
    cli("train gold.conllu -o m")
    written = cli(f"predict m bare.conllu {flag}")
    *sentences, end = written.split("\n\n")
    assert sign in written and (len(sentences), end) == (2, "")
    for sentence in sentences:
        lines = sentence.split("\n")
        assert all(line.startswith("# ") for line in lines[:-4])
        expected = [line.split("\t")[:9] for line in GOLD.splitlines()[1:5]]
        assert [line.split("\t")[:-1] for line in lines[-4:]] == expected
