"""Open a model of any kind."""

from typing import Any

from loglinear.inference.model import Model
from loglinear.models import maxent, multilabel, segmenter, span_tagger  # noqa: F401 - the kinds a file holds
from loglinear.models.crf import CRF
from loglinear.models.estimator import LogLinear
from loglinear.storage import container, crfsuite, files


def load(path: files.File, *, accept_edits: bool = False) -> Any:
    """Read a saved estimator, or a CRFsuite model as a `CRF`, from a path or a binary file object.

    No code from the file is run. A template that was edited after the model was saved is refused,
    unless `accept_edits`.
    """
    fetched = files.fetch(path, container.MAGIC, crfsuite.MAGIC)
    if fetched.starts_with(crfsuite.MAGIC):
        return as_crf(crfsuite.read(fetched))
    return LogLinear.load(fetched, accept_edits=accept_edits)


def as_crf(model: Model) -> CRF:
    """A fitted estimator that decodes, and trains on, by CRFsuite's defaults."""
    crf = CRF(l2=model.l2, bias=False, transitions="seen", constraints=None)._with_model(model)
    crf.notes_ = None
    return crf
