"""Seeded property tests: every input gives the right result or a clean error."""

import csv
import io
import random

import pytest

from loglinear.io import DataError, Schema
from loglinear.io.tables.delimited import Delimited

SAMPLES = {
    "a.csv": 'n,kind,label\n1.5,"x,\ny",a\n2,z,b\n3,z,a\n',
    "a.tsv": "a\tone two three four\nb\tfive\na\tsix\n",
    "a.jsonl": '{"n": 1, "kind": "x", "label": "a"}\n{"n": 2.5, "kind": "y", "label": 1}\n',
    "a.svm": "1 1:0.5 3:2\n-1 qid:1 2:1e3 # note\n",
    "a.conll": "a X B\nb Y I\n\nc Z O\n",
    "a.conllu": "# c\n1\ta\ta\tX\tX\t_\t0\troot\t_\t_\n2\tb\tb\tY\tY\t_\t1\tdep\t_\t_\n\n",
    "a.crfsuite": "B\tw=a\\:b\tn:2\nI\tf\n\nO\tg\n",
    "a.ft": "__label__a one\n__label__b two\n",
}
PIECES = [bytes([byte]) for byte in b'\t\n\r ,;:"\\#{}[]-_.019e\0\xff\x0c\x1c']
PIECES += ["é".encode(), "\u2028".encode(), "²".encode(), b"9" * 30, b"sep=;\n", b'""']


@pytest.mark.filterwarnings("error", r"ignore:.*a\.\w+, line \d+")
@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_files_give_examples_or_one_line(read, name):
    rng, outcomes = random.Random(name), set()
    for _ in range(400):
        data = bytearray(SAMPLES[name].encode())
        for _ in range(rng.randint(1, 5)):
            at = rng.randint(0, len(data))
            data[at : at + rng.choice([0, 0, 1, 3, 40])] = rng.choice(PIECES)
        try:
            assert all(y is not None for _, y in read(name, bytes(data)))
            outcomes.add("read")
        except DataError as error:
            assert name in str(error) and "\n" not in str(error)
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize("separator", ",;\t")
def test_whatever_the_csv_module_writes_comes_back(read, monkeypatch, separator):
    rng = random.Random(separator)
    schema = Schema("fields", label="label", text=("t",), numbers=("n",))
    for _ in range(200):
        monkeypatch.setattr("loglinear.io.source.BLOCK", rng.choice([5, 40, 4000]))
        rows = [
            ("a", rng.gauss(0, 9), "".join(rng.choices('ab é,;"\t\n', k=rng.randrange(6))))
            for _ in range(5)
        ]
        file, quoting = io.StringIO(), rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        csv.writer(file, delimiter=separator, quoting=quoting).writerows(
            [("label", "n", "t"), *rows]
        )
        if separator == "\t" and any("\n" in t and t.count("\t") > 1 for *_, t in rows):
            continue  # such a cell can look like rows with stray quotes
        expected = [({"t": t.strip(), "n": n}, y) for y, n, t in rows]
        assert read("a.csv", file.getvalue(), schema) == expected


@pytest.mark.parametrize("separator", ",\t")
def test_the_two_splitters_agree(write, monkeypatch, separator):
    monkeypatch.setattr("loglinear.io.tables.delimited.BULK", 1)

    def outcome(source):
        try:
            chunks = Delimited(source, ["p", "q"]).chunks({"p": "categories", "q": "text"})
            return [row for chunk in chunks for row in zip(*chunk, strict=True)]
        except DataError as error:
            return str(error)

    rng = random.Random(separator)
    cells = ["a", "", " ", '"', '"a"', ' "a"', '"a""b"', '"a\nb"', 'a"', '"a', '""', "\0", "#"]
    for _ in range(1000):
        rows = [["p", "q"]] + [rng.choices(cells, k=rng.choice([1, *[2] * 9])) for _ in range(3)]
        source = write("a.csv", "\n".join(map(separator.join, rows)) + "\n")
        fast = outcome(source)
        with monkeypatch.context() as patch:
            patch.setattr(Delimited, "_regular", lambda *_: None)
            assert outcome(source) == fast


@pytest.mark.filterwarnings("ignore:.*is read as a label")  # random labels are rare ones
def test_random_conll_comes_back(read, monkeypatch):
    rng = random.Random(0)
    words = ["a", "#", '"', "NA", "1\xa0000", "é", "-", "\\"]
    for _ in range(200):
        monkeypatch.setattr("loglinear.io.source.BLOCK", rng.choice([5, 40, 4000]))
        gap, end = rng.choice([" ", "  ", "\t"]), rng.choice(["\n", "\r\n", "\r"])
        data = [[rng.choices(words, k=3) for _ in range(rng.randint(1, 4))] for _ in range(3)]
        text = (end * rng.randint(2, 3)).join(end.join(map(gap.join, rows)) for rows in data)
        expected = [([row[:2] for row in rows], [row[2] for row in rows]) for rows in data]
        assert read("a.conll", text) == expected
