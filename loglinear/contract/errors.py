"""The errors and warnings that scikit-learn has too."""

import functools
import sys
from typing import Any


class NotFittedError(ValueError, AttributeError):
    """The estimator was used before `fit`."""


class ConvergenceWarning(UserWarning):
    """A fit ended short of the optimum, or there is none."""


def with_sklearn_base(own: type, name: str | None = None) -> Any:
    """Our error or warning class and, if the program uses scikit-learn, its namesake as well."""
    theirs = sys.modules.get("sklearn.exceptions")
    return own if theirs is None else _both(own, getattr(theirs, name or own.__name__))


@functools.cache
def _both(own: type, theirs: type) -> type:
    body = {"__module__": own.__module__, "__reduce__": lambda self: (own, self.args)}
    return theirs if issubclass(theirs, own) else type(own.__name__, (own, theirs), body)
