import pickle

import numpy as np
import pytest

from loglinear import CRF, MaxEnt, load
from loglinear.features import (
    Characters,
    FeatureTemplate,
    Lower,
    Prefix,
    Shape,
    Suffix,
    TemplateError,
    Transitions,
    Vectors,
    Word,
    Words,
    input_template,
    joint_template,
    registry,
    window_template,
)


@input_template("letters")
def letters(word):
    for place, letter in enumerate(word, 1):
        yield letter, place


@joint_template("initial")
def initial(word, label):
    if word[0] == label[0].lower():
        yield "same"


@window_template("again")
def again(tokens, t):
    if tokens[t] in tokens[:t]:
        yield "seen before"


def length(word):
    yield "n", len(word)


def states(templates, tokens):
    """The features of each token, read from φ with the token's place as its label."""
    places = list(range(len(tokens)))
    model = CRF(templates, bias=False, transitions="none", max_iter=200).fit([tokens], [places])
    phi = model.phi(tokens, places)
    return [{name: v for (name, place), v in phi.items() if place == t} for t in places]


def test_input_features_are_crossed_with_labels_and_joint_ones_are_not():
    model = MaxEnt([letters, initial]).fit(["aba", "c"], ["A", "B"])
    assert model.phi("aba", "A") == {
        ("bias", "A"): 1,
        ("letters:a", "A"): 4,
        ("letters:b", "A"): 2,
        ("initial:same",): 1,
    }
    assert ("initial:same",) not in model.phi("aba", "B")


def test_a_product_multiplies_the_values_of_every_pair():
    assert states([letters.at(-1) * letters], ["ab", "cd"]) == [
        {"letters[-1]*letters:_B-1|a": 1, "letters[-1]*letters:_B-1|b": 2},
        {
            f"letters[-1]*letters:{pair}": value
            for pair, value in {"a|c": 1, "a|d": 2, "b|c": 2, "b|d": 4}.items()
        },
    ]


def test_offsets_never_reach_into_the_next_sequence():
    model = CRF([Word().at(-2, 1)]).fit([["a", "b"], ["c"]], [[0, 1], [0]])
    before = {f"word[-2]:{word}" for word in ("_B-2", "_B-1")}
    assert set(model.feature_names_) == before | {"word[1]:b", "word[1]:_B+1"}


def test_a_window_template_sees_the_sequence_and_can_be_shifted():
    assert states([again.at(0, 1)], ["a", "b", "a"]) == [
        {},
        {"again[1]:seen before": 1},
        {"again:seen before": 1, "again[1]:_B+1": 1},
    ]


@pytest.mark.parametrize(
    ("template", "token", "name"),
    [
        (Word(), "Cafe\u0301", "word:Café"),
        (Lower(), "ÉTÉ", "lower:été"),
        (Prefix(2), "Walking", "prefix2:wa"),
        (Suffix(3), "WalkING", "suffix3:ing"),
        (Shape(), "McCoy-22", "shape:XxXx-d"),
        (Shape(), "東京タワー", "shape:CK"),
        (Word(1), ("dog", "NN"), "word(1):NN"),
    ],
)
def test_token_templates(template, token, name):
    assert states([template], [token]) == [{name: 1}]


def test_vectors_come_from_a_table_or_from_the_token():
    table = Vectors({"cat": np.array([0.5, -2])})
    assert states([table], ["Cat", "dog"]) == [{"vectors:0": 0.5, "vectors:1": -2}, {}]
    assert states([Vectors(column=1)], [("cat", [3.0])]) == [{"vectors(1):0": 3}]


def test_a_token_template_runs_once_for_each_distinct_token():
    calls = []

    @input_template("counted")
    def counted(word):
        calls.append(word)
        yield word

    CRF([counted.at(-1, 0, 1), counted * counted.at(1)]).fit([["a", "b"]] * 100, [[0, 1]] * 100)
    assert calls == ["a", "b"]


def test_unseen_features_are_ignored():
    model = MaxEnt([letters]).fit(["a", "b"], [0, 1])
    np.testing.assert_array_equal(model.predict_proba(["azz"]), model.predict_proba(["a"]))


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(KeyError, match=r"'Wrods'.*Words"):
        registry["Wrods"]
    assert MaxEnt(["letters"]).fit(["a", "b"], [0, 1]).feature_names_ == ["letters:a", "letters:b"]


def test_a_definition_may_run_again_but_another_may_not_take_its_name():
    for value in (1, 2):

        @input_template("cell")
        def cell(x, value=value):
            yield "v", value

    assert list(registry["cell"]()("x")) == [("v", 2)]
    with pytest.raises(ValueError, match="'cell' is taken"):

        @input_template("cell")
        def other(x):
            yield x


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: ("v", np.nan), "NaN"),
        (lambda: ("v", np.inf), "infinite"),
        (lambda: ("a", "b", "c"), "expected a name"),
    ],
)
def test_a_faulty_template_is_reported_with_its_name_and_place(result, cause):
    @input_template("faulty")
    def faulty(word):
        yield result() if word == "bad" else word

    with pytest.raises(TemplateError, match=f"'faulty'.*example 70: .*{cause}"):
        MaxEnt([faulty]).fit(["a"] * 70 + ["bad"], [0] * 70 + [1])
    with pytest.raises(TemplateError, match=f"'faulty'.*example 40, position 1: .*{cause}"):
        CRF([faulty.at(-1)]).fit([["a", "b"]] * 40 + [["a", "bad"]], [[0, 1]] * 41)


def test_templates_pickle_whether_or_not_the_decorator_took_the_name():
    for template in (letters, input_template("length")(length)):
        assert list(pickle.loads(pickle.dumps(template))("ab")) == list(template("ab"))


class Rarity(FeatureTemplate, name="rarity"):
    def __init__(self, scale):
        self.scale = scale

    def extract(self, word):
        yield from word

    def reweigh(self, rows, counts, total):
        return self.scale * total / counts[rows.ids]


def test_corpus_statistics_and_parameters_are_saved_with_the_model(tmp_path):
    MaxEnt([Rarity(2)], bias=False).fit(["ab", "a", "a"], [0, 1, 1]).save(tmp_path / "m")
    assert load(tmp_path / "m").phi("ab", 0) == {("rarity:a", 0): 2, ("rarity:b", 0): 6}


def nested(step, times):
    template = Word()
    for _ in range(times):
        template = step(template)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Word().at(1001), "1,000 tokens away"),
        (lambda: nested(lambda t: t * Word(), 32), "32 factors"),
        (lambda: nested(lambda t: t.at(0, 1), 14), "10,000 conjunctions"),
        (lambda: nested(Transitions, 65), "64 deep"),
        (lambda: CRF([Word().at(*range(900))] * 12).fit([["a"]], [[0]]), "10,000 conjunctions"),
        (lambda: MaxEnt([Transitions(Word())]).fit(["a", "b"], [0, 1]), "need a CRF"),
        (lambda: CRF([Transitions(initial)]).fit([["a"]], [["A"]]), "joint template"),
    ],
)
def test_limits_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_conjunction_that_explodes_is_refused():
    many = Characters((1, 5))
    with pytest.raises(TemplateError, match=r"example 1: .*16,777,216 features"):
        MaxEnt([many * many * many]).fit(["a", "".join(map(chr, range(0x4E00, 0x4F00)))], [0, 1])


@pytest.mark.parametrize(("given", "hint"), [(Words, "call it"), (length, "decorate it")])
def test_what_is_not_a_template_gets_a_hint(given, hint):
    with pytest.raises(TypeError, match=hint):
        MaxEnt([given]).fit(["a", "b"], [0, 1])


def test_a_function_with_the_wrong_arguments_is_refused_where_it_is_defined():
    with pytest.raises(TypeError, match=r"function of \(x, y\), not lonely\(x\)"):

        @joint_template("lonely")
        def lonely(x):
            yield x


@pytest.mark.parametrize(
    ("features", "X", "remedy"),
    [
        ([[Lower()], Lower()], ["a", "b"], "unpack the inner list"),
        ([Lower], ["a", "b"], r"as in Lower\(\)"),
        ([Words()], [{"text": "a"}] * 2, "name it with field="),
        ([Words(field="text")], ["a", "b"], "no field 'text' in 'a'"),
    ],
)
def test_a_newcomers_mistake_names_its_remedy(features, X, remedy):
    with pytest.raises((TypeError, ValueError), match=remedy):
        MaxEnt(features).fit(X, [0, 1])
