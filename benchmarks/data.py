"""The benchmarks' data: real sets from ../shared/data, and generated ones."""

import csv
import gzip
import json
import sys
from pathlib import Path

import numpy as np

SHARED = Path(__file__).resolve().parents[2] / "shared"
_SEQUENCES = {  # file, encoding, the token's columns, the label's column
    "conll2000": ("conll2000/{}.txt.gz", "ascii", slice(2), 2),
    "conll2002-es": ("conll2002-es/esp.{}.gz", "latin-1", 0, 2),
    "ud-english-ewt": ("ud-english-ewt/en_ewt-ud-{}.conllu.gz", "utf-8", 1, 4),
}


def lines(name, encoding="utf-8"):
    with gzip.open(SHARED / "data" / name, "rt", encoding=encoding, newline="") as file:
        yield from file


def texts(name, part):
    """Texts and labels."""
    if name == "banking77":
        rows = [(r["text"], r["category"]) for r in csv.DictReader(lines(f"{name}/{part}.csv.gz"))]
    else:
        rows = [(r["text"], r["label"]) for r in map(json.loads, lines(f"{name}/{part}.jsonl.gz"))]
    return [text for text, _ in rows], np.array([label for _, label in rows])


def sequences(name, part, **columns):
    """Sentences and their tags. `token` and `label` choose other columns than the usual ones."""
    path, encoding, token, label = _SEQUENCES[name]
    token, label = columns.get("token", token), columns.get("label", label)
    part = "testb" if (name, part) == ("conll2002-es", "test") else part
    X, y = [[]], [[]]
    for line in lines(path.format(part), encoding):
        cells = [*map(sys.intern, line.rstrip("\n").split("\t" if "conllu" in path else " "))]
        if not line.strip():
            X.append([])
            y.append([])
        elif "conllu" not in path or cells[0].isdigit():
            X[-1].append(cells[token])
            y[-1].append(cells[label])
    return [x for x in X if x], [tags for tags in y if tags]


def morphology(part):
    """Slovak sentences, and UPOS with FEATS as their tags."""
    text = "".join(lines(f"ud-slovak-snk/sk_snk-ud-{part}.conllu.gz"))
    sentences = [[line.split("\t") for line in block.split("\n")] for block in text.split("\n\n")]
    sentences = [[row for row in rows if row[0].isdigit()] for rows in sentences[:-1]]
    X = [[row[1] for row in rows] for rows in sentences]
    return X, [[f"{row[3]}|{row[5]}" for row in rows] for rows in sentences]


def columns(rows, width, classes, unscaled):
    """Correlated dense columns with labels drawn from a log-linear model: train, then test."""
    random = np.random.default_rng(0)
    mixing = (
        np.linalg.qr(random.normal(size=(width, width)))[0]
        / np.arange(1, width + 1)[:, None] ** 0.5
    )
    X = random.normal(size=(rows + 5000, width)) @ mixing
    y = (X @ random.normal(size=(width, classes)) + random.gumbel(size=(len(X), classes))).argmax(1)
    X /= X.std(axis=0)
    if unscaled:
        X = X * 10 ** random.uniform(-2, 3, width) + 10 ** random.uniform(-1, 3, width)
    return X[:rows], y[:rows], X[rows:], y[rows:]
