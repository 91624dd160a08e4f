import math
import random
from decimal import Decimal

import numpy as np
import pytest

from loglinear.io import DataError, Source, delimited, scanner

TEXTS = ["a", " b ", "", '"q"', '"x""y"', '"1{0}2"', '"l1\nl2"', '"a\tb\nc\td"', 'in"side', '"open']
TEXTS += ["é", "\u3000", "あ", '""', ' "pad" ', "\0"]
NUMBERS = ["1", "-0.25", "+.5", "7.", "", "1e-3", "0.12345678901234567", '"3"', " 4 ", "NA", "1_0"]
NUMBERS += ["9007199254740993", "inf", ".", "-", "1.2.3", "123456789012345678901"]
NUMBERS += ["1e", "e5", ".e5", "1E+2", "1e-", "1e2.5", "1e999", "1e-999", "-0e0", "1e--2", "--1"]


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


def spellings(rng):
    """A float as programs write it, random digits, and digits at or next to a rounding tie."""
    x = rng.gauss() * 10.0 ** rng.choice([0, -3, 17, rng.randint(-323, 307)])
    yield from (repr(x), f"{x:.17g}", f"{x:.18e}", f"{rng.gauss():.{rng.randint(0, 22)}f}")
    digits = "0" * rng.randint(0, 5) + str(rng.getrandbits(rng.randint(1, 68)))
    point = rng.randint(0, len(digits))
    yield f"{digits[:point]}.{digits[point:]}E{rng.randint(-300, 285):+}"
    tie = (Decimal(x) + Decimal(math.nextafter(x, 0))) / 2
    yield from (f"{tie:.18e}", f"{tie:.17e}")
    yield str(((rng.getrandbits(53) | 2**53 | 1) << rng.randint(0, 10)) + rng.randint(-1, 1))


def test_decimals_are_rounded_as_float_rounds_them():
    rng = random.Random(1)
    cells = ["0.0", "-0.0", "5e-324", "1.7976931348623157e308", "9999999999999999999e280", "1e-280"]
    cells += [cell for _ in range(20_000) for cell in spellings(rng)]
    found = scanner.scan("\n".join(cells) + "\n", ",", [scanner.NUMBER]).numbers
    assert list(map(repr, found.ravel().tolist())) == [repr(float(cell)) for cell in cells]


@pytest.mark.parametrize("style", ["{!r}", "{:.17g}", "{:.18e}"])
def test_full_precision_floats_seldom_leave_the_kernel(monkeypatch, style):
    values, deferred = np.random.default_rng(0).normal(size=5000).tolist(), []
    monkeypatch.setattr(scanner, "float", lambda x: deferred.append(x) or float(x), raising=False)
    text = "".join(f"{style.format(value)}\n" for value in values) + "9007199254740993\n"
    assert scanner.scan(text, ",", [scanner.NUMBER]).numbers[:-1, 0].tolist() == values
    assert 0 < len(deferred) < 50
