"""The CSV and TSV readers against pandas.read_csv, on generated tables."""

import csv
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from loglinear.io import Source, batches, infer_schema


def write_tables(folder, rows):
    """Tables of short texts, long texts, numbers and categories."""
    rng = np.random.default_rng(0)
    words = np.array([f"w{n}" for n in range(5000)] + ["and,", "end.\n"] * 200, object)

    def texts(count, length):
        made = [" ".join(row) for row in rng.choice(words, (count, length))]
        return pd.DataFrame({"label": rng.choice(["a", "b"], count), "text": made})

    full = pd.DataFrame(rng.normal(size=(rows, 20))).add_prefix("c")
    short = full.round(4)
    colours = {f"c{n}": rng.choice(["red", "green", "blue"], rows) for n in range(10)}
    tables = {
        "short texts.csv": texts(2 * rows, 12),
        "long texts.csv": texts(rows // 10, 300),
        "long texts.tsv": texts(rows // 10, 300),
        "4 decimals.csv": short,
        "17 digits.csv": full,
        "empty cells.csv": short.mask(rng.random(short.shape) < 0.05),
        "categories.csv": short.assign(**colours),
        "quoted.csv": short.assign(**colours),
    }
    for name, table in tables.items():
        if "label" not in table:
            table = table.assign(label=rng.choice(["a", "b"], len(table)))
        quoting = csv.QUOTE_NONNUMERIC if name == "quoted.csv" else csv.QUOTE_MINIMAL
        table.to_csv(folder / name, sep=_separator(name), index=False, quoting=quoting)
        yield folder / name


def measure(rows=30_000):
    """For each table: its name and the CPU seconds of ours, of read_csv, and of read_csv followed
    by the conversion to what a model takes, which is Python strings and float arrays."""
    with tempfile.TemporaryDirectory() as folder:
        for path in write_tables(Path(folder), rows):
            ours = partial(_read, Source(path), infer_schema(Source(path)))
            peer = partial(pd.read_csv, path, sep=_separator(path.name))
            yield path.name, _best(ours), _best(peer), _best(partial(_converted, peer))


def _separator(name):
    return "\t" if name.endswith(".tsv") else ","


def _read(source, schema):
    return sum(len(batch.y) for batch in batches(source, schema))


def _converted(read):
    return [c.to_numpy() if c.dtype == float else c.tolist() for _, c in read().items()]


def _best(work):
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


if __name__ == "__main__":
    print(f"{'table':<16} {'ours, s':>8} {'× read_csv':>11} {'× with conversion':>18}")
    for name, ours, plain, fair in measure():
        print(f"{name:<16} {ours:8.3f} {ours / plain:11.1f} {ours / fair:18.1f}")
