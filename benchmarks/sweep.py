"""Other sizes and settings, and every other call that a user can make."""

import contextlib
import functools
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import classifiers, data, sequences
from benchmarks.harness import Run, timed

_QUICK = [["newton-cg", "float32"], ["lbfgs", "float64"], ["sag", "float32"]]


def _split(X, y):
    test = np.arange(len(y)) % 5 == 0
    return X[~test], y[~test], X[test], y[test]


@functools.cache
def problems():
    """Name: (train and test data, l2)."""
    from sklearn.datasets import load_breast_cancer, load_digits
    from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

    random = np.random.default_rng(0)
    pages = [json.loads(line) for line in data.lines("webkb/pages.jsonl.gz")]
    texts, y = [page["text"] for page in pages], np.array([page["label"] for page in pages])
    tfidf, counts = (kind().fit_transform(texts) for kind in (TfidfVectorizer, CountVectorizer))
    rare = np.flatnonzero((y == "student") | (random.random(len(y)) < 0.03))
    cases = [line.split() for line in data.lines("ppattach/training.gz")]
    slots = [[f"{n}{word}" for n, word in enumerate(case[1:5])] for case in cases]
    short = CountVectorizer(analyzer=list, dtype=float).fit_transform(slots)

    def generated(size, labels):
        topic = random.integers(labels, size=size)
        own = (random.zipf(1.3, (size, 8)) + 7 * topic[:, None]) % 5000
        words = np.hstack([own, random.zipf(1.2, (size, 12)) % 5000]).tolist()
        return _split(TfidfVectorizer(analyzer=list).fit_transform(words), topic)

    vectors = random.normal(size=(12_500, 384)) / np.arange(1, 385) ** 0.5
    vectors = vectors @ np.linalg.qr(random.normal(size=(384, 384)))[0]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    scores = 8 * vectors @ random.normal(size=(384, 30)) + random.gumbel(size=(len(vectors), 30))
    hundred = tfidf[::33]
    return {
        "100 web pages": (_split(hundred[:, np.unique(hundred.indices)], y[::33]), 0.1),
        "web pages, l2 = 10": (_split(tfidf, y), 10.0),
        "web pages, l2 = 0.001": (_split(tfidf, y), 0.001),
        "web pages, raw counts": (_split(counts.astype(float), y), 1.0),
        "web pages, 95% in one class": (_split(tfidf[rare], y[rare]), 0.1),
        "four words, 2 labels": (_split(short, np.array([case[5] for case in cases])), 1.0),
        "generated, 1,000 labels": (generated(12_500, 1000), 0.1),
        "generated, 200,000 texts": (generated(250_000, 10), 0.1),
        "embeddings, 10,000 × 384": (_split(vectors.astype("f"), scores.argmax(axis=1)), 0.1),
        "dense, 100 × 10": (data.columns(100, 10, 3, False), 1.0),
        "breast cancer, unscaled": (_split(*load_breast_cancer(return_X_y=True)), 1.0),
        "digits": (_split(*load_digits(return_X_y=True)), 1.0),
    }


def variety():
    """Other sizes and settings against scikit-learn's fastest solver"""
    for name, (problem, l2) in problems().items():
        few = problem[0].shape[1] < 100
        settings = classifiers.DENSE_SOLVERS if few else _QUICK
        yield classifiers.compare(name, problem, (l2, 0.0, True), settings)


def variety_lasso():
    """Other data under l1 = 1 against `saga` and liblinear (no bias, which it would penalise)"""
    for name in ("web pages, raw counts", "four words, 2 labels", *list(problems())[-4:]):
        problem, settings = problems()[name][0], [["saga", "float32"]]
        settings = [["liblinear", "float64"]] * (len(set(problem[1])) == 2) + settings
        yield classifiers.compare(f"{name}, L1", problem, (0.0, 1.0, False), settings)


def solvers():
    """solver="auto" against the quickest of our own solvers"""
    for name, ((X, y, *_), l2) in problems().items():
        runs = []
        for solver in ("auto", "lbfgs", "newton", *["dual"] * hasattr(X, "tocsr")):
            limit = 3 * runs[0].seconds + 0.05 if runs else np.inf

            def fit(solver=solver, limit=limit, X=X, y=y, l2=l2):
                end = time.perf_counter() + limit
                options = {"solver": solver, "callback": lambda _: time.perf_counter() > end}
                return classifiers.our_model(l2, 0.0, True, **options).fit(X, y).result_

            fit()  # compiles any kernels that it needs
            seconds, result = timed(fit, 3, 2)
            runs.append(Run(seconds, result.objective, setting=solver, short=not result.converged))
        yield name, runs[0], min(runs[1:], key=lambda run: (run.short, run.seconds))


def _grown(items, size):
    return [items[n * 7919 % len(items)] for n in range(size)]


def calls():
    """Templates, input types and prediction methods at three sizes against scikit-learn's"""
    import pandas
    from sklearn.compose import make_column_transformer
    from sklearn.feature_extraction import DictVectorizer
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    from loglinear import MaxEnt
    from loglinear.features import Characters, Words

    queries, intents = data.texts("banking77", "train")
    cases = [line.split() for line in data.lines("ppattach/training.gz")]
    records = [dict(zip("vnpm", case[1:5], strict=True)) for case in cases]
    sites, same = [case[5] for case in cases], lambda X: X
    characters = TfidfVectorizer(analyzer="char", ngram_range=(1, 3))
    columns = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), list("vnpm")))
    kinds = {
        "words": (queries, intents, same, [Words()], TfidfVectorizer(), 0.1),
        "characters": (queries, intents, same, [Characters()], characters, 0.1),
        "dicts": (records, sites, same, None, DictVectorizer(), 1.0),
        "data frame": (records, sites, pandas.DataFrame, None, columns, 1.0),
    }
    for kind, (inputs, labels, convert, templates, transformer, l2) in kinds.items():
        for size in (100, 10_000, 100_000):
            X, y = convert(_grown(inputs, size)), _grown(labels, size)
            # Ten iterations leave the peer short of the optimum, so this flatters it.
            solver, C = ("lbfgs", 2 / l2) if labels is sites else ("sag", 1 / l2)
            peer = LogisticRegression(C=C, solver=solver, max_iter=10)
            models = MaxEnt(templates, l2=l2), make_pipeline(transformer, peer)
            models[0].fit(X, y).predict_proba(X)  # compiles any kernels that it needs
            for method, given in (("fit", (X, y)), ("predict_proba", (X,))):
                works = (functools.partial(getattr(model, method), *given) for model in models)
                yield f"{kind}, {size:,}, {method}", *(Run(timed(w, 3, 1)[0]) for w in works)


def others():
    """Start-up, files, explanations and CRF marginals, each against its nearest peer"""
    import pycrfsuite
    from nltk.classify import MaxentClassifier
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    from loglinear import CRF, MaxEnt, load

    def row(name, *works):
        return name, *(Run(timed(work)[0]) for work in works)

    def python(code):
        return lambda: subprocess.run([sys.executable, "-c", code], check=True)

    imports = "from loglinear import MaxEnt", "from sklearn.linear_model import LogisticRegression"
    yield row("import, against scikit-learn", *map(python, imports))
    texts, y = data.texts("20newsgroups", "train")
    ours = MaxEnt().fit(texts, y)
    peer = make_pipeline(TfidfVectorizer(), LogisticRegression(max_iter=2)).fit(texts, y)
    yield row("predict one text", lambda: ours.predict(texts[:1]), lambda: peer.predict(texts[:1]))
    with tempfile.TemporaryDirectory() as folder:
        mine, theirs = Path(folder, "ours"), Path(folder, "theirs")

        def dump():
            with theirs.open("wb") as file:
                pickle.dump(peer, file)
                os.fsync(file.fileno())

        yield row("save, against pickle", lambda: ours.save(mine), dump)
        yield row(
            "load, against pickle", lambda: load(mine), lambda: pickle.loads(theirs.read_bytes())
        )

        name, path = "conll2002-es", str(theirs)
        X, tags = data.sequences(name, "test")
        crf = CRF(sequences.templates(name), l2=2, bias=False)

        def train():  # its default stop is close to ours
            features = (sequences.strings(name, x) for x in X[:100])
            trainer = pycrfsuite.Trainer(
                params={"feature.possible_transitions": True}, verbose=False
            )
            for pair in zip(features, tags, strict=False):
                trainer.append(*pair)
            trainer.train(path)

        yield row(
            "CRF fit, 100 sentences, against CRFsuite", lambda: crf.fit(X[:100], tags[:100]), train
        )
        tagger = pycrfsuite.Tagger()
        tagger.open(path)
        labels = tagger.labels()

        def marginals(sentence):
            tagger.set(sequences.strings(name, sentence))
            return [[tagger.marginal(y, t) for y in labels] for t in range(len(sentence))]

        yield row(
            "CRF marginals, against CRFsuite",
            lambda: crf.predict_marginals(X),
            lambda: [*map(marginals, X)],
        )
        yield row(
            "CRF 10 best, against CRFsuite's one",
            lambda: crf.predict_nbest(X, 10),
            lambda: [tagger.tag(sequences.strings(name, x)) for x in X],
        )

    bags = [dict.fromkeys(text.split(), True) for text in texts[::100]]
    classifier = MaxentClassifier.train(
        list(zip(bags, y[::100], strict=True)), "gis", 0, max_iter=2
    )
    small = MaxEnt().fit(bags, y[::100])

    def explain():
        with open(os.devnull, "w") as sink, contextlib.redirect_stdout(sink):
            classifier.explain(bags[1])

    yield row("explain, against NLTK", lambda: str(small.explain(bags[1])), explain)
