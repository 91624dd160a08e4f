"""CRF against python-crfsuite, with the same features and the same prior."""

import functools
import multiprocessing
import os
import tempfile
import time
import unicodedata
from pathlib import Path

import numpy as np

from benchmarks import data
from benchmarks.harness import CLOSE, Run, isolated, peak_megabytes, remembered, timed

NAMES = ("conll2000", "conll2002-es", "ud-english-ewt")
RIDGE, ELASTIC_NET = (2.0, 0.0), (0.2, 0.1)  # (l2, l1); CRFsuite's c2 is l2 / 2
_PATIENCE = 600  # iterations, after which CRFsuite is timed as it stands and marked as short
_CHUNKING = data.SHARED / "cases" / "chunking.template"


def templates(name):
    from loglinear.features import Lower, Patterns, Prefix, Shape, Suffix, Word

    if name == "conll2000":
        return [Patterns.from_file(_CHUNKING)]
    affixes = [kind(length) for kind in (Prefix, Suffix) for length in (1, 2, 3)]
    return [Word(), *affixes, Lower().at(-2, -1, 0, 1, 2), Shape().at(-2, -1, 0, 1, 2)]


def _around(values, offset):
    padded = ["_B-2", "_B-1", *values, "_B+1", "_B+2"]
    return padded[2 + offset : 2 + offset + len(values)]


@functools.cache
def _patterns():
    lines = [line.split(":") for line in _CHUNKING.read_text().split() if ":" in line]
    cells = lambda body: [tuple(map(int, cell[3:-1].split(","))) for cell in body.split("/")]  # noqa: E731
    return [(f"{name}:", cells(body)) for name, body in lines]


@functools.cache
def _shape(word):
    kinds = {"Lu": "X", "Ll": "x", "Nd": "d", "Lo": "C"}
    shape = [kinds.get(unicodedata.category(c), " " if c.isspace() else c) for c in word]
    return "".join(a for a, b in zip(shape, [*shape[1:], None], strict=True) if a != b)


def strings(name, sentence):
    """The same features as lists of names, built as quickly as plain Python can."""
    if name == "conll2000":
        cells = list(zip(*sentence, strict=True))
        shifted = {(row, c): _around(cells[c], row) for row in range(-2, 3) for c in (0, 1)}
        columns = [
            [head + "/".join(parts) for parts in zip(*map(shifted.get, wanted), strict=True)]
            for head, wanted in _patterns()
        ]
    else:
        words = [unicodedata.normalize("NFKC", word) for word in sentence]
        lower = [word.lower() for word in words]
        columns = [[f"word:{word}" for word in words]]
        for n in (1, 2, 3):
            columns += [
                [f"prefix{n}:{w[:n]}" for w in lower],
                [f"suffix{n}:{w[-n:]}" for w in lower],
            ]
        for stem, values in (("lower", lower), ("shape", [*map(_shape, words)])):
            for offset in range(-2, 3):
                head = f"{stem}[{offset}]:" if offset else f"{stem}:"
                columns.append([head + value for value in _around(values, offset)])
    return list(zip(*columns, strict=True))


def objective(name, weights, prior):
    """The penalised negative log-likelihood of {(name, *labels): weight}, by a forward pass."""
    X, y = data.sequences(name, "train")
    labels = {label: k for k, label in enumerate(sorted({tag for tags in y for tag in tags}))}
    rows = {key: n for n, key in enumerate({key[0] for key in weights}, 1)}
    table, steps = np.zeros((len(rows) + 1, len(labels))), np.zeros((len(labels), len(labels)))
    for key, weight in weights.items():
        if len(key) == 2:
            table[rows[key[0]], labels[key[1]]] = weight
        else:
            steps[labels[key[1]], labels[key[2]]] = weight
    total, factors = 0.0, np.exp(steps)
    for sentence, tags in zip(X, y, strict=True):
        scores = table[[[rows.get(f, 0) for f in token] for token in strings(name, sentence)]].sum(
            1
        )
        gold, alpha = [labels[tag] for tag in tags], None
        for emission in np.exp(scores):
            alpha = emission if alpha is None else alpha @ factors * emission
            total += np.log(mass := alpha.sum())
            alpha = alpha / mass
        total -= scores[range(len(gold)), gold].sum() + steps[gold[:-1], gold[1:]].sum()
    w = np.array(list(weights.values()))
    return float(total + prior[0] * w @ w / 2 + prior[1] * np.abs(w).sum())


def as_dicts(name, X):
    return [[dict(f.split(":", 1) for f in token) for token in strings(name, x)] for x in X]


def _tagging(name, tag_all, tag_one):
    X, y = data.sequences(name, "test")
    batch, tags = timed(lambda: tag_all(X))
    single = timed(lambda: [tag_one(x) for x in X])[0] / len(X)
    accuracy = np.mean(np.concatenate(tags) == np.concatenate(y))
    return Run(batch, None, accuracy), Run(single, None, accuracy)


def _ours(name, prior, tol=1e-4):
    from loglinear import CRF

    X, y = data.sequences(name, "train")
    options = {"l2": prior[0], "l1": prior[1], "bias": False, "constraints": None, "tol": tol}
    model = CRF(templates(name), **options).fit(X, y)  # also loads the compiled kernels
    peak, value = peak_megabytes(), objective(name, dict(model.weights_.items()), prior)
    if tol < 1e-4:
        return value
    tagging = _tagging(name, model.predict, lambda x: model.predict([x]))
    raw = timed(lambda: model.fit(X, y), 3, 8)[0]
    dicts = as_dicts(name, X)
    given = timed(lambda: CRF(**options).fit(dicts, y), 3, 8)[0]
    return Run(raw, value, tagging[0].accuracy, peak), Run(given, value), *tagging


def _trainer(features, y, prior, memory, iterations, report=None):
    import pycrfsuite

    class Trainer(pycrfsuite.Trainer):
        def message(self, text):
            if report and self.logparser.feed(text) == "iteration":
                report(self.logparser.last_iteration)

    trainer = Trainer("lbfgs")
    trainer.set_params({"c2": prior[0] / 2, "c1": prior[1], "feature.possible_transitions": True})
    trainer.set_params(
        {"num_memories": memory, "max_iterations": iterations, "delta": 0, "epsilon": 0}
    )
    for x, tags in zip(features, y, strict=True):
        trainer.append(x, tags)
    return trainer


def _iterations(name, prior, memory, goal, results):
    """Send the time and the iterations that CRFsuite takes to reach the goal, and exit there."""

    def report(step):
        if step["loss"] <= goal or (step["num"], memory) == (_PATIENCE, 20):
            results.send((time.perf_counter() - start, memory, step["num"]))
            os._exit(0)

    X, y = data.sequences(name, "train")
    trainer = _trainer((strings(name, x) for x in X), y, prior, memory, 5000, report)
    start = time.perf_counter()
    trainer.train("")


def _search(name, prior, goal):
    context, (receive, send) = multiprocessing.get_context("spawn"), multiprocessing.Pipe()
    # CRFsuite has one thread, so both sizes of its L-BFGS memory run at once: the first home wins.
    racers = [
        context.Process(target=_iterations, args=(name, prior, m, goal, send)) for m in (6, 20)
    ]
    for racer in racers:
        racer.start()
    found = receive.recv()[1:]
    for racer in racers:
        racer.kill()
    return found


def _peer(name, prior, memory, iterations):
    import pycrfsuite

    X, y = data.sequences(name, "train")
    make = functools.partial(_trainer, y=y, prior=prior, memory=memory, iterations=iterations)
    raw, trainer = timed(lambda: make(strings(name, x) for x in X), 1)
    tagger = pycrfsuite.Tagger()
    with tempfile.TemporaryDirectory() as folder:
        training = timed(lambda: trainer.train(str(Path(folder, "model"))), 1)[0]
        peak = peak_megabytes()
        tagger.open(str(Path(folder, "model")))
    dicts, info = as_dicts(name, X), tagger.info()
    given = timed(lambda: make(dicts), 1)[0]
    weights = info.state_features | {
        ("transition", *pair): w for pair, w in info.transitions.items()
    }
    value, setting = objective(name, weights, prior), f"memory {memory}, {iterations} iterations"
    tag = lambda x: tagger.tag(strings(name, x))  # noqa: E731
    tagging = _tagging(name, lambda X: [*map(tag, X)], tag)
    fits = (
        Run(raw + training, value, tagging[0].accuracy, peak, setting),
        Run(given + training, value),
    )
    return *fits, *tagging


@functools.cache
def _compare(name, prior):
    key = f"{name}, {prior}"
    goal = remembered(f"{key}: optimum", lambda: isolated(_ours, name, prior, 3e-6)) * (1 + CLOSE)
    setting = remembered(key, lambda: _search(name, prior, goal))
    ours, peer = isolated(_ours, name, prior), isolated(_peer, name, prior, *setting)
    assert ours[0].objective <= goal, f"{name}: we stopped at {ours[0].objective}, short of {goal}"
    peer[0].short = peer[0].objective > goal * (1 + 1e-6)  # its weights are printed to 6 decimals
    return list(zip(ours, peer, strict=True))


def _rows(column):
    return ((name, *_compare(name, RIDGE)[column]) for name in NAMES)


def crf():
    """Raw tokens to a model against CRFsuite"""
    return _rows(0)


def crf_dicts():
    """Ready-made dicts to a model against CRFsuite"""
    return _rows(1)


def tagging():
    """Raw tokens to tags for the whole test set against CRFsuite"""
    return _rows(2)


def one_sentence():
    """Raw tokens to tags, one sentence at a time, against CRFsuite"""
    return _rows(3)


def crf_lasso():
    """CRF elastic net against CRFsuite with c1 = c2 = 0.1"""
    yield "conll2002-es", *_compare("conll2002-es", ELASTIC_NET)[0]
