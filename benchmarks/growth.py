"""Each kind of model from raw input to answers, in Python and as a command, at three sizes.

    python -m benchmarks.growth [JOB ...]

The small size is a fiftieth of a real data set. The large one is ten copies of it, in each of which
a quarter of the words are spelt anew. A command's time includes its start-up.
"""

import json
import re
import subprocess
import sys
import tempfile
import warnings
import zlib
from functools import cache, partial
from pathlib import Path

from benchmarks import data, entities, lattices, tables
from benchmarks.harness import as_time, isolated, timed
from loglinear import CRF, MaxEnt, MultiLabel, Segmenter, SpanTagger, validate

SIZES = {"small": 0.02, "usual": 1, "tenfold": 10}


@cache
def _respelt(word, copy):
    """As long as it was, so that offsets still hold."""
    if copy and word.isalpha() and len(word) > 2 and zlib.crc32(word.encode()) % 4 == copy % 4:
        return word[0] + chr(ord("a") + copy) + word[2:]
    return word


def _copy(x, copy):
    if isinstance(x, str):
        return "".join(_respelt(part, copy) for part in re.split(r"(\W)", x))
    return [_respelt(token, copy) for token in x]


def _scaled(read):
    def at(size):
        X, y = read()
        if size < 1:
            return X[:: round(1 / size)], list(y[:: round(1 / size)])
        return [_copy(x, copy) for copy in range(size) for x in X], list(y) * size

    return at


def _tags():
    rows = list(map(json.loads, data.lines("goemotions/train.jsonl.gz")))
    return [row["text"] for row in rows], [row["labels"] for row in rows]


def _jsonl(stem, X, y):
    lines = (json.dumps({"text": x, "label": label}) + "\n" for x, label in zip(X, y, strict=True))
    (path := stem.with_suffix(".jsonl")).write_text("".join(lines))
    return path


def _conll(stem, X, y):
    blocks = ("".join(map("{}\t{}\n".format, *pair)) for pair in zip(X, y, strict=True))
    (path := stem.with_suffix(".conll")).write_text("\n".join(blocks))
    return path


def _csv(stem, X, y):
    X.assign(label=y).to_csv(path := stem.with_suffix(".csv"), index=False)
    return path


_QUERIES = _scaled(partial(data.texts, "banking77", "train"))
_ARTICLES = _scaled(lambda: [side[::4] for side in data.texts("20newsgroups", "train")])
_SPANISH = partial(data.sequences, "conll2002-es", "test")
JOBS = {  # the data, the estimator, the writer of its file, and the command's flags
    "short texts": (_QUERIES, MaxEnt, _jsonl, ""),
    "long texts": (_ARTICLES, MaxEnt, _jsonl, ""),
    "margin": (_ARTICLES, partial(MaxEnt, margin=2), _jsonl, "--margin 2"),
    "lasso": (_ARTICLES, partial(MaxEnt, l1=0.2, l2=0), _jsonl, "--l1 0.2 --l2 0"),
    "several tags": (_scaled(_tags), MultiLabel, _jsonl, ""),
    "table": (lambda size: tables.generated(int(100_000 * size)), MaxEnt, _csv, ""),
    "tagger": (_scaled(_SPANISH), CRF, _conll, ""),
    "second order": (_scaled(_SPANISH), partial(CRF, order=2), _conll, "--order 2"),
    "662 tags": (_scaled(partial(data.morphology, "dev")), CRF, _conll, ""),
    "spans": (_scaled(lambda: entities.rejoined(*_SPANISH())), SpanTagger, _jsonl, ""),
    "segments": (_scaled(partial(lattices.japanese, "dev")), Segmenter, None, ""),
    "validate": (_ARTICLES, MaxEnt, _jsonl, ""),
}


def _command(*arguments):
    run = partial(subprocess.run, check=True, capture_output=True)
    return timed(lambda: run([sys.executable, "-m", "loglinear", *arguments]), 2, 3)[0]


def measure(job, size):
    """Seconds to fit and to predict the same examples: in Python, and then as commands."""
    read, make, write, flags = JOBS[job]
    X, y = read(size)
    with tempfile.TemporaryDirectory() as folder:
        path, file = write and write(Path(folder, "data"), X, y), Path(folder, "model")
        if job == "validate":
            ours = timed(lambda: validate(make(), X, y), 3, 3)[0]
            return ours, None, _command("validate", path), None
        if size < 1:
            make().fit(X, y).predict(X)  # compiles any kernels that it needs
        seconds, model = timed(lambda: make().fit(X, y), 3, 3)
        assert model.result_.converged
        found = seconds, timed(lambda: model.predict(X), 3, 1)[0]
        if write is None:
            return *found, None, None
        trained = _command("train", path, "-q", "-o", file, *flags.split())
        return *found, trained, _command("predict", file, path)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(
        "| job | `fit` | `predict` | `train` command | `predict` command |\n" + "| --- " * 5 + "|"
    )
    for job in sys.argv[1:] or JOBS:
        times = zip(*(isolated(measure, job, size) for size in SIZES.values()), strict=True)
        cells = (" / ".join(map(as_time, some)) if some[0] else "" for some in times)
        print("|", " | ".join([job, *cells]), "|", flush=True)
