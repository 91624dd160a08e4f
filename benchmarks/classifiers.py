"""MaxEnt against scikit-learn, on the same matrix and the same explicit prior."""

import functools
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import data
from benchmarks.harness import CLOSE, Run, cheapest, isolated, peak_megabytes, remembered, timed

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


def peer_model(l2, l1, bias, solver, iterations, classes=3):
    from sklearn.linear_model import LogisticRegression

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
    return Run(seconds, objective(model, X, y, *prior[:2]), model.score(more, truth), peak)


def compare(name, problem, prior, settings, patience=60.0):
    """Our fit under its own stop rule, and the peer's cheapest that gets within CLOSE."""
    X, y = problem[:2]
    tight = lambda: objective(our_model(*prior, tol=1e-6).fit(X, y), X, y, *prior[:2])  # noqa: E731
    goal = remembered(f"{name}: optimum", tight) * (1 + CLOSE)

    def attempt(setting, iterations):
        run = _fit(problem, prior, (setting, iterations), 1)
        return run.seconds, run.objective <= goal

    setting, iterations, _ = remembered(name, lambda: cheapest(settings, attempt, patience))
    ours, peer = (isolated(_fit, problem, prior, side) for side in (None, (setting, iterations)))
    assert ours.objective <= goal, f"{name}: we stopped at {ours.objective}, short of {goal}"
    peer.setting, peer.short = (
        f"`{setting[0]}`, {setting[1]}, {iterations} iterations",
        peer.objective > goal,
    )
    return name, ours, peer


def sparse():
    """Sparse text against scikit-learn's fastest solver"""
    for name, (*_, l2) in TEXT.items():
        for bias in (False, True):
            yield compare(
                name + ", bias" * bias, text_problem(name), (l2, 0.0, bias), SPARSE_SOLVERS
            )


def binary():
    """Two classes against liblinear (no bias, which liblinear would penalise)"""
    for name, (*_, l2) in TEXT.items():
        X, y, more, truth = text_problem(name)
        half = np.unique(y)[::2]
        problem = X, np.isin(y, half), more, np.isin(truth, half)
        yield compare(f"{name}, 2 classes", problem, (2 * l2, 0.0, False), LIBLINEAR)


def dense():
    """Dense columns against scikit-learn's fastest solver"""
    for name, shape in DENSE.items():
        yield compare(name, data.columns(*shape), (1.0, 0.0, True), DENSE_SOLVERS, patience=2.0)


def lasso():
    """L1 and elastic net on 20newsgroups against `saga`"""
    problem = text_problem("20newsgroups, tf-idf")
    for name, l2 in (("l1 = 0.2", 0.0), ("l1 = 0.2, l2 = 0.05", 0.05)):
        yield compare(name, problem, (l2, 0.2, True), [["saga", "float32"]], patience=80.0)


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

        (solver, dtype), iterations, _ = peer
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
        key, source, query = f"{name}, bias", TEXT[name][0], "my card has not arrived"
        compare(key, text_problem(name), (TEXT[name][2], 0.0, True), SPARSE_SOLVERS)
        with tempfile.TemporaryDirectory() as folder:
            ours, theirs, row = (Path(folder, file) for file in ("ours", "theirs", "row.csv"))
            sides = (
                isolated(_pipeline, name, None, ours),
                isolated(_pipeline, name, remembered(key, None), theirs),
            )
            for work, *runs in zip(("fit", "predict"), *sides, strict=True):
                yield f"{source}, {work}", *runs
            row.write_text(f"text\n{query}\n")
            commands = ["-m", "loglinear", "predict", ours, row], ["-c", script, theirs, query]
            run = functools.partial(subprocess.run, check=True, capture_output=True)
            times = [timed(functools.partial(run, [sys.executable, *c]))[0] for c in commands]
            yield f"{source}, a process for one row", *map(Run, times)
