import random

import pytest

from loglinear.io import DataError, Source, delimited

TEXTS = ["a", " b ", "", '"q"', '"x""y"', '"1{0}2"', '"l1\nl2"', '"a\tb\nc\td"', 'in"side', '"open']
TEXTS += ["é", "\u3000", "あ", '""', ' "pad" ', "\0"]
NUMBERS = ["1", "-0.25", "+.5", "7.", "", "1e-3", "0.12345678901234567", '"3"', " 4 ", "NA", "1_0"]
NUMBERS += ["9007199254740993", "inf", ".", "-", "1.2.3", "123456789012345678901"]


def read(path):
    rows = []
    try:
        for lines, columns in delimited.Delimited(Source(path)).chunks(["a", "c"], ["n"]):
            numbers = map(repr, columns["n"].tolist())
            rows += zip(lines, columns["a"], numbers, columns["c"], strict=True)
    except DataError as error:
        return str(error)
    return rows


@pytest.mark.parametrize(("separator", "name"), [(",", "t.csv"), ("\t", "t.tsv")])
def test_the_kernel_reads_what_the_plain_parser_reads(tmp_path, monkeypatch, separator, name):
    rng, path = random.Random(0), tmp_path / name
    for _ in range(1500):
        rows = [["a", "n", "skipped", "c"]]
        for _ in range(rng.randint(1, 3)):
            a, skipped, c = (text.format(separator) for text in rng.choices(TEXTS, k=3))
            rows.append([a, rng.choice(NUMBERS), skipped, c][: rng.choice([4] * 20 + [1, 3])])
        path.write_text("".join(separator.join(row) + "\n" for row in rows), "utf-8")
        monkeypatch.setattr(delimited, "_LARGE", 2**30)
        plain = read(path)
        monkeypatch.setattr(delimited, "_LARGE", 0)
        fast = read(path)
        # With two faults in a file, either may be named first.
        assert fast == plain or (isinstance(fast, str) and isinstance(plain, str)), rows


def test_decimals_are_rounded_as_float_rounds_them(tmp_path):
    rng = random.Random(1)
    cells = [f"{rng.uniform(-1e4, 1e4):.{rng.randint(0, 15)}f}" for _ in range(20_000)]
    (path := tmp_path / "t.csv").write_text("a,n,c\n" + "".join(f"x,{n},y\n" for n in cells))
    assert [row[2] for row in read(path)] == [repr(float(n)) for n in cells]
