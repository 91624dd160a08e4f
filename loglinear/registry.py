"""Classes by name, so that a model file can name its templates and structure without pickling."""

import hashlib
import inspect
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

Spec = dict[str, Any]  # JSON


class Registry(Mapping[str, type]):
    """A read-only mapping from name to class. An unknown name lists the known ones."""

    by_kind: ClassVar[dict[str, "Registry"]] = {}

    def __init__(self, kind: str) -> None:
        self.kind, self.by_kind[kind] = kind, self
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

    def build(self, spec: Spec, store: "ArrayStore | None" = None) -> Any:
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
        return self[name](**{key: from_json(value, store) for key, value in spec["params"].items()})


class UnknownNameError(KeyError, ValueError):
    """A name that nothing is registered under."""

    def __str__(self) -> str:
        return str(self.args[0])


class ArrayStore:
    """The arrays that some JSON refers to. Each is named by its content, and so is kept once."""

    def __init__(self, arrays: dict[str, np.ndarray] | None = None) -> None:
        self.arrays = {} if arrays is None else arrays
        self._lists: dict[str, list[Any]] = {}

    def put(self, array: np.ndarray) -> Spec:
        """Keep an array, and return the reference to it."""
        flat = np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1)
        digest = hashlib.sha256(f"{flat.dtype.str}{array.shape}".encode())
        digest.update(flat.data)
        name = f"parameter.{digest.hexdigest()[:32]}"
        self.arrays[name] = flat
        return {"name": name, "shape": list(array.shape)}

    def get(self, reference: Spec) -> np.ndarray:
        """A read-only view of the array."""
        array = self.arrays[reference["name"]].reshape(reference["shape"])
        array.flags.writeable = False
        return array

    def lists(self, reference: Spec) -> list[Any]:
        """The array as nested lists, made once however often a file refers to it."""
        if (name := reference["name"]) not in self._lists:
            array = self.get(reference)
            self._lists[name] = array.tolist() if array.size else []
        return self._lists[name]


_CONTAINERS: dict[str, type] = {c.__name__: c for c in (list, tuple, set, frozenset, dict)}


def is_time(value: object) -> bool:
    """Whether a value holds numpy's dates or durations, which `tolist` may turn into bare ints."""
    return getattr(getattr(value, "dtype", None), "kind", None) in ("m", "M")


def _is_numeric(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.itemsize <= 8


def _table(table: dict[Any, Any], store: ArrayStore) -> Spec | None:
    """A dict of vectors that are all alike, as its keys and one matrix."""
    rows = list(table.values())
    if all(map(_is_numeric, rows)):
        kind, alike = "table of arrays", len({(row.dtype, row.shape) for row in rows}) == 1
        alike = alike and rows[0].ndim > 0
    elif all(type(row) is list and set(map(type, row)) == {float} for row in rows):
        kind, alike = "table of lists", len(set(map(len, rows))) == 1
    else:
        return None
    return {kind: [to_json(list(table), store), store.put(np.array(rows))]} if alike else None


def to_json(value: Any, store: ArrayStore | None = None) -> Any:
    """JSON for scalars, built-in containers and registered objects, keeping their types.

    Arrays of numbers go to the `store`; without one, they become lists.
    """
    if isinstance(value, Registered):
        return {"registered": value.spec(store)}
    if store is not None and _is_numeric(value):
        return {"array": store.put(value)}
    if store is not None and isinstance(value, dict) and (table := _table(value, store)):
        return table
    if hasattr(value, "tolist") and not is_time(value):
        value = value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes):
        return {"bytes": value.decode("latin-1")}
    if isinstance(value, re.Pattern):
        return {"pattern": [to_json(value.pattern), value.flags]}
    for kind, container in _CONTAINERS.items():
        if isinstance(value, container):
            members: Any = value
            items = [to_json(m, store) for m in (members.items() if kind == "dict" else members)]
            return {kind: sorted(items, key=json.dumps) if "set" in kind else items}
    raise TypeError(
        f"a {type(value).__name__} cannot go in a model file, which holds only text, bytes, "
        "numbers, arrays, regular expressions, and lists, tuples, sets and dicts of them"
    )


def from_json(value: Any, store: ArrayStore | None = None) -> Any:
    """The inverse of `to_json`."""
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    store = store or ArrayStore()
    match kind:
        case "registered":
            return Registry.by_kind[content["registry"]].build(content, store)
        case "array":
            return store.get(content)
        case "table of arrays" | "table of lists":
            rows = store.get(content[1]) if kind == "table of arrays" else store.lists(content[1])
            return dict(zip(from_json(content[0], store), rows, strict=True))
        case "bytes":
            return content.encode("latin-1")
        case "pattern":
            return re.compile(from_json(content[0]), content[1] & ~re.DEBUG)
    return _CONTAINERS[kind](from_json(item, store) for item in content)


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

    def spec(self, store: ArrayStore | None = None) -> Spec:
        """What a model file keeps: the registered name and the parameters. Arrays go to `store`."""
        cls, store = type(self), store or ArrayStore()
        if "name" not in cls.__dict__:
            raise TypeError(
                f"{cls.__name__} cannot be saved until it is registered: "
                f'write class {cls.__name__}(..., name="...")'
            )
        params = {key: to_json(value, store) for key, value in self.params().items()}
        return {
            "registry": cls.registry.kind,
            "name": cls.name,
            "module": cls.__module__,
            "params": params,
        }

    def __repr__(self) -> str:
        shown = (f"{key}={value!r:.80}" for key, value in self.params().items())
        return f"{type(self).__name__}({', '.join(shown)})"
