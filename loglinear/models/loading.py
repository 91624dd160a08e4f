"""Open a model of any kind."""

from os import PathLike
from typing import Any

from loglinear.models import crf, maxent  # noqa: F401 - defines the kinds that a file may hold
from loglinear.models.estimator import LogLinear


def load(path: str | PathLike[str]) -> Any:
    """Read a saved `MaxEnt`, `CRF` or `LogLinear`. No code from the file is run."""
    return LogLinear.load(path)
