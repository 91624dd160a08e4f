"""Hundreds of labels, against version 0.1.0, which is unpacked from the repository's history."""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from benchmarks import data
from benchmarks.harness import Run, timed
from loglinear import CRF, load
from loglinear.features import Shape, Transitions

_RELEASE = "50c241c"
# It reads the data and a path for the model, and writes its fit and its tagging as two runs.
_THEIR_PROGRAM = """
import json, sys, time
from loglinear import CRF

(X, y), test, path = json.load(sys.stdin)
CRF(max_iter=3).fit(X[:50], y[:50]).predict(X[:50])  # loads the kernels
start = time.perf_counter()
model = CRF().fit(X, y)
fitted = time.perf_counter()
accuracy = model.score(*test)
runs = [fitted - start, model.result_.objective], [time.perf_counter() - fitted, None]
model.save(path)
json.dump([[*run, accuracy] for run in runs], sys.stdout)
"""


def _released(train, test):
    """Its fit, its tagging and its model. The fit is slow, so it runs once."""
    root = Path(__file__).parents[1]
    archive = subprocess.check_output(["git", "archive", _RELEASE, "loglinear"], cwd=root)
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")
        path = str(Path(folder, "released.model"))
        runs = subprocess.check_output(
            [sys.executable, "-W", "ignore", "-c", _THEIR_PROGRAM],
            input=json.dumps([train, test, path]).encode(),
            cwd=folder,
            env=os.environ | {"PYTHONPATH": folder},
        )
        return *(Run(*run, setting="0.1.0") for run in json.loads(runs)), load(path)


def _fit(model, train, test, repeats):
    X, y = train
    CRF(**model.get_params(deep=False) | {"max_iter": 3}).fit(X[:200], y[:200])
    seconds, _ = timed(lambda: model.fit(X, y), repeats, enough=5)
    assert model.result_.converged and model.result_.proven
    return Run(seconds, None, model.score(*test))


def many_labels():
    """ud-slovak-snk, 662 tags of UPOS with FEATS, dev to test: against `CRF()` of version 0.1.0"""
    train, test = data.morphology("dev"), data.morphology("test")
    before = _fit(model := CRF(), train, test, 3)  # on both sides, as the machine's speed drifts
    their_fit, their_tagging, theirs = _released(train, test)
    ours = min(before, _fit(model, train, test, 3), key=lambda run: run.seconds)
    yield "`CRF()`, fit", ours, their_fit
    seconds, accuracy = timed(lambda: model.score(*test))
    yield "`CRF()`, tagging", Run(seconds, None, accuracy), their_tagging

    same = CRF(list(theirs.templates_), l2=theirs.l2_, transitions="all")
    run = _fit(same, train, test, 1)
    run.objective = same.result_.objective
    yield "the identical objective, with all K² transitions", run, their_fit
    conditioned = CRF([*model.templates_, Transitions(Shape())])
    yield (
        "`CRF()`'s templates and `Transitions(Shape())`",
        _fit(conditioned, train, test, 1),
        their_fit,
    )
