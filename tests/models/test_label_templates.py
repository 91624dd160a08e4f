"""A product with a template of the label is the same model as its joint template, factored."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from loglinear import CRF, MaxEnt, load, reports
from loglinear.features import (
    FeatureTemplate,
    LabelParts,
    Lower,
    Suffix,
    TemplateError,
    Transitions,
    Words,
    joint_template,
    label_template,
)

CALLS = Counter()
FORMAT2 = Path(__file__).parent / "format2"


@label_template("topic of a label")
def topic(label):
    CALLS[label] += 1
    yield label.split(":")[0]


@label_template("tone of a label")
def tone(label):
    yield label.split(":")[1]
    yield "length", -len(label) / 8


class Jointly(FeatureTemplate):
    """The oracle: the same features, computed for every input and label."""

    kind = "joint"

    def __init__(self, template):
        self.template = template

    @property
    def label(self):
        return self.template.label

    def extract(self, x, label):
        return self.template.extract(label)


LABELS = ["sport:good", "sport:bad", "food:good", "food:bad", "art:bad"]


def texts(n, seed=0, noise=12):
    rng = np.random.default_rng(seed)
    y = rng.choice(LABELS, n).tolist()
    X = [
        " ".join([*rng.choice(t.split(":"), 2), *map(str, rng.integers(noise, size=3))]) for t in y
    ]
    return X, y


def options(y, seed=0):
    rng = np.random.default_rng(seed)
    return [sorted({label, *rng.choice(LABELS, 2).tolist()}) for label in y]


SENTENCES = [["ta", "mala", "zena"], ["ten", "maly", "pes"], ["maly", "dom", "stoji"], ["zena"]]
TAGS = [["D|f", "A|f", "N|f"], ["D|m", "A|m", "N|m"], ["A|m", "N|m", "V"], ["N|f"]]
MODELS = {
    "beside words": lambda f: [Words(), Words() * f(topic)],
    "two templates": lambda f: [Words() * f(topic), f(tone) * Words(weighting="count"), f(tone)],
    "their product": lambda f: [Words() * f(topic) * f(tone)],
}


def both(make, model=MaxEnt, **settings):
    return [model(make(f), l2=0.5, tol=1e-9, **settings) for f in (lambda t: t, Jointly)]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    "settings",
    [{}, {"solver": "lbfgs"}, {"solver": "newton"}, {"l1": 0.3}, {"bias": False, "min_count": 9}],
    ids=str,
)
@pytest.mark.parametrize("noise", [3, 100])
def test_a_classifier_reaches_the_optimum_of_the_joint_templates(name, settings, noise):
    X, y = texts(120, noise=noise)
    if "min_count" in settings and name == "two templates":
        settings = {"bias": False}
    ours, oracle = (model.fit(X, y) for model in both(MODELS[name], **settings))
    assert ours.result_.objective == pytest.approx(oracle.result_.objective, rel=1e-7)
    assert ours.predict_proba(X) == pytest.approx(oracle.predict_proba(X), abs=2e-4)


@pytest.mark.parametrize("settings", [{}, {"l1": 0.5}, {"hash_bits": 16}], ids=str)
def test_a_large_fit_in_float32_stops_within_tol_of_that_optimum(settings):
    X, y = texts(4000, noise=3000)
    ours = MaxEnt([Words(), Words() * topic], l2=0.5, **settings).fit(X, y)
    exact = MaxEnt([Words(), Words() * topic], l2=0.5, tol=1e-8, **settings).fit(X, y)
    assert ours.result_.objective == pytest.approx(exact.result_.objective, rel=1.01e-4)
    gradient = [exact.observed_counts(X, y), exact.expected_counts(X), exact.weights_]
    observed, expected, w = (np.fromiter(some.values(), float)[5:] for some in gradient)
    assert np.abs(observed - expected - 0.5 * w).max() <= settings.get("l1", 0) + 5e-3


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("l1", [0, 0.3])
def test_so_does_a_choice(name, l1):
    X, y = texts(120)
    some = options(y)
    ours, oracle = (m.fit(X, y, candidates=some) for m in both(MODELS[name], l1=l1))
    assert ours.result_.objective == pytest.approx(oracle.result_.objective, rel=1e-7)
    asked = [[*LABELS, "art:good", "new:new"]] * 9
    found, expected = (np.array(m.predict_proba(X[:9], candidates=asked)) for m in (ours, oracle))
    assert found == pytest.approx(expected, abs=2e-4)


def test_so_does_a_choice_among_labels_of_very_many_features():
    rng, parts = np.random.default_rng(0), LabelParts(":")
    some = [[f"{a}:{b}" for a, b in rng.integers(400, size=(3, 2))] for _ in range(150)]
    X, y = texts(150)[0], [labels[0] for labels in some]
    ours, oracle = (m.fit(X, y, candidates=some) for m in both(lambda f: [Words() * f(parts)]))
    assert len({key[1] for key in ours.weights_}) > 256
    assert ours.result_.objective == pytest.approx(oracle.result_.objective, rel=1e-7)


@pytest.mark.parametrize("l1", [0, 0.1])
def test_so_does_a_chain(l1):
    def make(f):
        parts = f(LabelParts())
        return [Lower(), Suffix(1) * parts, Lower().at(-1) * parts, parts]

    ours, oracle = (m.fit(SENTENCES, TAGS) for m in both(make, CRF, pairs="all", l1=l1))
    assert ours.result_.objective == pytest.approx(oracle.result_.objective, rel=1e-7)


def test_the_default_prior_is_that_of_the_joint_templates():
    X, y = texts(50)
    ours, oracle = (MaxEnt([Words() * f(tone)]).fit(X, y) for f in (lambda t: t, Jointly))
    assert ours.l2_ == pytest.approx(oracle.l2_)


def test_seen_pairs_are_those_with_the_parts_of_a_gold_or_allowed_label():
    model = CRF([Suffix(1) * LabelParts()], bias=False, transitions="none")
    model.fit([["ta", "pes", "zena", "x"]], [["D|f", "N|m", {"N|f", "A|f"}, None]])
    name = "suffix1*parts:"
    expected = {(f"{name}a", f"parts:{part}") for part in "DNAf"}
    assert set(model.weights_) == expected | {(f"{name}s", f"parts:{part}") for part in "Nm"}


def test_weights_phi_counts_explanations_and_reports_name_the_label_features():
    X, y = texts(60)
    model = MaxEnt([Words(weighting="count") * tone, topic], l2={"words*tone of a label": 2})
    model.fit(X, y)
    name = "words*tone of a label:good"
    assert model.phi("good good", "art:bad") == {
        ("bias", "art:bad"): 1,
        (name, "tone of a label:bad"): 2,
        (name, "tone of a label:length"): -2 * 7 / 8,
        ("topic of a label:bias", "topic of a label:art"): 1,
    }
    key = name, "tone of a label:good"
    assert (name, "topic of a label:art") not in model.weights_
    surplus = model.observed_counts(X, y)[key] - model.expected_counts(X)[key]
    assert surplus == pytest.approx(2 * model.weights_[key], abs=1e-4)
    scores, why = np.sort(model.decision_function(["good food"])[0]), model.explain("good food")
    assert why.margin == pytest.approx(scores[-1] - scores[-2])
    assert why.shares[name] > 0
    assert "tone of a label:good" in reports.describe(model)


def test_it_runs_once_for_each_label():
    CALLS.clear()
    MaxEnt([Words() * topic, topic, Words((2, 2)) * topic]).fit(*texts(200)).predict(["food"])
    assert dict.fromkeys(LABELS, 1) == CALLS


@pytest.mark.parametrize("choice", [False, True])
def test_it_scores_a_label_that_it_never_saw(choice, tmp_path):
    X, y = texts(300)
    model = MaxEnt([Words() * topic, Words() * tone], bias=False)
    model.fit(X, y, candidates=options(y) if choice else None).save(tmp_path / "m")
    model, asked = load(tmp_path / "m"), [*LABELS, "art:good"]
    assert model.predict(["art good", "bad food"], candidates=[asked] * 2).tolist() == [
        "art:good",
        "food:bad",
    ]
    assert model.explain("art good", candidates=asked).label == "art:good"
    scores = model.decision_function(["art good"], candidates=[asked])[0]
    assert scores[:5] == pytest.approx(
        model.decision_function(["art good"], candidates=[LABELS])[0]
    )
    chance = model.log_probability(["art good"], ["art:good"], candidates=[asked])[0]
    assert chance == pytest.approx(scores[-1] - np.logaddexp.reduce(scores))


def test_so_does_a_model_of_joint_weights():
    @joint_template("names its label")
    def names(text, label):
        yield "yes", sum(part in text for part in label.split(":"))

    model = MaxEnt([names], bias=False).fit(*texts(50))
    assert model.predict(["a new tale"], candidates=[[*LABELS, "tale:new"]]) == ["tale:new"]


@pytest.mark.parametrize("model", [MaxEnt([Words() * topic]), MaxEnt([Words()], bias=False)])
def test_weights_of_single_labels_cannot_score_another(model):
    with pytest.raises(ValueError, match=r"'art:good' is not a label.*bias=False"):
        model.fit(*texts(50)).predict(["art"], candidates=[["art:bad", "art:good"]])


@pytest.mark.parametrize(
    "settings", [{}, {"pairs": "seen"}, {"l1": 0.5}, {"hash_bits": 6}], ids=str
)
@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_is_the_same(name, settings, tmp_path):
    X, y = texts(80)
    model = MaxEnt(MODELS[name](lambda t: t), **settings).fit(X, y)
    model.save(tmp_path / "m")
    assert (load(tmp_path / "m").predict_proba(X) == model.predict_proba(X)).all()


@pytest.mark.parametrize("pairs", ["all", "seen"])
def test_a_warm_start_with_new_labels_and_templates_ends_where_a_cold_one_does(pairs):
    X, y = texts(100)
    early = [n for n, label in enumerate(y) if not label.startswith("art")]
    first, settings = [Words(weighting="count") * topic], {"l2": 1, "tol": 1e-9, "pairs": pairs}
    model = MaxEnt(first, warm_start=True, **settings)
    model.fit([X[n] for n in early], [y[n] for n in early])
    model.set_params(features=[tone, *first]).fit(X, y)
    cold = MaxEnt([tone, *first], **settings).fit(X, y)
    assert dict(model.weights_) == pytest.approx(dict(cold.weights_), abs=1e-3)


def test_a_product_with_a_joint_template_is_joint():
    model = MaxEnt([Jointly(tone) * topic], bias=False).fit(*texts(30))
    assert model.phi("", "art:bad")["tone of a label*topic of a label:bad|art",] == 1


def test_misuse_is_named():
    with pytest.raises(TemplateError, match=r"'tone of a label' failed on the label 'b'"):
        MaxEnt([Words() * tone]).fit(["x", "y"], ["a:a", "b"])
    with pytest.raises(ValueError, match="reads the label at the token itself"):
        CRF([LabelParts().at(-1) * LabelParts()]).fit(SENTENCES, TAGS)
    with pytest.raises(ValueError, match="cannot be conditioned on a template of the label"):
        CRF([Transitions(Lower() * LabelParts())]).fit(SENTENCES, TAGS)


def test_tags_with_parts_get_label_parts_by_default():
    def has_parts(tags):
        return "LabelParts" in repr(CRF().fit(SENTENCES, tags).templates_)

    assert has_parts(TAGS)
    assert not has_parts([["D", "A", "N"], ["D", "A|N", "N"], ["A", "N", "V"], ["N"]])


def test_the_saved_model_of_this_kind_predicts_as_it_did():
    record = json.loads((FORMAT2 / "label_parts.json").read_text("utf-8"))
    model = load(FORMAT2 / "label_parts.model")
    assert model.predict(record["X"]) == record["labels"]
    found = model.log_probability(record["X"], record["labels"])
    assert found.tolist() == pytest.approx(record["log_probabilities"], abs=1e-10)


def test_a_warm_start_that_drops_the_label_template_can_be_saved(tmp_path):
    X, y = texts(80)
    model = MaxEnt([Words(), Words() * topic], warm_start=True).fit(X, y)
    model.set_params(features=[Words()]).fit(X, y).save(tmp_path / "m")
    assert (load(tmp_path / "m").predict_proba(X) == model.predict_proba(X)).all()
