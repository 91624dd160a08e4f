"""scikit-learn's contract, beyond its own estimator checks."""

import io
import pickle

import numpy as np
import pytest
import sklearn
from scipy.special import softmax
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from loglinear import CRF, LogLinear, MaxEnt, compat, load, metrics
from loglinear.compat.utils import flatten
from loglinear.features import Lower, Prefix, Suffix, Words
from loglinear.structures import Chain

FLOWERS, SPECIES = load_iris(return_X_y=True)
X = [["Mira", "left", "Oslo"], ["rain", "fell"]] * 4
Y = [["B-PER", "O", "B-LOC"], ["O", "O"]] * 4
DICTS = [[{"w": word} for word in words] for words in X]


def reloaded(model):
    model.save(file := io.BytesIO())
    return load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("gone", [0, 1, 2])
@pytest.mark.parametrize(
    "passage", [lambda m: m, reloaded, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_a_class_of_weight_0_stays_with_probability_0(gone, passage):
    kept = gone != SPECIES
    model = passage(MaxEnt(class_weight={gone: 2}).fit(FLOWERS, SPECIES, kept))
    without = MaxEnt().fit(FLOWERS[kept], SPECIES[kept])
    chances, scores = model.predict_proba(FLOWERS), model.decision_function(FLOWERS)
    assert model.classes_.tolist() == [0, 1, 2] and not chances[:, gone].any()
    np.testing.assert_allclose(np.delete(chances, gone, 1), without.predict_proba(FLOWERS))
    np.testing.assert_allclose(softmax(scores, axis=1), chances)
    np.testing.assert_allclose(np.exp(model.predict_log_proba(FLOWERS)), chances)
    np.testing.assert_allclose(FLOWERS @ model.coef_.T + model.intercept_, scores)
    assert model.predict(FLOWERS).tolist() == without.predict(FLOWERS).tolist()
    assert model.log_probability(FLOWERS[:1], [gone]) == -np.inf
    among = model.predict_proba(FLOWERS[:1], candidates=[[gone, (gone + 1) % 3]])
    assert among[0].tolist() == [0, 1]


@pytest.mark.parametrize("gone", ["a", "b"])
def test_one_of_two_classes_may_have_no_weight(gone):
    texts, labels = ["x y", "y z"], ["a", "b"]
    model = MaxEnt().fit(iter(texts), iter(labels), (label != gone for label in labels))
    assert model.predict_proba(texts).tolist() == [[gone != "a", gone != "b"]] * 2
    assert gone not in reloaded(model).predict(texts)
    assert (model.decision_function(texts) > 0).tolist() == [gone == "a"] * 2


def test_a_weight_of_0_may_mask_a_missing_label():
    model = MaxEnt().fit(list("abcde"), [0, 1, None, np.nan, ""], [1, 1, 0, 0, 0])
    assert model.classes_.tolist() == [0, 1]


def test_a_warm_start_keeps_a_weightless_class_and_can_learn_it():
    model = MaxEnt(warm_start=True).fit(list("abc"), list("ABC"), [1, 0, 1])
    assert model.fit(list("ac"), list("AC")).classes_.tolist() == list("ABC")
    assert model.fit(list("abc"), list("ABC")).predict(list("abc")).tolist() == list("ABC")


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
def test_calibration_with_a_weightless_class(method):
    kept = SPECIES != 1
    model = CalibratedClassifierCV(MaxEnt(), method=method).fit(FLOWERS, SPECIES, kept * 1.0)
    assert model.score(FLOWERS[kept], SPECIES[kept]) == 1


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


@pytest.mark.parametrize(
    ("model", "data"),
    [(MaxEnt(l2=9), (FLOWERS, SPECIES)), (CRF(l2=9), (X, Y)), (compat.CRF(), (DICTS, Y))],
)
def test_weights_are_routed_through_pipelines_and_searches(routing, model, data):
    weights = np.random.default_rng(0).exponential(size=len(data[1])) ** 3
    pipeline = make_pipeline(FunctionTransformer(), model := clone(model))
    assert pipeline.fit(*data).score(*data) == clone(model).fit(*data).score(*data)
    with pytest.raises(UnsetMetadataPassedError):
        pipeline.fit(*data, sample_weight=weights)
    model.set_fit_request(sample_weight="w").set_score_request(sample_weight=True)
    search = GridSearchCV(
        pickle.loads(pickle.dumps(pipeline)), {}, cv=KFold(2, shuffle=True, random_state=0)
    )
    found = search.fit(*data, w=weights, sample_weight=weights).best_estimator_[-1]
    weighted, plain = clone(model).fit(*data, sample_weight=weights), clone(model).fit(*data)
    ours, same, other = (getattr(m, "crf_", m).weights_ for m in (found, weighted, plain))
    assert ours == same != other
    assert search.score(*data, sample_weight=weights) == weighted.score(*data, weights)


def test_candidates_are_routed(routing):
    offers = np.random.default_rng(0).normal(size=(60, 3, 2))
    options = [[{"a": a, "b": b} for a, b in some] for some in offers.tolist()]
    picks, nothing = [max(some, key=lambda c: c["a"]) for some in options], [None] * 60
    model = MaxEnt().set_fit_request(candidates=True).set_score_request(candidates=True)
    scores = cross_validate(model, nothing, picks, params={"candidates": options}, cv=2)
    assert scores["test_score"].min() > 0.8
    pipeline = make_pipeline(
        FunctionTransformer(), model.set_predict_proba_request(candidates=True)
    )
    pipeline.fit(nothing, picks, candidates=options)
    assert len(pipeline.predict_proba(nothing, candidates=options)[0]) == 3


def test_bad_requests_are_refused():
    with pytest.raises(RuntimeError, match="enable_metadata_routing"):
        MaxEnt().set_fit_request(sample_weight=True)
    with sklearn.config_context(enable_metadata_routing=True):
        with pytest.raises(TypeError, match="no argument 'weights'"):
            MaxEnt().set_fit_request(weights=True)
        with pytest.raises(ValueError, match="alias"):
            MaxEnt().set_fit_request(sample_weight="not a name")


@pytest.mark.parametrize("model", [CRF(), LogLinear([Lower()], structure=Chain())])
@pytest.mark.parametrize("order", [range(8), [0, 2, 4, 6], [0, 2, 0, 1]])
def test_cross_val_predict_gives_a_list_for_each_sequence(model, order):
    inputs, outputs = [X[n] for n in order], [Y[n] for n in order]
    found = cross_val_predict(model, inputs, outputs, cv=2).tolist()
    assert found[0] == outputs[0] and list(map(len, found)) == list(map(len, outputs))


def test_predictions_are_still_lists_and_survive_a_worker_process():
    predicted = pickle.loads(pickle.dumps(CRF().fit(X, Y).predict(X[:1])))
    assert predicted == Y[:1] and np.shape(predicted) == np.array(predicted).shape == (1, 3)
    assert np.concatenate([predicted, Y]).tolist() == Y[:1] + Y
    assert flatten(predicted) == np.concatenate(predicted).tolist() == Y[0]


@pytest.mark.parametrize("weight", [3, np.float32(3), np.array(3.0)])
def test_one_sample_weight_is_every_examples(weight):
    for model, data in ((MaxEnt(l2=1), (FLOWERS, SPECIES)), (CRF(l2=1), (X, Y))):
        each = clone(model).fit(*data, [3] * len(data[1]))
        assert model.fit(*data, weight).weights_ == each.weights_
        assert model.score(*data, weight) == each.score(*data)
    with pytest.raises(ValueError, match="not negative"):
        MaxEnt().fit(FLOWERS, SPECIES, -weight)


@pytest.mark.parametrize(
    "key", ["features__0__ngrams", "features__words__ngrams", "features__ngrams"]
)
def test_a_grid_over_a_templates_parameters(key):
    texts, labels, words = ["a b", "b a"] * 4, [0, 1] * 4, Words()
    search = GridSearchCV(MaxEnt([words]), {key: [(1, 1), (1, 2)]}, cv=2).fit(texts, labels)
    assert (search.best_params_, search.best_score_) == ({key: (1, 2)}, 1)
    assert words.ngrams == (1, 1)


def test_nested_parameters_are_set_and_checked():
    model = CRF([Lower(), Suffix(3).at(-1), Prefix(2)])
    model.set_params(features__suffix__length=1, features__0=Suffix(4), features__1__offsets=(2,))
    assert repr(model.features) == repr([Suffix(4), Suffix(1).at(2), Prefix(2)])
    assert MaxEnt(Words()).set_params(features__lowercase=False).features.lowercase is False
    for changes, message in [
        ({"features__length": 2}, "ambiguous"),
        ({"features__0__size": 2}, "not a parameter.*features__0__length"),
        ({"features__0__length": 0, "l1": 5}, "length must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.set_params(**changes)
    assert model.l1 == 0


def test_select_from_model_keeps_every_weight_that_l1_left():
    selector = SelectFromModel(MaxEnt(l1=0.5, l2=0)).fit(FLOWERS, SPECIES)
    sizes = np.abs(selector.estimator_.coef_).sum(axis=0)
    assert (
        selector.get_support().tolist() == (sizes > 0).tolist() != (sizes > sizes.mean()).tolist()
    )


@pytest.mark.parametrize(("ours", "theirs"), [(int, str), (str, int), (str, lambda n: b"%d" % n)])
def test_labels_of_another_type_are_refused_not_scored(ours, theirs):
    good, bad = [ours(0), ours(1)], [theirs(0), theirs(1)]
    for model, inputs, wrap in (
        (MaxEnt(), ["a", "b"], np.array),
        (CRF(), [["a", "b"]], lambda y: [y]),
    ):
        model.fit(inputs, wrap(good))
        for method in (model.score, model.log_probability, model.observed_counts):
            with pytest.raises(ValueError, match=r"y holds .* but the model's labels are"):
                method(inputs, wrap(bad))
    with pytest.raises(ValueError, match="y holds"):
        compat.metrics.flat_accuracy_score([bad], [good])
    with pytest.raises(ValueError, match="y holds"):
        metrics.accuracy(bad, good)
    with pytest.raises(ValueError, match="y holds"):
        model.score(inputs, [[None, set(bad)]])


def test_equal_numbers_and_unknown_labels_are_scored():
    model = MaxEnt().fit(["a", "b"], [0, 1])
    assert model.score(["a", "b"], [0.0, True]) == 1 and model.score(["a", "b"], [7, 8]) == 0


@pytest.mark.parametrize(
    ("model", "inputs", "outputs", "named"),
    [
        (MaxEnt(), X, Y, "CRF"),
        (MaxEnt(), DICTS, Y, "CRF"),
        (MaxEnt(), X[::2], np.array(Y[::2]), "CRF"),
        (MaxEnt(), DICTS, [0, 1] * 4, "CRF"),
        (MaxEnt(), np.zeros((2, 3, 4)), [0, 1], "CRF"),
        (compat.CRF(), DICTS[0], Y[0], "MaxEnt"),
        (CRF(), ["a text", "another"], ["up", "down"], "MaxEnt"),
        (CRF(), X, ["up", "down"] * 4, "MaxEnt"),
        (CRF(), X, [0, 1] * 4, "MaxEnt"),
        (CRF(), FLOWERS, SPECIES, "MaxEnt"),
        (CRF(), DICTS[0], Y[0], "MaxEnt"),
        (CRF(), [1.5, 2.5], [0, 1], "MaxEnt"),
        (compat.CRF(), DICTS[0], [0, 1, 0], "MaxEnt"),
    ],
)
def test_data_of_the_wrong_shape_names_the_estimator_that_fits_it(model, inputs, outputs, named):
    with pytest.raises((TypeError, ValueError), match=f"use (loglinear.)?{named}"):
        model.fit(inputs, outputs)


def test_scoring_a_classifier_against_sequences_names_the_tagger():
    with pytest.raises((TypeError, ValueError), match="use CRF"):
        MaxEnt().fit(X, [0, 1] * 4).score(X, Y)
