import random
import re

import pytest

from loglinear import CRF
from loglinear.features import Patterns

ROWS = [["He", "PRP"], ["ran", "VBD"], ["é|", "."]]


def expanded(line, t):
    def cell(macro):
        u = t + int(macro[1])
        if 0 <= u < len(ROWS):
            return ROWS[u][int(macro[2])]
        return f"_B{u}" if u < 0 else f"_B+{u - len(ROWS) + 1}"

    return re.sub(r"%x\[\s*([-+]?\d+)\s*,\s*(\d+)\s*\]", cell, line)


def names(patterns):
    model = CRF([patterns], bias=False, transitions="none").fit([ROWS], [[0, 1, 2]])
    return set(model.weights_)


def expected(lines):
    keys = {(expanded(line, t), t) for line in lines if line[0] == "U" for t in range(3)}
    edges = [line for line in lines if line[0] == "B" and "%" in line]
    return keys | {(expanded(line, t), t - 1, t) for line in edges for t in (1, 2)}


def test_a_template_file_gives_the_names_that_crfpp_gives(tmp_path):
    lines = ["U00:%x[-2,0]", "U01:%x[0,0]/%x[2,1]!", "U02", "B", "B03:%x[0,1]"]
    (tmp_path / "t").write_bytes(b"\xef\xbb\xbf# Unigram\r\n\r\n" + "\r\n".join(lines).encode())
    assert names(Patterns.from_file(tmp_path / "t")) == expected(lines)


def test_patterns_that_give_one_name_count_a_site_once():
    model = CRF([Patterns("U:%x[0,0]\nU:%x[0,1]")], min_count=2)
    model.fit([[["a", "a"], ["b", "c"], ["b", "d"]]], [[0, 1, 1]])
    assert model.feature_names_ == ["U:b"]


@pytest.mark.parametrize("line", ["X:%x[0,0]", "U:%x[0]", "U:%x[0,-1]", "U:%x[9999,0]", "U:%y"])
def test_a_bad_line_is_refused_with_its_number(line):
    with pytest.raises(ValueError, match="line 2: "):
        Patterns(f"U0:%x[0,0]\n{line}")


def test_a_missing_column_is_named():
    with pytest.raises(ValueError, match=r"example 0, position 0: .*no column 5"):
        names(Patterns("U:%x[0,5]"))


@pytest.mark.parametrize("seed", range(4))
def test_random_patterns_give_a_clean_error_or_the_right_names(seed):
    rng, accepted = random.Random(seed), 0
    pieces = ["%x[0,0]", "%x[-1,1]", "%x[+3, 0]"] * 6 + [*"%x[],-0:/é\0U", "%x[1,", "9" * 30]
    for _ in range(60):
        lines = [
            rng.choice("UUUUB?") + "".join(rng.choices(pieces, k=rng.randrange(4))) for _ in "ab"
        ]
        try:
            patterns = Patterns("\n".join(lines))
        except ValueError as error:
            assert re.match("line [12]: |no patterns", str(error))
        else:
            assert names(patterns) == expected(lines)
            accepted += 1
    assert accepted > 10
