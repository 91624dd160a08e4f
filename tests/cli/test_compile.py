import json
import os
import subprocess
import sys
from pathlib import Path

import loglinear

SAVED = Path(__file__).parents[1] / "models" / "format1"
# Run the command, then serve the models, and list the kernels that only serving called for.
SERVER = """
import gc, json, sys
from numba.core.dispatcher import Dispatcher
from loglinear import load
from loglinear.cli import main

def kernels():
    found = (one for one in gc.get_objects() if issubclass(type(one), Dispatcher))
    return {f"{one.py_func.__qualname__}{types}" for one in found for types in one.signatures}

requests = json.loads(sys.argv[1])
assert main(["compile", *requests]) == 0
before = kernels()
for path, request in requests.items():
    model = load(path)
    for X in (request["X"][:1], request["X"] * 500):
        options = {name: (each * 500)[: len(X)] for name, each in request["options"].items()}
        model.log_probability(X, model.predict(X, **options), **options)
print(json.dumps([len(before), sorted(kernels() - before)]))
"""


def test_serving_needs_no_kernel_that_the_command_left_out():
    records = json.loads((SAVED / "predictions.json").read_text("utf-8"))
    requests = {str(SAVED / f"{name}.model"): record for name, record in records.items()}
    environment = os.environ | {"PYTHONPATH": str(Path(loglinear.__file__).parents[1])}
    command = [sys.executable, "-c", SERVER, json.dumps(requests)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    compiled, missing = json.loads(done.stdout)
    assert compiled > 0
    assert missing == []


def test_a_missing_model_or_cache_is_an_error(cli, monkeypatch):
    assert "absent.model" in cli("compile absent.model", status=1)
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert "NUMBA_CACHE_DIR" in cli("compile", status=1)
