"""Model files that python-crfsuite writes, whole and damaged."""

import random
import struct
import tracemalloc

import numpy as np
import pycrfsuite
import pytest

import loglinear
from loglinear.storage import crfsuite
from loglinear.storage.container import ModelFileError

LABELS = ["O", "I-x", "B-x", "名"]


def sequences(count, seed):
    rng = random.Random(seed)

    def token(k):
        # Names of every length up to three blocks of the hash, the empty one included.
        return {"w": f"é{k + rng.randrange(3)}", "x" * rng.randrange(38): 1, "v": rng.gauss(k, 1)}

    y = [rng.choices(range(4), k=rng.randint(1, 6)) for _ in range(count)]
    return [list(map(token, ks)) for ks in y], [[LABELS[k] for k in ks] for ks in y]


X, y = sequences(40, 0)
X_NEW = [*sequences(10, 1)[0], [{"unknown": 1}], [{}, {}, {}], []]


def train(path, algorithm="lbfgs", params=None, data=(X, y)):
    trainer = pycrfsuite.Trainer(algorithm, params, verbose=False)
    for pair in zip(*data, strict=True):
        trainer.append(*pair)
    trainer.train(str(path))
    return path


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return train(tmp_path_factory.mktemp("crfsuite") / "model.crfsuite")


def assert_answers_as_crfsuite(crf, path):
    with pycrfsuite.Tagger().open(str(path)) as tagger:
        assert list(crf.classes_) == tagger.labels()
        answers = zip(X_NEW, crf.predict(X_NEW), crf.predict_marginals(X_NEW), strict=True)
        for xseq, tags, marginals in answers:
            assert tags == tagger.tag(xseq)
            theirs = [tagger.marginal(k, t) for t in range(len(xseq)) for k in tagger.labels()]
            np.testing.assert_allclose(marginals.ravel(), theirs, atol=1e-12)


@pytest.mark.parametrize(
    ("algorithm", "params"),
    [
        ("lbfgs", {}),
        ("lbfgs", {"c1": 1.0}),
        ("lbfgs", {"feature.possible_states": True, "feature.possible_transitions": True}),
        ("lbfgs", {"feature.minfreq": 1e6}),
        ("l2sgd", {}),
        ("ap", {}),
        ("pa", {}),
        ("arow", {}),
    ],
    ids=str,
)
def test_a_file_gives_the_same_tags_and_marginals_and_is_written_back_the_same(
    tmp_path, algorithm, params
):
    path = train(tmp_path / "model", algorithm, params)
    crf = loglinear.load(path)
    assert type(crf) is loglinear.CRF
    assert_answers_as_crfsuite(crf, path)
    assert crfsuite.pack(crfsuite.contents_of(crf._model)) == path.read_bytes()


def test_it_can_be_saved_in_our_format(path, tmp_path):
    loglinear.load(path).save(tmp_path / "ours")
    assert_answers_as_crfsuite(loglinear.load(tmp_path / "ours"), path)


def test_training_continues_from_its_weights(tmp_path):
    path = train(tmp_path / "model", params={"feature.minfreq": -1e6})  # keeps every seen pair
    crf = loglinear.load(path).set_params(warm_start=True, l2=2.0)
    before = dict(crf.weights_)
    history = crf.fit(X, y).result_.history
    assert history[0] == pytest.approx(history[-1], rel=1e-3)
    assert dict(crf.weights_) == pytest.approx(before, abs=1e-3)
    crf.fit(X + [[{"w": "fresh"}]] * 9, y + [["NEW"]] * 9)
    assert crf.predict([[{"w": "fresh"}]]) == [["NEW"]]


def test_a_model_trained_on_nothing_is_refused(tmp_path):
    with pytest.raises(ModelFileError, match="0 labels"):
        loglinear.load(train(tmp_path / "empty", data=([], [])))


def test_names_in_another_encoding_are_refused(tmp_path):
    path = train(tmp_path / "latin", data=([[[b"caf\xe9"], [b"tea"]]], [["A", "B"]]))
    with pytest.raises(ModelFileError, match="not UTF-8"):
        loglinear.load(path)


def opened(data, folder):
    """The model in some bytes, or None if they are refused in one line."""
    (folder / "damaged").write_bytes(data)
    try:
        return loglinear.load(folder / "damaged")
    except ModelFileError as error:
        assert str(error).isprintable()
        assert str(folder / "damaged") in str(error)
        return None


def test_a_file_cut_short_is_refused(path, tmp_path):
    data = path.read_bytes()
    for size in [*range(60), *range(60, len(data), 97), len(data) - 1]:
        assert opened(data[:size], tmp_path) is None


@pytest.mark.parametrize("seed", range(4))
def test_damage_is_refused_or_harmless_unless_it_only_changes_a_weight(path, tmp_path, seed):
    data, rng, whole = path.read_bytes(), random.Random(seed), loglinear.load(path)
    starts, weights = struct.unpack_from("<5I", data, 28), dict(whole.weights_.items())
    heads = [*range(48), *(start + n for start in starts for n in range(24))]
    refused = 0
    for _ in range(500):
        at = rng.choice(heads) if rng.random() < 0.3 else rng.randrange(len(data) - 4)
        number = rng.choice([0, 1, len(data), 2**31, 2**32 - 1, rng.randrange(len(data))])
        patch = rng.choice([struct.pack("<I", number), bytes([data[at] ^ 1 << rng.randrange(8)])])
        crf = opened(data[:at] + patch + data[at + len(patch) :], tmp_path)
        if crf is None:
            refused += 1
        elif starts[0] + 12 <= at < starts[1]:  # only here does the file say a thing just once
            assert len(weights.items() - dict(crf.weights_.items()).items()) <= 1
            marginals = np.concatenate(crf.predict_marginals(X_NEW))
            assert np.isfinite(marginals).all()
        else:
            assert dict(crf.weights_.items()) == weights
    assert refused > 250


def test_no_count_makes_it_allocate_more_than_the_file_justifies(path, tmp_path):
    data = path.read_bytes()
    features, labels, attributes, *indexes = struct.unpack_from("<5I", data, 28)
    lists = [struct.unpack_from("<I", data, start + 12)[0] for start in indexes]
    loglinear.load(path)
    for places in [
        [features + 8],
        [20, labels + 16],
        [24, attributes + 16],
        [attributes + 28],
        [attributes + 2076],
        *([start] for start in lists),
    ]:
        damaged = bytearray(data)
        for at in places:
            struct.pack_into("<I", damaged, at, 50_000_000)
        tracemalloc.start()
        crf, peak = opened(damaged, tmp_path), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert crf is None
        assert peak < 50 * len(data)
