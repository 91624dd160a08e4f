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
    assert run("semi_markov.py") == "[(0, 1, 'number'), (1, 4, 'street'), (4, 6, 'town')]\n"


def test_japanese_with_a_list_of_words(run, tmp_path):
    def conllu(sentence):
        words = enumerate((word.split("/") for word in sentence.split()), 1)
        return "".join(f"{n}\t{form}\t_\t{tag}" + "\t_" * 6 + "\n" for n, (form, tag) in words)

    sentences = ["犬/NOUN が/ADP 走る/VERB", "学生/NOUN が/ADP 本/NOUN を/ADP 読む/VERB"]
    (tmp_path / "a.conllu").write_text("\n".join(map(conllu, sentences)), "utf-8")
    (tmp_path / "words").write_text("犬\tn\n学生\tn\n本\tn\n先生\tn\n走る\tv\n読む\tv\n", "utf-8")
    printed = run("japanese.py", tmp_path / "words", tmp_path / "a.conllu", "--cut", "先生が走る")
    assert printed == "先生/NOUN が/ADP 走る/VERB\n"


def test_japanese_with_ipadic(run, shared):
    if not (ipadic := Path("/usr/share/mecab/dic/ipadic")).exists():
        pytest.skip("needs Debian's mecab-ipadic")
    dev, test = (shared / f"data/ud-japanese-gsd/ja_gsd-ud-{p}.conllu.gz" for p in ("dev", "test"))
    words, tagged = numbers(run("japanese.py", ipadic, dev, "--test", test))
    assert words > 0.964 and tagged > 0.91
