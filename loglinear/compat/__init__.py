"""sklearn-crfsuite's interface on `loglinear.CRF`: a script needs only its import changed."""

from loglinear.compat import metrics, scorers
from loglinear.compat.estimator import CRF

__all__ = ["CRF", "metrics", "scorers"]
