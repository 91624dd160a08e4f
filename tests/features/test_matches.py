"""`Matches` marks the tokens that a regular expression touches."""

import re

import pytest

from loglinear import CRF, Segmenter
from loglinear.features import Matches


def marks(template, tokens):
    return [sorted(template(tokens, t)) for t in range(len(tokens))]


def test_tokens_are_joined_by_spaces_and_characters_by_nothing():
    template = Matches({"date": r"\d+ May", "number": r"\d+"})
    assert marks(template, ["on", "12", "May"]) == [
        [],
        ["B-date", "B2", "S-number"],
        ["E-date", "E2"],
    ]
    assert marks(template, list("a12")) == [[], ["B-number", "B2"], ["E-number", "E2"]]


def test_a_match_marks_the_tokens_that_it_touches():
    template = Matches([re.compile("b", re.IGNORECASE), "x*", " "], column=1)
    assert marks(template, [("b", "aBc"), ("b", ""), ("b", "de")])[::2] == [["S-b"], []]


def test_each_text_is_scanned_alone():
    X, y = [["ab", "cd"], [], ["ef", "ab"]], [["1", "2"], [], ["3", "4"]]
    model = CRF([Matches({"first": "^ab|^ef", "across": "cd ?ef"})]).fit(X, y)
    assert {key for key in model.weights_ if key[0].startswith("matches")} == {
        ("matches:S-first", "1"),
        ("matches:S-first", "3"),
    }


def test_a_segment_is_told_whether_it_is_a_match():
    y = [[(0, 1, "x"), (1, 3, "n")], [(0, 3, "n"), (3, 4, "x")], [(0, 1, "x"), (1, 2, "x")]]
    model = Segmenter([Matches({"digits": r"\d+"})]).fit(["a12", "345b", "cd"], y)
    assert model.predict(["e6789f"]) == [[(0, 1, "x"), (1, 5, "n"), (5, 6, "x")]]


def test_a_bad_pattern_is_named():
    with pytest.raises(ValueError, match="'zip' is no regular expression"):
        Matches({"zip": "("})
    with pytest.raises(TypeError, match="'zip' must be text"):
        Matches({"zip": 5})
