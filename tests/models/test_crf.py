import itertools
import random
import re
from pathlib import Path

import numpy as np
import pycrfsuite
import pytest
from scipy.special import logsumexp

from loglinear import CRF, MaxEnt, load
from loglinear.features import Transitions, Word, joint_template

LABELS = "CAB"


@joint_template("echo")
def echo(word, label):
    if word == label.lower():
        yield "same", 1.5


def corpus(count=30, longest=5, seed=0):
    rng = random.Random(seed)
    X = [rng.choices("abcd", k=rng.randint(1, longest)) for _ in range(count)]
    return X, [
        [w.upper() if w != "d" and rng.random() < 0.6 else rng.choice(LABELS) for w in x] for x in X
    ]


def parts(x, y):
    """φ(x, y) of `rich`, written out by hand."""
    for t, (word, label) in enumerate(zip(x, y, strict=True)):
        yield from [(("bias", label), 1), ((f"word:{word}", label), 1)]
        yield (f"word[1]:{x[t + 1] if t + 1 < len(x) else '_B+1'}", label), 1
        yield ("echo:same",), 1.5 * (word == label.lower())
        yield ("start", label), t == 0
        yield ("end", label), t == len(x) - 1
        if t:
            yield ("transition", y[t - 1], label), 1
            yield (f"transition*word:{word}", y[t - 1], label), 1


def rich(**options):
    return CRF([Word().at(0, 1), echo, Transitions(Word())], l2=0.5, **options)


def permits(allowed, y):
    return all(some is None or label in some for some, label in zip(allowed, y, strict=True))


def enumerated(model, x, allowed=None):
    """p(y | x, allowed) for every y."""
    weights = dict(model.weights_.items())
    outputs = [
        y for y in itertools.product("ABC", repeat=len(x)) if not allowed or permits(allowed, y)
    ]
    scores = np.array([sum(weights.get(key, 0) * v for key, v in parts(x, y)) for y in outputs])
    return dict(zip(outputs, np.exp(scores - logsumexp(scores)), strict=True))


@pytest.fixture(
    scope="module", params=[{}, {"pairs": "all"}, {"transitions": "seen", "l1": 0.3}], ids=str
)
def model(request):
    return rich(**request.param).fit(*corpus())


@pytest.mark.parametrize("allowed", [None, [None, "B", {"A", "C"}, None]])
def test_inference_matches_enumeration(model, allowed):
    X, limits = [list("ab"), list("adzb")], allowed and [None, allowed]
    chances = enumerated(model, X[1], allowed)
    ranked = sorted(chances, key=chances.get, reverse=True)
    assert model.predict(X, allowed=limits)[1] == list(ranked[0])
    marginals = [[sum(p for y, p in chances.items() if y[t] == k) for k in "ABC"] for t in range(4)]
    np.testing.assert_allclose(model.predict_marginals(X, allowed=limits)[1], marginals, atol=1e-12)
    for n in (1, 5, 1000):
        found = model.predict_nbest(X, n, allowed=limits)[1]
        assert [p for _, p in found] == pytest.approx([chances[y] for y in ranked[:n]])
        assert {tuple(y): p for y, p in found} == pytest.approx(
            {tuple(y): chances[tuple(y)] for y, _ in found}
        )
        assert len({tuple(y) for y, _ in found}) == len(found)


def test_log_probability_and_entropy_match_enumeration(model):
    chances = enumerated(model, "dab")
    found = model.log_probability([list("dab")] * 27, list(chances))
    np.testing.assert_allclose(np.exp(found), list(chances.values()))
    assert model.entropy([list("dab")]) == pytest.approx(-np.exp(found) @ found)


@pytest.mark.parametrize("partial", [False, True])
def test_the_fit_is_stationary_by_enumeration(partial):
    X, Y = corpus(12, 3)
    if partial:
        Y[:6] = [[None, *y[1:]] for y in Y[:3]] + [[*y[:-1], {"A", "B"}] for y in Y[3:6]]
    model = rich().fit(X, Y)
    gradient = {key: 0.5 * w for key, w in model.weights_.items()}
    objective = sum(w * w for w in model.weights_.values()) / 4
    for x, gold in zip(X, Y, strict=True):
        free, held = enumerated(model, x), enumerated(model, x, gold)
        objective -= np.log(sum(free[y] for y in held))
        for y, p in free.items():
            for key, value in parts(x, y):
                if key in gradient:
                    gradient[key] += value * (p - held.get(y, 0))
    assert max(map(abs, gradient.values())) < 1e-6
    assert model.result_.objective == pytest.approx(objective)
    assert ("not convex" in model.result_.stop) == partial


def test_conditioned_transitions_have_only_the_pairs_seen():
    model = CRF([Transitions(Word())]).fit([list("abb")], [list("XYZ")])
    conditioned = {key for key in model.weights_ if "*" in key[0]}
    assert conditioned == {("transition*word:b", "X", "Y"), ("transition*word:b", "Y", "Z")}


@pytest.mark.parametrize("pairs", ["all", "seen"])
def test_one_token_sequences_equal_the_classifier(pairs):
    X, Y = corpus(40, 1)
    options = {"features": [Word(), echo], "l2": 0.7, "bias": False, "pairs": pairs}
    chain, flat = CRF(**options).fit(X, Y), MaxEnt(**options).fit(np.ravel(X), np.ravel(Y))
    assert chain.result_.objective == pytest.approx(flat.result_.objective)
    np.testing.assert_allclose(
        np.vstack(chain.predict_marginals(X)), flat.predict_proba(np.ravel(X))
    )


@pytest.mark.parametrize("everything", [False, True])
def test_objective_and_marginals_match_crfsuite(everything, tmp_path):
    words, Y = corpus(8, 4)
    X = [
        [{"w": w, "place": t / 2 + 0.1, "last": {"w": x[-1]}} for t, w in enumerate(x)]
        for x in words
    ]
    options = {"feature.possible_states": everything, "feature.possible_transitions": everything}
    trainer = pycrfsuite.Trainer(
        params={"c2": 0.25, "epsilon": 1e-9, "delta": 0, **options}, verbose=False
    )
    for x, y in zip(X, Y, strict=True):
        trainer.append(x, y)
    trainer.train(str(tmp_path / "m"))
    choice = "all" if everything else "seen"
    model = CRF(l2=0.5, bias=False, pairs=choice, transitions=choice).fit(X, Y)
    assert model.result_.objective == pytest.approx(
        trainer.logparser.last_iteration["loss"], abs=1e-5
    )
    tagger = pycrfsuite.Tagger()
    tagger.open(str(tmp_path / "m"))
    for x, tags, marginals in zip(X, model.predict(X), model.predict_marginals(X), strict=True):
        assert tagger.tag(x) == tags
        theirs = [[tagger.marginal(k, t) for k in "ABC"] for t in range(len(x))]
        np.testing.assert_allclose(marginals, theirs, atol=1e-5)


def tagger(sentences, strays=(), **options):
    """A model in which each word asks for the tag that it spells."""
    tags = [sentence.split() for sentence in [*sentences * 20, *strays]]
    return CRF([Word()], bias=False, transitions="none", **options).fit(tags, tags)


BIO = ["B-X I-X O B-Y I-Y", "O B-X B-Y"]


@pytest.mark.parametrize(
    ("sentences", "pattern"),
    [
        (BIO, r"(O |B-(.) (I-\2 )*)*"),
        (["I-X I-X B-X O I-Y B-Y I-X"], r"(O |I-(.) ([IB]-\2 )*)*"),
        (["I-X E-X E-X O E-Y I-Y E-Y"], r"(O |E-. |I-(.) (I-\2 )*E-\2 )*"),
        (["I-X E-X E-X I-X O I-Y E-Y I-Y"], r"(O |(E-(.) (?=[IE]-\3))|I-. )*"),
        (["B M E S B E"], r"(S |B (M )*E )*"),
        (["B-X I-X E-X O S-X", "S-Y B-Y E-Y"], r"(O |S-. |B-(.) (I-\2 )*E-\2 )*"),
        (["B I L O U"], r"(O |U |B (I )*L )*"),
    ],
)
def test_the_n_best_are_exactly_the_well_formed_sequences(sentences, pattern):
    model = tagger(sentences)
    outputs = list(map(list, itertools.product(model.classes_.tolist(), repeat=3)))
    good = [y for y in outputs if re.fullmatch(pattern, " ".join(y) + " ")]
    assert all(y in good for y in model.predict(outputs))
    assert sorted(y for y, _ in model.predict_nbest(outputs[-1:], 1000)[0]) == good
    marginals = model.predict_marginals(outputs[:5])
    assert model.set_params(constraints=None).predict(outputs) == outputs
    np.testing.assert_array_equal(model.predict_marginals(outputs[:5]), marginals)


def test_a_stray_tag_does_not_lift_the_constraints():
    model = tagger(BIO, strays=["O I-X B-X B-X B-Y"])
    assert model.predict([["O", "I-X"]]) != [["O", "I-X"]]


@pytest.mark.parametrize(
    ("sentences", "strays"),
    [
        (["O B-P E-P O"], ["O B-P O"] * 10),
        (BIO, ["O I-X B-X B-X B-Y"] * 20),
        (BIO * 5, ["O I-X"] * 4),
        (BIO * 5, ["O I-Z O"] * 2),
        (["B-X I-X E-X O S-X"], ["B-Y I-Y O B-Y"] * 3),
        (["B I E"], ["B"]),
    ],
)
def test_a_common_pair_is_never_forbidden(sentences, strays, tmp_path):
    tagger(sentences, strays, l2=0.01).save(tmp_path / "model")
    tags = [sentence.split() for sentence in sentences + strays]
    assert load(tmp_path / "model").predict(tags) == tags


def test_iob1_is_not_taken_for_bio():
    model = tagger(["I-X I-X O I-Y", "O I-X B-X"])
    assert model.predict([["I-X", "O", "I-Y"]]) == [["I-X", "O", "I-Y"]]


def test_listed_transitions_are_forbidden():
    model = tagger(["a b"], constraints=[("a", "a"), (None, "b"), ("a", None)])
    assert [y for y, _ in model.predict_nbest([list("aaa")], 9)[0]] == [list("abb")]


@pytest.mark.parametrize(
    ("allowed", "message"),
    [(["O", "I-X"], "no labelling meets"), (["O", "Q"], "no known label"), (["O"], "lengths")],
)
def test_impossible_limits_are_refused(allowed, message):
    model, X = tagger(BIO), [["O"], ["O", "O"]]
    with pytest.raises(ValueError, match=f"example 1.*{message}"):
        model.predict(X, allowed=[None, allowed])
    with pytest.raises(ValueError, match=f"example 1.*{message}"):
        model.predict_nbest(X, 2, allowed=[None, allowed])


def test_empty_sequences_change_nothing(model):
    X, Y = corpus()
    padded = CRF(**model.get_params()).fit([[], *X, []], [[], *Y, []])
    assert padded.result_.objective == pytest.approx(model.result_.objective)
    assert model.predict([[], ["a"], []]) == [[], ["A"], []]
    assert model.predict_marginals([[]])[0].shape == (0, 3)
    assert model.predict_nbest([[]], 3) == [[([], 1)]]
    assert model.log_probability([[]], [[]]) == [0]


def forward(nodes, edges):
    alphas = [nodes[0]]
    for row in nodes[1:]:
        alphas.append(np.logaddexp.reduce(alphas[-1][:, None] + edges) + row)
    return np.array(alphas)


@pytest.mark.parametrize(
    ("tokens", "labels", "scale"), [(100_000, 3, 1), (4, 1000, 1), (50, 3, 10_000)]
)
def test_extremes_match_a_recursion_in_log_space(tokens, labels, scale):
    rng = np.random.default_rng(0)
    gold = [rng.integers(labels, size=30), *([label] for label in range(labels))]
    model = CRF(bias=False, transitions="seen", callback=lambda step: step.iteration == 2)
    model.fit([rng.normal(size=(len(y), 2)) for y in gold], gold)
    x, edges = scale * rng.normal(size=(tokens, 2)), np.zeros((labels, labels))
    for (name, *pair), weight in model.weights_.items():
        if name == "transition":
            edges[tuple(pair)] = weight
    nodes = x @ model.coef_.T.astype(float)
    alphas, betas = forward(nodes, edges), forward(nodes[::-1], edges.T)[::-1] - nodes
    log_z = logsumexp(alphas[-1])
    np.testing.assert_allclose(
        model.predict_marginals([x])[0], np.exp(alphas + betas - log_z), atol=1e-6
    )
    (y,) = model.predict([x])
    score = nodes[range(tokens), y].sum() + edges[y[:-1], y[1:]].sum()
    assert model.log_probability([x], [y])[0] == pytest.approx(score - log_z, abs=1e-6)
    assert model.predict_nbest([x], 2)[0][0][0] == y


def test_training_on_values_of_ten_thousand_reaches_the_optimum():
    words, Y = corpus()
    X = [[{w: 1.0} for w in x] for x in words]
    large = [[{w: 1e4} for w in x] for x in words]
    plain = CRF(l2=1).fit(X, Y)
    model = CRF(l2=lambda name, _: 1e8 if name in "abcd" else 1).fit(large, Y)
    assert model.result_.objective == pytest.approx(plain.result_.objective, rel=1e-4)


def test_score_is_over_the_tokens_that_have_a_label():
    model = tagger(["a b"])
    assert model.score([list("abab"), ["a"]], [["a", "unseen", None, {"a", "b"}], ["b"]]) == 0.5


def test_each_sequence_may_be_an_iterator():
    X, y = [["a", "b"], ["b"]], [[0, 1], [1]]
    model = CRF().fit(map(iter, X), map(iter, y))
    assert dict(model.weights_) == dict(CRF().fit(X, y).weights_)
    assert model.score(map(iter, X), map(iter, y)) == 1


def test_a_warm_start_can_drop_the_transitions():
    X, y = [["a", "b"], ["b"]], [[0, 1], [1]]
    model = CRF(warm_start=True).fit(X, y).set_params(transitions="none").fit(X, y)
    cold = CRF(transitions="none").fit(X, y)
    assert dict(model.weights_) == pytest.approx(dict(cold.weights_), abs=1e-6)


def test_a_format_1_model_keeps_all_the_rules_that_it_decoded_by():
    """It was fitted on 20 of the first sentence and 10 of the second."""
    model = load(Path(__file__).with_name("format1") / "bioes.tagger")
    sentences = [["O", "B-P", "E-P", "O"], ["O", "B-P", "O"], ["E-P", "O"]]
    assert model.predict(sentences) == [["O", "B-P", "E-P", "O"], ["O", "B-P", "E-P"], ["O", "O"]]
