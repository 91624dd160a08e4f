"""Classes by name, so that a model file can name its templates and structure without pickling."""

from loglinear.registry.fingerprints import EditedError, Version
from loglinear.registry.registered import Registered, Registry, UnknownNameError
from loglinear.registry.values import Spec, Store, from_json, is_time, to_json

__all__ = [
    "EditedError",
    "Registered",
    "Registry",
    "Spec",
    "Store",
    "UnknownNameError",
    "Version",
    "from_json",
    "is_time",
    "to_json",
]
