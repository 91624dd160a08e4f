"""Classes by name, so that a model file can name its templates and structure without pickling."""

import inspect
import json
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar


class Registry(Mapping[str, type]):
    """A read-only mapping from name to class. An unknown name lists the known ones."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._classes: dict[str, type] = {}

    def __getitem__(self, name: str) -> type:
        if name not in self._classes:
            raise UnknownNameError(f"no {self.kind} is named {name!r}; known: {', '.join(self)}")
        return self._classes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._classes))

    def __len__(self) -> int:
        return len(self._classes)

    def add(self, name: str, cls: type) -> None:
        """Register a class. The same definition may be run again; another may not take its name."""
        taken = self._classes.get(name, cls)
        if (taken.__module__, taken.__qualname__) != (cls.__module__, cls.__qualname__) and not (
            # A worker process knows the main script under another module name.
            {taken.__module__, cls.__module__} == {"__main__", "__mp_main__"}
        ):
            raise ValueError(
                f"the {self.kind} name {name!r} is taken by "
                f"{taken.__module__}.{taken.__qualname__}; choose another"
            )
        self._classes[name] = cls

    def build(self, spec: dict[str, Any]) -> Any:
        """The instance that `Registered.spec` described."""
        name, module = spec["name"], spec["module"]
        if name not in self._classes:
            remedy = (
                "define it again, as in the script that trained the model, or import that script"
                if module == "__main__"
                else f"import {module}"
            )
            raise UnknownNameError(
                f"the model uses the {self.kind} {name!r}, which is not registered: first {remedy} "
                f"(on the command line, --import {'MODULE' if module == '__main__' else module})"
            )
        return self[name](**{key: self._revive(value) for key, value in spec["params"].items()})

    def _revive(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        if kind == "registered":
            return self.build(content)
        return _CONTAINERS[kind](self._revive(item) for item in content)


class UnknownNameError(KeyError, ValueError):
    """A name that nothing is registered under."""

    def __str__(self) -> str:
        return str(self.args[0])


_CONTAINERS: dict[str, Any] = {c.__name__: c for c in (list, tuple, set, frozenset, dict)}


def is_time(value: Any) -> bool:
    """Whether a value holds numpy's dates or durations, which `tolist` may turn into bare ints."""
    return getattr(getattr(value, "dtype", None), "kind", None) in ("m", "M")


def to_json(value: Any) -> Any:
    """JSON for scalars, built-in containers and registered objects, keeping their types."""
    if isinstance(value, Registered):
        return {"registered": value.spec()}
    if hasattr(value, "tolist") and not is_time(value):
        value = value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    for kind, container in _CONTAINERS.items():
        if isinstance(value, container):
            items = [to_json(item) for item in (value.items() if kind == "dict" else value)]
            return {kind: sorted(items, key=json.dumps) if "set" in kind else items}
    raise TypeError(
        f"a {type(value).__name__} cannot go in a model file, which holds only text, numbers, "
        "and lists, tuples, sets and dicts of them"
    )


def from_json(value: Any) -> Any:
    """The inverse of `to_json`, for plain values."""
    return Registry("object")._revive(value)


class Registered:
    """Subclasses register with `class Mine(Base, name="mine")`.

    Each constructor argument must be kept as an attribute of the same name.
    """

    registry: ClassVar[Registry]
    name: str

    def __init_subclass__(cls, name: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        name = name or cls.__dict__.get("name")
        if name:
            cls.name = name
            cls.registry.add(name, cls)

    def params(self) -> dict[str, Any]:
        """The constructor's arguments."""
        constructor = type(self).__init__
        if constructor is object.__init__:
            return {}
        keys = list(inspect.signature(constructor).parameters)[1:]
        if missing := [key for key in keys if not hasattr(self, key)]:
            raise TypeError(
                f"{type(self).__name__} must keep each constructor argument as an attribute of "
                f"the same name: set self.{missing[0]}"
            )
        return {key: getattr(self, key) for key in keys}

    def spec(self) -> dict[str, Any]:
        """What a model file keeps: the registered name and the parameters."""
        cls = type(self)
        if "name" not in cls.__dict__:
            raise TypeError(
                f"{cls.__name__} cannot be saved until it is registered: "
                f'write class {cls.__name__}(..., name="...")'
            )
        params = {key: to_json(value) for key, value in self.params().items()}
        return {"name": cls.name, "module": cls.__module__, "params": params}

    def __repr__(self) -> str:
        shown = (f"{key}={value!r:.80}" for key, value in self.params().items())
        return f"{type(self).__name__}({', '.join(shown)})"
