"""What goes wrong in a template is reported, and never absorbed."""

import random
import unicodedata
import warnings

import numpy as np
import pytest

from loglinear import CRF, MaxEnt, compat
from loglinear.features import (
    FeatureTemplate,
    Lower,
    Patterns,
    TemplateError,
    Words,
    input_template,
)
from loglinear.unicode import _with_runs_ordered, normalised


def letter(word):
    return next(c for c in word if c.isalpha())


def failing(kind, style):
    def word(given):
        return given[0][given[1]] if kind == "window" else given[0]

    def generator(self, *given):
        yield letter(word(given))

    styles = {
        "list": lambda self, *given: [letter(word(given))],
        "generator": generator,
        "expression": lambda self, *given: (letter(w) for w in [word(given)]),
        "map": lambda self, *given: map(letter, [word(given)]),
        "filter": lambda self, *given: filter(letter, [word(given)]),
    }
    return type("Failing", (FeatureTemplate,), {"kind": kind, "extract": styles[style]})()


@pytest.mark.parametrize("kind", ["input", "joint", "window"])
@pytest.mark.parametrize("style", ["list", "generator", "expression", "map", "filter"])
def test_stop_iteration_is_a_template_error(kind, style):
    model = CRF([failing(kind, style)]).fit([["a", "b"]], [["A", "B"]])
    before = model.predict_marginals([["b", "a"]])[0]
    with pytest.raises(TemplateError, match="example 1, position 1: StopIteration"):
        model.predict([["a"], ["b", "1", "b"]])
    assert (model.predict_marginals([["b", "a"]])[0] == before).all()


@pytest.mark.parametrize("error", [StopIteration, KeyError])
@pytest.mark.parametrize("use", [lambda t: t, lambda t: t.at(1), lambda t: t * Lower()])
def test_an_error_in_reweigh_is_a_template_error(error, use):
    class Broken(FeatureTemplate):
        def extract(self, word):
            yield word

        def reweigh(self, rows, counts, total):
            raise error

    with pytest.raises(TemplateError, match=f"'Broken' failed in reweigh: {error.__name__}"):
        CRF([use(Broken())]).fit([["a", "b"]], [["A", "B"]])


class Returning(FeatureTemplate):
    def __init__(self, wrap):
        self.wrap = wrap

    def extract(self, word):
        return self.wrap(list(word))


@pytest.mark.parametrize(
    ("array", "plain"),
    [
        (np.array, list),
        (lambda items: np.array(items, object), list),
        (lambda items: np.array(items, "S"), list),
        (lambda items: np.array(items) if len(items) < 2 else items, list),
        (lambda items: np.array(items[0]), lambda items: items[0]),
        (lambda items: {"all": np.array(items)}, lambda items: {"all": items}),
        (lambda c: np.array([(k, 2) for k in c], object), lambda c: [(k, 2) for k in c]),
    ],
)
def test_a_result_that_is_an_array_counts_as_its_items(array, plain):
    X, y = ["ab", "c", "bcd", "a"], [0, 1, 1, 0]
    found, expected = (MaxEnt([Returning(wrap)]).fit(X, y).weights_ for wrap in (array, plain))
    assert len(found) > 2
    assert dict(found) == dict(expected)


@input_template("never")
def never(word):
    return []


@input_template("short")
def short(word):
    return [word] * (len(word) < 3)


@input_template("long")
def long(word):
    return [word] * (len(word) >= 3)


@pytest.mark.parametrize(
    ("template", "name"),
    [
        (never, "'never'"),
        (never.at(-1), r"'never\[-1\]'"),
        (never * Lower(), r"'never\*lower'"),
        (short * long, r"'short\*long'"),
        (Words((5, 5)), "'words'"),
    ],
)
@pytest.mark.parametrize("hash_bits", [None, 8])
def test_a_template_that_never_fires_is_named_in_a_warning(template, name, hash_bits):
    with pytest.warns(UserWarning, match=f"gave no feature for any example: {name}$") as caught:
        CRF([Lower(), short, template], hash_bits=hash_bits).fit([["a", "cat"]], [["D", "N"]])
    assert caught[0].filename == __file__


def test_a_template_that_fires_once_in_a_stream_gives_no_warning():
    X = [["cat"] * 100] * 700 + [["a", "cat"]]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        CRF([short.at(-1) * long, Lower().at(5)]).fit(iter(X), [["N"] * len(x) for x in X])


@pytest.mark.parametrize("form", ["NFC", "NFKC"])
def test_normalisation_gives_what_unicodedata_gives(form):
    rng = random.Random(0)
    marks, others = "\u0301\u0316\u0344\u0f73\uff9e\u093e\u0345😀", "aéｶ\u1e69 \u1100\u1161Σ"
    texts = [
        "".join(
            "".join(rng.choices(some, k=rng.choice([1, 3, 300]))) for some in [others, marks] * 3
        )
        for _ in range(40)
    ]
    assert normalised(texts, form) == [unicodedata.normalize(form, text) for text in texts]


def test_every_long_run_of_marks_is_in_order_before_the_quadratic_sort():
    for code in range(0x300, 0x20000):
        parts = unicodedata.normalize("NFKD", chr(code))
        if unicodedata.combining(parts[0]):
            text = _with_runs_ordered("a" + (chr(code) + "\u0334") * 100, "NFKC")
            assert unicodedata.is_normalized("NFKD", text), hex(code)


ROWS, TAGS = [["a#b", "P"], ["c", "Q"]], ["X", "Y"]


def test_a_bigram_pattern_with_no_macro_is_the_plain_transitions():
    plain, named = (CRF([Patterns(f"U0:%x[0,0]\n{b}")]).fit([ROWS], [TAGS]) for b in ("B", "B00"))
    assert dict(named.weights_) == dict(plain.weights_)


def test_a_repeated_pattern_counts_twice():
    patterns = Patterns("U0:%x[0,1]\nU1:%x[0,1]\nU0:%x[0,1]\nB2:%x[0,1]\nB2:%x[0,1]")
    phi = CRF([patterns]).fit([ROWS], [TAGS]).phi(ROWS, TAGS)
    assert (phi["U0:P", "X"], phi["U1:P", "X"], phi["B2:Q", "X", "Y"]) == (2, 1, 2)


def test_a_hash_sign_starts_a_comment_only_at_the_start_of_a_line():
    model = CRF([Patterns("# U1:%x[0,0]\nU0:%x[0,0] #%x[0,1]")]).fit([ROWS], [TAGS])
    assert model.feature_names_ == ["U0:a#b #P", "U0:c #Q"]


@pytest.mark.parametrize("error", [StopIteration, KeyError])
@pytest.mark.parametrize("style", [lambda f: f, lambda f: lambda x: map(f, [x])])
def test_an_error_in_a_candidates_function_is_a_template_error(error, style):
    def options(x):
        if x == "b":
            raise error
        return ("A", "B")

    with pytest.raises(TemplateError, match=f"candidates of example 1 failed: {error.__name__}"):
        MaxEnt(candidates=style(options)).fit(["a", "b", "c"], ["A", "B", "A"])


@pytest.mark.parametrize("dtype", [str, object])
@pytest.mark.parametrize("tagger", [CRF, compat.CRF])
def test_a_token_that_is_an_array_counts_as_its_items(dtype, tagger):
    X, y = [[[], ["w=a"], ["w=b", "upper"]], [["w=b"]]], [["O", "O", "X"], ["X"]]
    arrays = [[np.array(token, dtype if token else float) for token in x] for x in X]
    found, expected = (tagger().fit(given, y) for given in (arrays, X))
    found, expected = (getattr(model, "crf_", model).weights_ for model in (found, expected))
    assert ("w=b", "X") in found
    assert dict(found) == dict(expected)


@pytest.mark.parametrize(
    "tokens",
    [
        [["Oslo", "NNP"], ["is", "VBZ"], [":", ":"]],
        [("Oslo", "NNP"), ("Ottawa", "NNP")] * 20,
        [["1", "Oslo", "_", "Case=Nom"], ["2", "je", "_", "Mood=Ind"]],
        list(np.array([["Oslo", "NNP"], ["is", "VBZ"]])),
    ],
)
def test_tokens_that_look_like_columns_stay_names_and_warn(tokens):
    with pytest.warns(UserWarning, match=rf"token_templates\(columns={len(tokens[0])}\)") as caught:
        model = CRF().fit([tokens], [["X"] * len(tokens)])
    assert "Oslo" in model.feature_names_
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    "name",
    [
        lambda word: [f"w={word}", "pos=NNP"],
        lambda word: [f"U00:{word}", f"U01:{word[0]}"],
        lambda word: [f"word_{word}", word[0]],
        lambda word: [f"w{word}", f"s{word[-1]}"],
        lambda word: ["bias", word],
        lambda word: [word, f"suffix={word[-1]}"],
        lambda word: [word, *["title"] * word.istitle()],
        lambda word: [word],
    ],
)
def test_ready_made_names_give_no_such_warning(name):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        CRF().fit([[name(word) for word in ["Oslo", "is", "far", "away"]]], [["X", "O", "O", "O"]])
