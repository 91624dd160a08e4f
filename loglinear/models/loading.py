"""Open a model of any kind."""

from os import PathLike
from typing import Any

from loglinear.inference.model import Model
from loglinear.models import maxent  # noqa: F401 - defines the kinds that a file may hold
from loglinear.models.crf import CRF
from loglinear.models.estimator import LogLinear
from loglinear.storage import crfsuite


def load(path: str | PathLike[str]) -> Any:
    """Read a saved `MaxEnt`, `CRF` or `LogLinear`, or a CRFsuite model as a `CRF`.

    No code from the file is run.
    """
    with open(path, "rb") as file:
        start = file.read(len(crfsuite.MAGIC))
    return as_crf(crfsuite.read(path)) if start == crfsuite.MAGIC else LogLinear.load(path)


def as_crf(model: Model) -> CRF:
    """A fitted estimator that decodes, and trains on, by CRFsuite's defaults."""
    crf = CRF(l2=model.l2, bias=False, transitions="seen", constraints=None)._with_model(model)
    crf.notes_ = None
    return crf
