"""Seeded property tests: the readers' quick paths give what the formats' rules give."""

import csv
import gc
import io
import random

import numpy as np
import pytest

from loglinear.features.tabular import values
from loglinear.io import DataError, Schema
from loglinear.io.tables import bulk


@pytest.mark.parametrize("separator", ",;\t")
def test_polars_reads_cells_of_any_length(separator):
    rng = random.Random(separator)
    marks = f'{separator}" \x1c\xa0\u3000é' + "\n" * (separator != "\t")
    layout = bulk.Layout(separator, 3, {"p": 1, "q": 2}, {})
    for _ in range(200):
        letters = "x" * rng.choice([3, 300]) + marks
        cells = ["".join(rng.choices(letters, k=rng.randrange(100))) for _ in range(6)]
        file = io.StringIO()
        writer = csv.writer(file, delimiter=separator, lineterminator="\n")
        writer.writerows(["x", *cells[i : i + 2]] for i in (0, 2, 4))
        text = file.getvalue()
        assert bulk.whole_rows(text + f'x{separator}"{"x" * rng.randrange(70)}\n') == len(text)
        starts, frame = bulk.split(text, layout, {"p": "text", "q": "categories"})
        assert [cell for row in frame for cell in row.values()] == list(map(str.strip, cells))
        assert starts[-1] == text.count("\n")


@pytest.mark.parametrize("decimal", ".,")
def test_polars_reads_numbers_as_python_does(decimal):
    rng = random.Random(decimal)
    cells = ["1", "-2.5", "1,5", "2.900", "1.234,5", "007", "0.5", "", "NA", "1e3", "+4", " 3", "x"]
    cells += ["inf", "nan", "1_2", ".5", "5.", "0", "0,25", "12345678901234567890"]
    layout = bulk.Layout(";", 2, {"n": 1}, {"n": decimal})
    for _ in range(300):
        some = rng.choices(cells, k=2)
        _, frame = bulk.split("".join(f"x;{cell}\n" for cell in some), layout, {"n": "numbers"})
        if frame.holds_numbers("n"):
            expected = [values.number(cell, decimal) for cell in some]
            np.testing.assert_array_equal(frame.array("n"), expected)
        assert "007" not in some or not frame.holds_numbers("n")


@pytest.mark.parametrize("word", ["cafe", "café"])
def test_lines_are_counted_across_large_blocks(read, word):
    with pytest.raises(DataError, match="line 90002: "):
        read("a.csv", "label,text\n" + f'a,{word}\nb,"x\ny"\n' * 30_000 + "z\n")


def test_a_fasttext_label_ends_at_any_white_space(read):
    rng, lines, expected = random.Random(0), [], []
    for _ in range(1000):
        words = rng.choices(["one", "é", "x__label__y", "_"], k=rng.randrange(4))
        label = rng.choice(["a", "é", "a\u200db", "a__label__b"])
        gap, at = rng.choice([" ", "  ", "\t", "\xa0", "\u3000"]), rng.randint(0, len(words))
        lines.append(gap.join([*words[:at], f"__label__{label}", *words[at:]]))
        expected.append((gap.join(words), label))
    assert read("a.ft", "\n".join(lines)) == expected


def test_escaped_crfsuite_attributes_come_back(read):
    rng, lines, tokens = random.Random(0), [], []
    for _ in range(20_000):  # enough to fill the store of parsed cells
        names = ["w" + "".join(rng.choices("ab:\\= ", k=rng.randrange(4))) + "." for _ in range(4)]
        tokens.append([(name, rng.choice([1.0, rng.gauss()])) for name in names])
        cells = [
            name.replace("\\", "\\\\").replace(":", "\\:") + f":{value}" * (value != 1)
            for name, value in tokens[-1]
        ]
        lines.append(rng.choice(["\t", "\t\t", "\t \t"]).join(["B", *cells]))
    assert read("a.crfsuite", "\n".join(lines), Schema("features")) == [(tokens, ["B"] * 20_000)]


@pytest.mark.parametrize("enabled", [False, True])
def test_the_garbage_collector_is_left_as_it_was(read, request, enabled):
    request.addfinalizer(gc.enable)
    (gc.enable if enabled else gc.disable)()
    with pytest.raises(DataError):
        read("a.conll", "a b\nc\n")
    assert gc.isenabled() == enabled
