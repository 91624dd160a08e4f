"""An estimator's parameters: reading, setting, showing and cloning them."""

import functools
import inspect
from typing import TYPE_CHECKING, Any, Self, SupportsIndex

from loglinear.contract.nested import with_params
from loglinear.contract.routing import Routed
from loglinear.registry.pickling import is_built_in, public

if TYPE_CHECKING:
    from sklearn.utils import Tags


class Contract(Routed):
    """Parameters are the constructor's arguments, kept as attributes."""

    _module = "loglinear"  # the public one that has the class

    @classmethod
    @functools.cache
    def _defaults(cls) -> dict[str, object]:
        return {name: given.default for name, given in inspect.signature(cls).parameters.items()}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments."""
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **params: object) -> Self:
        """Change the constructor's arguments, or a template's, as in `features__0__ngrams`."""
        changed, below = {}, dict[str, dict[str, object]]()
        for path, value in params.items():
            name, _, rest = path.partition("__")
            if name not in self._defaults():
                known = ", ".join(self._defaults())
                raise ValueError(f"{type(self).__name__} has no parameter {name!r}; it has {known}")
            if rest:
                below.setdefault(name, {})[rest] = value
            else:
                changed[name] = value
        for name, some in below.items():
            changed[name] = with_params(name, changed.get(name, getattr(self, name)), some)
        vars(self).update(changed)
        return self

    def __repr__(self) -> str:
        defaults = self._defaults()
        changed = (
            f"{name}={value!r:.200}"
            for name, value in self.get_params().items()
            if repr(value) != repr(defaults[name])
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if not is_built_in(type(self)):
            return super().__reduce_ex__(protocol)
        return public(f"{self._module}:{type(self).__name__}"), (), self.__getstate__()

    def __sklearn_clone__(self) -> Self:
        from sklearn.base import clone

        params = self.get_params()
        twin = type(self)(**{name: clone(value, safe=False) for name, value in params.items()})
        if self._requests:
            twin._requests = self._requests
        return twin

    def __sklearn_tags__(self) -> "Tags":
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=True))
