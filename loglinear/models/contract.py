"""scikit-learn's estimator contract, without importing scikit-learn until it asks."""

import functools
import inspect
import sys
from typing import Any, Self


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


class Contract:
    """Parameters are the constructor's arguments, kept as attributes."""

    @classmethod
    @functools.cache
    def _defaults(cls) -> dict[str, Any]:
        return {name: given.default for name, given in inspect.signature(cls).parameters.items()}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments."""
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **params: Any) -> Self:
        """Change the constructor's arguments."""
        if unknown := [name for name in params if name not in self._defaults()]:
            known = ", ".join(self._defaults())
            raise ValueError(
                f"{type(self).__name__} has no parameter {unknown[0]!r}; it has {known}"
            )
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        defaults = self._defaults()
        changed = (
            f"{name}={value!r:.200}"
            for name, value in self.get_params().items()
            if repr(value) != repr(defaults[name])
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=True))
