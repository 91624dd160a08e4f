"""Corpus statistics give a template the same values under `at` and `*` as it has alone."""

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from loglinear import CRF, MaxEnt, load
from loglinear.features import FeatureTemplate, Fields, Transitions, Words, joint_template

TEXTS = ["red red fox", "red hen", "old fox den", "old old old hen", "red den", "new"]
ROWS = [{"text": text, "side": "ab"[n % 2], "size": n + 0.5} for n, text in enumerate(TEXTS)]
Y = list("xyxyyx")


class Rare(FeatureTemplate, name="rare in products"):
    def extract(self, word):
        yield from word  # a letter may come twice

    def reweigh(self, rows, counts, total):
        return rows.full_values() ** 2 * np.log(1 + total / counts[rows.ids])


class RareJoint(Rare, name="rare and joint"):
    kind = "joint"

    def extract(self, word, label):
        yield from (letter for letter in word if letter >= label)


@joint_template("is late")
def late(word, label):
    yield label > "b"


def values(model, x, y, start, **data):
    found = model.phi(x, y, **data).items()
    return {key[0].removeprefix(start): value for key, value in found if key[0].startswith(start)}


@pytest.mark.parametrize("min_count", [1, 2])
def test_a_product_multiplies_the_tfidf_of_scikit_learn(min_count, tmp_path):
    product = Words(field="text") * Fields(["size"])
    MaxEnt([product], min_count=min_count).fit(ROWS, Y).save(tmp_path / "m")
    peer = TfidfVectorizer(sublinear_tf=True, min_df=min_count).fit(TEXTS)
    text = "red red old new unheard"
    row = zip(peer.get_feature_names_out(), peer.transform([text]).toarray()[0], strict=True)
    found = values(
        load(tmp_path / "m"), {"text": text, "size": 3}, "x", "words(text)*fields(size):"
    )
    assert found == pytest.approx({f"{word}|size": 3 * value for word, value in row if value})


def test_the_counts_are_the_factors_own_not_those_of_the_product():
    words = Words(field="text")
    model = MaxEnt([words, words * Fields(["side"])]).fit(ROWS, Y, [1, 2, 1, 3, 1, 1])
    alone = values(model, ROWS[0], "x", "words(text):")
    joined = values(model, ROWS[0], "x", "words(text)*fields(side):")
    assert joined == pytest.approx({f"{word}|side:a": value for word, value in alone.items()})


@pytest.mark.parametrize("template", [Rare(), Words()], ids=repr)
@pytest.mark.parametrize("copies", [1, 40])  # many tokens are pooled
def test_shifted_and_conditioned_values_are_those_of_the_template_alone(template, copies):
    features = [template, template.at(-1), template.at(-1) * template, Transitions(template)]
    X, y = [TEXTS[:3], TEXTS[3:], TEXTS[1:]] * copies, [Y[:3], Y[3:], Y[1:]] * copies
    model, name = CRF(features, pairs="all").fit(X, y), template.label
    first, second = (values(model, [text], ["x"], f"{name}:") for text in TEXTS[:2])
    x, y = TEXTS[:2], Y[:2]
    assert values(model, x, y, f"{name}[-1]:") == pytest.approx({"_B-1": 1, **first})
    assert values(model, x, y, f"transition*{name}:") == pytest.approx(second)
    expected = {f"{a}|{b}": u * v for a, u in first.items() for b, v in second.items()}
    expected |= {f"_B-1|{a}": u for a, u in first.items()}
    assert values(model, x, y, f"{name}[-1]*{name}:") == pytest.approx(expected)


@pytest.mark.parametrize("choice", [False, True])
@pytest.mark.parametrize("template", [Rare(), RareJoint()], ids=repr)
def test_joint_products_keep_the_values_too(template, choice):
    words, y = ["cabb", "bad", "dab", "cc"], list("cbac")
    options = {"candidates": [list("abc")] * 4} if choice else {}
    model = MaxEnt([template, template * late]).fit(words, y, **options)
    one = {"candidates": list("abc")} if choice else {}
    alone = values(model, "cabbd", "b", f"{template.label}:", **one)
    joined = values(model, "cabbd", "b", f"{template.label}*is late:", **one)
    assert alone
    assert joined == pytest.approx({f"{name}|False": value for name, value in alone.items()})


def test_a_stream_of_many_batches_gives_each_example_its_own_values():
    rng = np.random.default_rng(0)
    rows = [
        {"text": " ".join(map(str, rng.zipf(1.5, 30) % 500)), "side": "a"} for _ in range(12_000)
    ]
    y, words = rng.integers(3, size=len(rows)), Words(field="text")
    alone = MaxEnt([words], l2=1, tol=1e-7).fit(rows, y)
    joined = MaxEnt([words * Fields(["side"])], l2=1, tol=1e-7).fit(iter(rows), y)
    assert joined.predict_proba(rows) == pytest.approx(alone.predict_proba(rows), abs=2e-3)


def test_a_warm_start_freezes_the_counts_of_a_factor():
    model = MaxEnt([Words(field="text") * Fields(["side"])], warm_start=True).fit(ROWS, Y)
    before = model.phi(ROWS[0], "x")
    assert model.fit(ROWS[1:3], Y[1:3]).phi(ROWS[0], "x") == pytest.approx(before)
