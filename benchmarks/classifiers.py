"""MaxEnt against scikit-learn, liblinear and cyanure, on the same matrix and explicit prior."""

import functools
import math
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import data
from benchmarks.harness import (
    CLOSE,
    PATIENCE,
    Run,
    cheapest,
    isolated,
    peak_megabytes,
    remembered,
    timed,
)

TEXT = {  # data set, the vectoriser's options, l2
    "20newsgroups, tf-idf": ("20newsgroups", {"sublinear_tf": True}, 0.1),
    "20newsgroups, binary": ("20newsgroups", {"binary": True, "use_idf": False, "norm": None}, 1.0),
    "banking77, 1-2-grams": ("banking77", {"sublinear_tf": True, "ngram_range": (1, 2)}, 0.1),
}
DENSE = {  # rows, columns, classes, unscaled
    "100,000 × 50, 2 classes": (100_000, 50, 2, False),
    "100,000 × 50, 2 classes, unscaled": (100_000, 50, 2, True),
    "30,000 × 100, 10 classes": (30_000, 100, 10, False),
    "30,000 × 100, 10 classes, unscaled": (30_000, 100, 10, True),
}
# On these problems `lbfgs`, `saga` and float64 are slower, and trying them takes many minutes.
SPARSE_SOLVERS = [["newton-cg", "float32"], ["sag", "float32"]]
DENSE_SOLVERS = [
    [s, t] for s in ("newton-cholesky", "lbfgs", "newton-cg") for t in ("float64", "float32")
]
# With an intercept, cyanure moves away from the optimum on sparse input.
CYANURE = [["miso", "float32"], ["catalyst-miso", "float32"]]
LIBLINEAR = [["liblinear-dual", "float64"], ["liblinear", "float64"]]


@functools.cache
def text_problem(name):
    from sklearn.feature_extraction.text import TfidfVectorizer

    (texts, y), (more, truth) = (data.texts(TEXT[name][0], part) for part in ("train", "test"))
    vectoriser = TfidfVectorizer(**TEXT[name][1])
    X = vectoriser.fit_transform(texts)
    X.sort_indices()
    return X, y, vectoriser.transform(more), truth


def objective(model, X, y, l2, l1=0.0):
    """The penalised negative log-likelihood, from `coef_` and `intercept_` alone."""
    coef = np.asarray(model.coef_, float)
    scores = X.astype(float) @ coef.T + model.intercept_
    if len(coef) == 1:  # one row stands for two, of half its size and opposite signs
        scores, l2 = np.c_[0 * scores, scores], l2 / 2
    gold = scores[np.arange(len(y)), np.searchsorted(model.classes_, y)]
    loss = (np.logaddexp.reduce(scores, axis=1) - gold).sum()
    return float(loss + l2 * (coef**2).sum() / 2 + l1 * np.abs(coef).sum())


def our_model(l2, l1, bias, **options):
    from loglinear import MaxEnt

    return MaxEnt(l2=l2, l1=l1, bias=bias, **options)


class _Cyanure:
    """cyanure's softmax on both cores, with scikit-learn's names for the results."""

    def __init__(self, l2, bias, solver, iterations):
        self.l2, self.options = (
            l2,
            {"fit_intercept": bias, "solver": solver, "max_iter": iterations},
        )

    def fit(self, X, y):
        from cyanure.estimators import Classifier

        self.classes_, numbers = np.unique(y, return_inverse=True)
        unchecked = {"tol": 1e-12, "duality_gap_interval": 1 << 20, "verbose": False}
        model = Classifier(
            "multiclass-logistic",
            lambda_1=self.l2 / len(y),
            n_threads=2,
            **unchecked,
            **self.options,
        ).fit(X, numbers)
        self.coef_ = model.coef_.T
        self.intercept_ = model.intercept_ if self.options["fit_intercept"] else 0

    def score(self, X, y):
        return np.mean(self.classes_[(X @ self.coef_.T + self.intercept_).argmax(axis=1)] == y)


def peer_model(l2, l1, bias, solver, iterations, classes=3):
    from sklearn.linear_model import LogisticRegression

    if solver.endswith("miso"):
        return _Cyanure(l2, bias, solver, iterations)
    l2 = l2 / 2 if classes == 2 else l2
    return LogisticRegression(
        C=1 / (l1 + l2),
        l1_ratio=l1 / (l1 + l2),
        fit_intercept=bias,
        solver=solver.removesuffix("-dual"),
        dual=solver.endswith("-dual"),
        tol=1e-6 if solver == "liblinear" else 1e-10,
        max_iter=iterations,
        random_state=0,
    )


def _fit(problem, prior, peer, repeats=5):
    X, y, more, truth = problem
    if peer is None:
        model, given = our_model(*prior), X
        model.fit(X, y)  # loads the compiled kernels
    else:
        (solver, dtype), iterations = peer
        model, given = peer_model(*prior, solver, iterations, len(set(y))), X.astype(dtype)
    seconds, _ = timed(lambda: model.fit(given, y), repeats)
    peak = peak_megabytes()
    run = Run(seconds, objective(model, X, y, *prior[:2]), model.score(more, truth), peak)
    if peer is None:
        run.serial = timed(lambda: our_model(*prior, n_jobs=1).fit(X, y))[0]
    return run


def setting_of(name, problem, prior, settings):
    """The objective to reach, and the peer's (setting, iterations) that gets there soonest."""
    X, y = problem[:2]
    tight = lambda: objective(our_model(*prior, tol=1e-6).fit(X, y), X, y, *prior[:2])  # noqa: E731
    goal = remembered(f"{name}: optimum", tight) * (1 + CLOSE)

    def attempt(setting, iterations):
        run = _fit(problem, prior, (setting, iterations), 1)
        return run.seconds, run.objective <= goal

    def search():
        return cheapest(settings, attempt, PATIENCE * _fit(problem, prior, None).serial)

    return goal, remembered(name, search)[:2]


def compare(name, problem, prior, settings):
    """Our fit under its own stop rule, and the peer's cheapest that gets within CLOSE."""
    goal, ((solver, dtype), iterations) = setting_of(name, problem, prior, settings)
    ours = isolated(_fit, problem, prior, None)
    assert ours.objective <= goal, f"{name}: we stopped at {ours.objective}, short of {goal}"
    while True:
        peer = isolated(_fit, problem, prior, ((solver, dtype), iterations))
        peer.setting = f"`{solver}`, {dtype}, {iterations} iterations"
        peer.short, lack = peer.objective > goal, PATIENCE * ours.seconds / peer.seconds
        if not peer.short or lack <= 1 or iterations > 1 << 20:
            return name, ours, peer
        iterations = math.ceil(iterations * min(2, 1.2 * lack))


def sparse():
    """Sparse text against the fastest solver of scikit-learn and cyanure"""
    for name, (*_, l2) in TEXT.items():
        for bias in (False, True):
            prior, settings = (l2, 0.0, bias), SPARSE_SOLVERS + CYANURE * (not bias)
            yield compare(name + ", bias" * bias, text_problem(name), prior, settings)


def _halves(name):
    X, y, more, truth = text_problem(name)
    half = np.unique(y)[::2]
    return X, np.isin(y, half), more, np.isin(truth, half)


def binary():
    """Two classes against liblinear (no bias, which liblinear would penalise)"""
    for name, (*_, l2) in TEXT.items():
        yield compare(f"{name}, 2 classes", _halves(name), (2 * l2, 0.0, False), LIBLINEAR)


def binary_lasso():
    """The same under l1 = 1"""
    for name in TEXT:
        yield compare(f"{name}, 2 classes, L1", _halves(name), (0.0, 1.0, False), LIBLINEAR[1:])


def dense():
    """Dense columns against scikit-learn's fastest solver"""
    for name, shape in DENSE.items():
        yield compare(name, data.columns(*shape), (1.0, 0.0, True), DENSE_SOLVERS)


def lasso():
    """L1 and elastic net on 20newsgroups against `saga`"""
    problem = text_problem("20newsgroups, tf-idf")
    for name, l2 in (("l1 = 0.2", 0.0), ("l1 = 0.2, l2 = 0.05", 0.05)):
        yield compare(name, problem, (l2, 0.2, True), [["saga", "float32"]])


def _pipeline(name, peer, path):
    """Raw text to a model and to predictions. Each side tokenises in its own way."""
    source, options, l2 = TEXT[name]
    (texts, y), (more, truth) = (data.texts(source, part) for part in ("train", "test"))
    if peer is None:
        from loglinear.features import Words

        model = our_model(l2, 0.0, True, features=[Words(options.get("ngram_range", (1, 1)))])
    else:
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.pipeline import make_pipeline

        (solver, dtype), iterations = peer
        vectoriser = TfidfVectorizer(**options, dtype=np.dtype(dtype).type)
        model = make_pipeline(vectoriser, peer_model(l2, 0.0, True, solver, iterations))
    model.fit(texts, y)
    accuracy, peak = model.score(more, truth), peak_megabytes()
    works = lambda: model.fit(texts, y), lambda: model.predict(more)
    runs = [Run(timed(work)[0], None, accuracy, peak) for work in works]
    model.save(path) if peer is None else path.write_bytes(pickle.dumps(model))
    return runs


def pipeline():
    """Raw text against `TfidfVectorizer` and the fastest solver"""
    script = (
        "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb')).predict([sys.argv[2]]))"
    )
    for name in ("20newsgroups, tf-idf", "banking77, 1-2-grams"):
        key, source, query = f"{name}, pipeline", TEXT[name][0], "my card has not arrived"
        prior = TEXT[name][2], 0.0, True
        peer = setting_of(key, text_problem(name), prior, SPARSE_SOLVERS)[1]
        with tempfile.TemporaryDirectory() as folder:
            ours, theirs, row = (Path(folder, file) for file in ("ours", "theirs", "row.csv"))
            sides = (
                isolated(_pipeline, name, None, ours),
                isolated(_pipeline, name, peer, theirs),
            )
            for work, *runs in zip(("fit", "predict"), *sides, strict=True):
                yield f"{source}, {work}", *runs
            row.write_text(f"text\n{query}\n")
            commands = ["-m", "loglinear", "predict", ours, row], ["-c", script, theirs, query]
            run = functools.partial(subprocess.run, check=True, capture_output=True)
            times = [timed(functools.partial(run, [sys.executable, *c]))[0] for c in commands]
            yield f"{source}, a process for one row", *map(Run, times)
