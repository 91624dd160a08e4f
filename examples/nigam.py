"""Naive Bayes against maximum entropy on text, after Nigam, Lafferty and McCallum (1999).

    python examples/nigam.py DATA [--plot nigam.png]

DATA holds webkb/pages.jsonl.gz and 20newsgroups/{train,test}.jsonl.gz, with a "text" and a "label"
on each line. The plot needs the `plot` extra.
"""

import argparse
import gzip
import json
import re
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from loglinear import ConvergenceWarning, MaxEnt, plots
from loglinear.features import Words

MARKUP = re.compile(r"\A(?:[\w-]+:.*\n|HTTP/.*\n)+|<[^<>]*>")  # HTTP headers and HTML tags


class Outcome(NamedTuple):
    """Test accuracies: of each method, and after each iteration of IIS without and with a prior."""

    naive_bayes: float
    no_prior: float
    prior: float
    curves: tuple[list[float], list[float]]
    stopped_at: int
    l2: float


def read(path):
    with gzip.open(path, "rt", encoding="utf-8") as file:
        rows = [json.loads(line) for line in file]
    return [row["text"] for row in rows], np.array([row["label"] for row in rows])


def split(size, share):
    """A seeded split into the rest and a share. The files are sorted by label."""
    return np.split(np.random.default_rng(0).permutation(size), [size - round(share * size)])


def webkb(folder):
    pages, labels = read(folder / "pages.jsonl.gz")
    texts = [MARKUP.sub(" ", page) for page in pages]
    return [([texts[i] for i in part], labels[part]) for part in split(len(texts), 0.3)]


def newsgroups(folder):
    return read(folder / "train.jsonl.gz"), read(folder / "test.jsonl.gz")


CORPORA = {"webkb": webkb, "20newsgroups": newsgroups}


def word_counts(train, test):
    """N(d, w) over the training vocabulary, as two matrices that all three methods share."""
    words, columns, ids, counts, ends = Words(weighting="count"), {}, [], [], [0]
    for d, text in enumerate([*train, *test]):
        for word, count in words.extract(text):
            if d < len(train) or word in columns:
                ids.append(columns.setdefault(word, len(columns)))
                counts.append(count)
        ends.append(len(ids))
    matrix = sparse.csr_array((counts, ids, ends))
    return matrix[: len(train)], matrix[len(train) :]


def frequencies(counts):
    """N(d, w) / N(d), which is what `Words(weighting="frequency")` gives."""
    return sparse.diags_array(1 / counts.sum(axis=1).clip(min=1)) @ counts


def naive_bayes(counts, labels, test_counts):
    """The predictions of multinomial naive Bayes with add-one smoothing."""
    classes, sizes = np.unique(labels, return_counts=True)
    totals = 1 + np.array([counts[labels == label].sum(axis=0) for label in classes])
    log_p = np.log(totals / totals.sum(axis=1, keepdims=True))
    return classes[(test_counts @ log_p.T + np.log(sizes)).argmax(axis=1)]


def experiment(train, test, iterations):
    (texts, y), (test_texts, test_y) = train, test
    counts, test_counts = word_counts(texts, test_texts)
    X, test_X = frequencies(counts), frequencies(test_counts)
    design = {"pairs": "seen", "bias": False}

    def scaling(curve, l2):
        def record(step):
            curve.append(step.model().score(test_X, test_y))

        # With this patience it runs on, for the plot, and then keeps the best held-out weights.
        limits = {"max_iter": iterations, "patience": iterations}
        return MaxEnt(l2=l2, solver="iis", callback=record, **limits, **design)

    best = MaxEnt(l2="auto", **design).fit(X, y)
    curves, (rest, held) = ([], []), split(len(y), 0.15)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # cut short by us
        plain = scaling(curves[0], 0).fit(X[rest], y[rest], validation=(X[held], y[held]))
        scaling(curves[1], best.l2_).fit(X, y)
    return Outcome(
        np.mean(naive_bayes(counts, y, test_counts) == test_y),
        plain.score(test_X, test_y),
        best.score(test_X, test_y),
        curves,
        1 + plain.result_.history.index(plain.result_.objective),
        best.l2_,
    )


def error_table(outcomes):
    rows = {
        "test error": list(outcomes),
        "naive Bayes": [f"{1 - o.naive_bayes:.2%}" for o in outcomes.values()],
        "maxent, no prior": [f"{1 - o.no_prior:.2%}" for o in outcomes.values()],
        "maxent, Gaussian prior": [f"{1 - o.prior:.2%}" for o in outcomes.values()],
        "IIS iteration kept": [o.stopped_at for o in outcomes.values()],
        "l2 chosen": [f"{o.l2:.3g}" for o in outcomes.values()],
    }
    return "\n".join(
        f"{title:<24}" + "".join(f"{cell:>14}" for cell in cells) for title, cells in rows.items()
    )


def accuracy_plot(outcomes):
    figure = plots.require()(figsize=(4.5 * len(outcomes), 3.8), layout="constrained")
    for n, (name, outcome) in enumerate(outcomes.items(), 1):
        axes = figure.add_subplot(1, len(outcomes), n, title=name)
        for curve, label in zip(outcome.curves, ("no prior", "Gaussian prior"), strict=True):
            axes.plot(range(1, len(curve) + 1), curve, label=f"IIS, {label}")
        axes.plot(outcome.stopped_at, outcome.no_prior, "oC0", label="lowest held-out loss")
        axes.axhline(outcome.prior, color="C1", linestyle=":", label="optimum with the prior")
        axes.axhline(outcome.naive_bayes, color="0.4", linestyle="--", label="naive Bayes")
        axes.set(xlabel="iteration", ylabel="test accuracy", xscale="log")
    figure.legend(handles=axes.lines, loc="outside lower center", ncols=2, fontsize=8)
    return figure


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds the corpora")
    parser.add_argument("--corpus", choices=CORPORA, help="run on this one alone")
    parser.add_argument("--iterations", type=int, default=200, help="of IIS (default: 200)")
    parser.add_argument("--plot", type=Path, default="nigam.png", help="(default: nigam.png)")
    options = parser.parse_args(arguments)
    try:
        plots.require()
        names = [options.corpus] if options.corpus else CORPORA
        corpora = {name: CORPORA[name](options.data / name) for name in names}
    except (ImportError, OSError) as error:
        parser.error(str(error))
    outcomes = {name: experiment(*data, options.iterations) for name, data in corpora.items()}
    print(error_table(outcomes))
    accuracy_plot(outcomes).savefig(options.plot)


if __name__ == "__main__":
    main()
