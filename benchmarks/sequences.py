"""CRF against python-crfsuite, with the same features and the same prior."""

import functools
import math
import multiprocessing
import os
import time
import unicodedata
from dataclasses import replace

import numpy as np

from benchmarks import data
from benchmarks.harness import CLOSE, PATIENCE, Run, isolated, peak_megabytes, remembered, timed

NAMES = ("conll2000", "conll2002-es", "ud-english-ewt")
RIDGE, WEAK, ELASTIC_NET = (2.0, 0.0), (0.2, 0.0), (0.2, 0.1)  # (l2, l1); CRFsuite's c2 is l2 / 2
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


def _ours(name, prior, **options):
    from loglinear import CRF

    X, y = data.sequences(name, "train")
    options |= {"l2": prior[0], "l1": prior[1], "bias": False, "constraints": None}
    model = CRF(templates(name), **options).fit(X, y)  # also loads the compiled kernels
    peak, value = peak_megabytes(), objective(name, dict(model.weights_.items()), prior)
    if "tol" in options:
        return value
    runs = [Run(timed(lambda: model.fit(X, y), 3, 3)[0], value, None, peak)]
    runs.append(Run(timed(lambda: CRF(templates(name), n_jobs=1, **options).fit(X, y), 3, 3)[0]))
    if prior == RIDGE:
        dicts = as_dicts(name, X)
        runs.append(Run(timed(lambda: CRF(**options).fit(dicts, y), 3, 3)[0]))
    return runs


def peer_trainer(features, y, prior, memory=6, iterations=100_000, report=None):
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


def _train(name, prior, goal, patience, memory, results):
    """Send CRFsuite's run as soon as its loss reaches the goal. It writes no model."""

    def report(step):
        seconds, short = time.perf_counter() - start, step["loss"] > goal
        if not short or seconds > patience:
            setting = f"memory {memory}, {step['num']} iterations"
            run = Run(seconds, step["loss"], None, peak_megabytes(), setting, short)
            results.send((run, memory, reading))
            os._exit(0)  # a callback has no other way to stop it

    X, y = data.sequences(name, "train")
    start = time.perf_counter()
    trainer = peer_trainer((strings(name, x) for x in X), y, prior, memory, report=report)
    reading = time.perf_counter() - start
    trainer.train("")


def _first_home(memories, *problem):
    """The result of the quickest of some runs, each in its own process."""
    context, (receive, send) = multiprocessing.get_context("spawn"), multiprocessing.Pipe()
    racers = [context.Process(target=_train, args=(*problem, m, send)) for m in memories]
    for racer in racers:
        racer.start()
    found = receive.recv()
    for racer in racers:
        racer.kill()
    return found


@functools.cache
def _goal(name, prior):
    tight = functools.partial(_ours, tol=1e-5)
    return remembered(f"{name}, {prior}: optimum", lambda: isolated(tight, name, prior)) * (
        1 + CLOSE
    )


@functools.cache
def _fits(name, prior):
    """Our runs, CRFsuite's, and how much of that went on reading."""
    ours, goal = isolated(_ours, name, prior), _goal(name, prior)
    assert ours[0].objective <= goal, f"{name}: we stopped at {ours[0].objective}, short of {goal}"
    race = functools.partial(_first_home, (6, 20), name, RIDGE, _goal(name, RIDGE), math.inf)
    memory = remembered(f"{name}: memory", lambda: race()[1])
    patience = PATIENCE * max(run.seconds for run in ours[: None if prior == RIDGE else 1])
    peer, _, reading = _first_home([memory], name, prior, goal, patience)
    return ours, peer, reading


def _rows(prior, names=NAMES):
    for name in names:
        ours, peer, _ = _fits(name, prior)
        yield name, replace(ours[0], serial=ours[1].seconds), peer


def crf():
    """Raw tokens to a model against CRFsuite, at its default prior"""
    return _rows(RIDGE)


def crf_weak():
    """The same with a prior ten times weaker"""
    return _rows(WEAK)


def crf_lasso():
    """The same with c1 = c2 = 0.1"""
    return _rows(ELASTIC_NET, ["conll2002-es"])


def crf_dicts():
    """Ready-made dicts to a model against CRFsuite"""
    for name in NAMES:
        (ours, peer, reading), (X, y) = _fits(name, RIDGE), data.sequences(name, "train")
        given = timed(functools.partial(peer_trainer, as_dicts(name, X), y, RIDGE), 1)[0]
        yield name, ours[2], Run(peer.seconds - reading + given, short=peer.short)
