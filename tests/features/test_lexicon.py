"""A lexicon finds what a plain search finds, and is saved whole."""

import pickle
import random

import numpy as np
import pytest

from loglinear import CRF, load
from loglinear.features import Lexicon, Lower, TemplateError, window_template
from loglinear.features.sites import Sites


def marks(lexicon, tokens):
    return [set(lexicon(tokens, t)) for t in range(len(tokens))]


def spans(lexicon, *sequences):
    bounds = np.cumsum([0, *map(len, sequences)])
    found = lexicon.find(Sites([t for x in sequences for t in x], bounds, range(len(sequences))))
    return set(zip(found.starts.tolist(), found.stops.tolist(), strict=True))


def test_a_token_is_marked_with_its_place_in_every_match():
    lexicon = Lexicon({"New York": ["city", "state"], "York": "city", "New York Times": "paper"})
    assert marks(lexicon, ["the", "New", "York", "Times"]) == [
        set(),
        {"B-city", "B-state", "B-paper", "B2", "B3"},
        {"E-city", "E-state", "S-city", "I-paper", "E2", "I3"},
        {"E-paper", "E3"},
    ]
    assert marks(Lexicon(["東京", "京都", "都"]), list("東京都")) == [
        {"B", "B2"},
        {"E", "E2", "B", "B2"},
        {"E", "E2", "S"},
    ]


@pytest.mark.parametrize(
    ("phrase", "tokens", "matches"),
    [
        ("St. Louis", ["St", ".", "Louis"], True),
        ("AT&T", ["AT", "&", "T"], True),
        ("東京都", ["東京", "都"], True),
        ("a b", ["a", "b"], True),
        ("ab", ["a", "b"], True),
        ("a b", ["a", " ", "b"], True),
        (("New", "York"), ["New", "York"], True),
        (" New \t York\n", ["New York"], True),
        ("ガス", list("ｶﾞｽ"), True),
        ("café", ["cafe\u0301"], True),
        ("a\0b", ["a\0b"], True),
        ("apart", ["a", "part"], False),
        ("вместе", ["в", "месте"], False),
        ("1234", ["12", "34"], False),
        ("New York", ["NewYork"], False),
        ("york", ["York"], False),
        ("ab", ["", "ab"], False),
    ],
)
def test_what_counts_as_the_same_phrase(phrase, tokens, matches):
    assert ((0, len(tokens)) in spans(Lexicon([phrase]), tokens)) == matches


def test_case_and_columns_are_options():
    assert spans(Lexicon(["STRASSE"], lower=True), ["die", "Straße"]) == {(1, 2)}
    assert spans(Lexicon(["DT NN"], column=1), [("a", "DT"), ("dog", "NN")]) == {(0, 2)}


@pytest.mark.parametrize(("units", "space"), [("あいう", ""), (["ab", "c1d", "ef"], " ")])
def test_matches_are_those_of_a_plain_search(units, space):
    draw = random.Random(0)
    phrases = {space.join(draw.choices(units, k=draw.randint(1, 7))) for _ in range(600)}
    sequences = [draw.choices(units, k=draw.randint(0, 30)) for _ in range(40)]
    expected, at = set(), 0
    for x in sequences:
        pairs = ((a, b) for b in range(len(x) + 1) for a in range(b))
        expected |= {(at + a, at + b) for a, b in pairs if space.join(x[a:b]) in phrases}
        at += len(x)
    assert len(expected) > 3 * at
    assert spans(Lexicon(phrases), *sequences) == expected


def test_it_holds_a_million_entries():
    lexicon = Lexicon(map("w{} x".format, range(1_000_000)))
    assert len(lexicon) == 1_000_000
    assert spans(lexicon, ["w999999", "x", "w1000000", "x", "w0", "x"]) == {(0, 2), (4, 6)}


CITIES = Lexicon({"New York": "city", "Oslo": "city", "San Jose": "city", "Ann Lee": "person"})
X = [s.split() for s in ("Ann Lee left New York", "to Oslo", "a New car", "New York to Oslo")] * 20
Y = [s.split() for s in ("B-P I-P O B-C I-C", "O B-C", "O O O", "B-C I-C O B-C")] * 20


@window_template("slow_lexicon")
def one_by_one(tokens, t):
    return CITIES(tokens, t)


@pytest.mark.parametrize("use", [lambda t: t, lambda t: t.at(-1, 1), lambda t: t * Lower().at(-1)])
def test_bulk_features_are_those_of_each_token_in_turn(use):
    fast, slow = (CRF([use(t)], l2=1.0).fit(X, Y).weights_ for t in (CITIES, one_by_one))
    slow = {(name.removeprefix("slow_"), *labels): w for (name, *labels), w in slow.items()}
    assert dict(fast) == pytest.approx(slow, abs=1e-3)


@pytest.mark.parametrize("hash_bits", [None, 12])
def test_a_model_keeps_its_lexicon(tmp_path, hash_bits):
    model = CRF([CITIES, CITIES.at(-1)], hash_bits=hash_bits).fit(X, Y)
    model.save(tmp_path / "m")
    for copy in (model, load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        assert copy.predict([["to", "San", "Jose"], []]) == [["O", "B-C", "I-C"], []]


def test_entries_are_stored_as_arrays():
    assert len(str(Lexicon(map(str, range(10_000))).spec())) < 1000


def test_damaged_arrays_are_refused():
    with pytest.raises(ValueError, match="do not agree"):
        Lexicon(CITIES.entries._replace(bounds=CITIES.entries.bounds * 2))


def test_blank_and_repeated_phrases_add_nothing():
    lexicon = Lexicon(["a", "", " ", "a ", "b"])
    assert (len(lexicon), "a" in lexicon, "" in lexicon) == (2, True, False)
    assert spans(Lexicon([]), ["a"]) == spans(Lexicon({}), ["a"]) == set()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_has_a_phrase_and_its_kinds_on_each_line(tmp_path, encoding):
    (tmp_path / "f").write_bytes("Oslo\tcity\r\n\r\nOslo\tfjord \r\nÅs\t\r\n".encode(encoding))
    assert marks(Lexicon.from_file(tmp_path / "f"), ["Oslo", "Ås"]) == [
        {"S-city", "S-fjord"},
        {"S"},
    ]


def test_bad_input_is_named():
    with pytest.raises(TypeError, match="from_file"):
        Lexicon("words.txt")
    with pytest.raises(TypeError, match="not 3"):
        Lexicon(["a", 3])
    with pytest.raises(TemplateError, match="'lexicon' failed on example 1, position 1"):
        CRF([CITIES]).fit([["a"], ["b", 7]], [["x"], ["x", "y"]])


def test_a_long_run_of_combining_marks_matches_in_any_order():
    lexicon = Lexicon(["a" + "\u0316" * 50_000 + "\u0301" * 50_000])
    assert spans(lexicon, ["a" + "\u0301\u0316" * 50_000]) == {(0, 1)}


def test_more_matches_than_memory_holds_are_refused(monkeypatch):
    monkeypatch.setattr("loglinear.limits.free_memory", lambda: 1 << 28)
    with pytest.raises(MemoryError, match="matches"):
        spans(Lexicon("a" * n for n in range(1, 200)), "a" * 30_000)
