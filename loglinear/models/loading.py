"""Open a model of any kind."""

from os import PathLike
from typing import Any

from loglinear.models import crfsuite, maxent  # noqa: F401 - defines the kinds that a file may hold
from loglinear.models.estimator import LogLinear


def load(path: str | PathLike[str]) -> Any:
    """Read a saved `MaxEnt`, `CRF` or `LogLinear`, or a CRFsuite model as a `CRF`.

    No code from the file is run.
    """
    with open(path, "rb") as file:
        start = file.read(len(crfsuite.MAGIC))
    return crfsuite.read(path) if start == crfsuite.MAGIC else LogLinear.load(path)
