"""sklearn-crfsuite's and python-crfsuite's interfaces: a script needs only its import changed."""

from loglinear.compat import metrics, pycrfsuite, scorers, utils
from loglinear.compat.estimator import CRF

__all__ = ["CRF", "metrics", "pycrfsuite", "scorers", "utils"]
