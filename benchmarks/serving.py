"""Prediction as a server asks for it, against python-crfsuite with the same features."""

import tempfile
from pathlib import Path

from benchmarks import data, sequences
from benchmarks.harness import Run, timed

_STREETS = ("Main St.", "North Lake Shore Drive", "W 42nd Street Apt 7B", "Elm Ave, Suite 300")
_TOWNS = ("Chicago, IL 60611", "New York NY 10036", "Springfield, Oregon")


def _each(tag, X):
    """The time for one example."""
    return Run(timed(lambda: [tag(x) for x in X], 5, 2)[0] / len(X))


def _each_once(path, X):
    """The same, by a model that meets each sentence for the first time."""
    from loglinear import load

    def once():
        model = load(path)
        model.predict(X[:1])
        return timed(lambda: [model.predict([x]) for x in X], 1)[0] / len(X)

    return Run(min(once() for _ in range(3)))


def _sentences(name, folder):
    import pycrfsuite

    from loglinear import CRF, load

    X, y = data.sequences(name, "train")  # the weights' values change no time, so fits are short
    model = CRF(sequences.templates(name), bias=False, max_iter=1).fit(X, y)
    model.save(ours := Path(folder, "ours"))
    features = (sequences.strings(name, x) for x in X)
    trainer = sequences.peer_trainer(features, y, sequences.RIDGE, iterations=1)
    trainer.train(theirs := str(Path(folder, "theirs")))
    tagger, X = pycrfsuite.Tagger(), data.sequences(name, "test")[0]
    tagger.open(theirs)
    peer = _each(lambda x: tagger.tag(sequences.strings(name, x)), X)
    batch = Run(timed(lambda: model.predict(X), 30)[0]), Run(peer.seconds * len(X))
    yield f"{name}: raw tokens, in a batch", *batch
    yield f"{name}: raw tokens, one sentence", _each_once(ours, X), peer
    same, dicts = load(theirs), sequences.as_dicts(name, X)
    runs = _each(lambda x: same.predict([x]), dicts), _each(tagger.tag, dicts)
    yield f"{name}: flat dicts, one sentence", *runs


def _addresses():
    import usaddress

    from loglinear.compat.pycrfsuite import Tagger

    lines = (f"{n} {street} {town}" for n in range(1, 99) for street in _STREETS for town in _TOWNS)
    X = [usaddress.tokens2features(usaddress.tokenize(line)) for line in lines]
    taggers = Tagger(), usaddress.TAGGER
    taggers[0].open(usaddress.MODEL_PATH)
    assert list(map(taggers[0].tag, X)) == list(map(taggers[1].tag, X))

    def everything(tagger):
        def answer(x):
            tags = tagger.tag(x)
            return tagger.probability(tags), [tagger.marginal(y, t) for t, y in enumerate(tags)]

        return answer

    yield "one address, nested dicts", *(_each(tagger.tag, X) for tagger in taggers)
    yield "its tags, probability and marginals", *(_each(everything(one), X) for one in taggers)


def serving():
    """Prediction in a server against CRFsuite"""
    for name in sequences.NAMES:
        with tempfile.TemporaryDirectory() as folder:
            yield from _sentences(name, folder)
    yield from _addresses()
