"""Each reader against the usual tool for its format, on generated files.

Times are CPU seconds, the best of five. Ours covers streaming every batch under a known schema,
with the libraries already loaded; the survey that decides a table's columns is part of `files` in
tables.py. Templates read Python strings, so pandas is timed making those.
The last column lets it leave the text in Arrow's buffers.
"""

import csv
import tempfile
import time
from functools import partial
from pathlib import Path

import nltk
import numpy as np
import pandas as pd
from sklearn.datasets import load_files, load_svmlight_file

from loglinear.io import Source, batches, infer_schema

RANDOM = np.random.default_rng(0)
WORDS = [f"w{n}" for n in range(5000)]


def texts(count, length, words=WORDS):
    made = map(" ".join, RANDOM.choice(np.array(words, object), (count, length)).tolist())
    return pd.DataFrame({"label": RANDOM.choice(["ham", "spam"], count), "text": list(made)})


def tables():
    """Each table's file name, its text of about 20 MB, and its peer."""
    prose = WORDS + ["and,", "end.\n"] * 200
    short, long = texts(300_000, 12, prose), texts(12_000, 300, prose)
    yield "short texts.csv", short.to_csv(index=False), pd.read_csv
    yield "long texts.csv", long.to_csv(index=False), pd.read_csv
    accented = short.replace("w123 ", "café ", regex=True)
    yield "accents, CRLF.csv", accented.to_csv(index=False, lineterminator="\r\n"), pd.read_csv
    tabs = partial(pd.read_csv, sep="\t")
    yield "long texts.tsv", long.to_csv(index=False, sep="\t"), tabs
    bare = texts(300_000, 12).to_csv(index=False, header=False, sep="\t")
    yield "no header.tsv", bare, partial(tabs, header=None)
    full = pd.DataFrame(RANDOM.normal(size=(5000, 20))).add_prefix("x")
    rounded, label = full.round(4), short.label[:5000]
    mixed = rounded.join(pd.DataFrame(RANDOM.choice(["red", "green", "blue"], (5000, 10))))
    for name, table, quoting in [
        ("4 decimals.csv", rounded, csv.QUOTE_MINIMAL),
        ("17 digits.csv", full, csv.QUOTE_MINIMAL),
        ("empty cells.csv", rounded.mask(RANDOM.random(full.shape) < 0.05), csv.QUOTE_MINIMAL),
        ("categories.csv", mixed, csv.QUOTE_MINIMAL),
        ("quoted.csv", mixed, csv.QUOTE_NONNUMERIC),
    ]:
        header, rows = table.assign(label=label).to_csv(index=False, quoting=quoting).split("\n", 1)
        yield name, f"{header}\n{repeated(rows, 20)}", pd.read_csv
    wide = pd.concat([mixed.assign(label=label)] * 20).rename(columns=str)
    german = wide.to_csv(index=False, sep=";", decimal=",")
    yield "decimal commas.csv", german, partial(pd.read_csv, sep=";", decimal=",")
    yield "categories.parquet", wide.to_parquet(index=False), pd.read_parquet
    read_json = partial(pd.read_json, lines=True)
    for name, table in [("texts.jsonl", short), ("fields.jsonl", mixed.assign(label=label))]:
        yield name, repeated(table.to_json(orient="records", lines=True), 20), read_json


def others():
    """The same for the other formats. Sequences take 5 MB, since their peers are slow."""
    rows = texts(300_000, 12).to_numpy().tolist()
    yield "texts.fasttext", "".join(f"__label__{y} {x}\n" for y, x in rows), split_loop
    indices = RANDOM.integers(1, 999, (2000, 40)).cumsum(1).tolist()
    pairs = "".join(f"1{''.join(f' {j}:{RANDOM.random():.6f}' for j in r)}\n" for r in indices)
    yield "sparse.svmlight", repeated(pairs, 20), load_svmlight_file
    for name, token, peer in [
        ("columns.conll", "{w} NN B-NP\n", ConllCorpusReader),
        ("treebank.conllu", "{i}\t{w}\t{w}\tNOUN\tNN\t_\t0\troot\t_\t_\n", ConllCorpusReader),
        ("features.crfsuite", "B\tw={w}\tpos=NN\tprefix=w\tlower\tposition:{i}\n", attribute_loop),
    ]:
        sentences = (enumerate(x.split(), 1) for _, x in rows[:2000])
        text = "".join("".join(token.format(i=i, w=w) for i, w in s) + "\n" for s in sentences)
        yield name, repeated(text, 5), peer


def repeated(text, megabytes):
    return text * max(1, round(megabytes * 1e6 / len(text)))


def split_loop(path):
    with open(path, encoding="utf-8") as file:
        return [line.strip().removeprefix("__label__").partition(" ")[::2] for line in file]


def attribute_loop(path):
    def token(label, *cells):
        return label, [(n, float(v or 1)) for n, _, v in (c.partition(":") for c in cells)]

    for sequence in path.read_text("utf-8").split("\n\n"):
        [token(*line.split("\t")) for line in sequence.splitlines()]


def ConllCorpusReader(path):
    columns = ["words", "pos"] if path.suffix == ".conll" else ["ignore", "words", "ignore", "pos"]
    for _ in nltk.corpus.ConllCorpusReader(str(path.parent), [path.name], columns).tagged_sents():
        pass


def files(folder):
    for make in (tables, others):
        for name, text, peer in make():
            (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
            yield folder / name, peer
    for i, (label, text) in enumerate(texts(5000, 300).to_numpy()):
        (folder / "folder" / label).mkdir(parents=True, exist_ok=True)
        (folder / "folder" / label / f"{i}.txt").write_text(text, "utf-8")
    yield folder / "folder", partial(load_files, encoding="utf-8", shuffle=False)


def read(schema, path):
    for _ in batches(Source(path), schema):
        pass


def seconds(work, path):
    start = time.process_time()
    work(path)
    return time.process_time() - start


def with_strings(peer, path):
    return [column.to_numpy() for _, column in peer(path).items()]


if __name__ == "__main__":
    if hasattr(pd.options.mode, "max_threads"):
        pd.options.mode.max_threads = 1
    print("| file | ours | peer | multiple | peer's name | multiple, with Arrow text |")
    print("| --- " * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        nltk.data.path.append(folder)
        for path, peer in files(Path(folder)):
            function = getattr(peer, "func", peer)
            arrow = function.__module__.startswith("pandas")
            works = (
                partial(read, infer_schema(Source(path))),
                *[partial(with_strings, peer)] * arrow,
                peer,
            )
            ours, *theirs = np.min([[seconds(f, path) for f in works] for _ in range(5)], 0)
            cells = f"{ours * 1e3:.0f} ms", f"{theirs[0] * 1e3:.0f} ms", f"{ours / theirs[0]:.1f}"
            plain = f"{ours / theirs[-1]:.1f}" * arrow
            print("|", " | ".join([path.name, *cells, f"`{function.__name__}`", plain]), "|")
