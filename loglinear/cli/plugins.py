"""The user's own code: modules that register templates, and functions given as parameters."""

import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple


class Function(NamedTuple):
    """A flag's value written MODULE:FUNCTION."""

    module: str
    name: str

    def load(self) -> Callable[..., Any]:
        """Import the module and find the function."""
        function = getattr(load_module(self.module), self.name, None)
        if not callable(function):
            raise ValueError(f"{self.module} has no function {self.name!r}")
        return function


def load_module(given: str) -> ModuleType:
    """Import a module by its name, which may be in the current folder, or by its .py file."""
    path = Path(given).absolute() if given.endswith(".py") else None
    if path and not path.is_file():
        raise ValueError(f"cannot import {given}: there is no such file")
    # Last on the path, so that a stray random.py cannot stand in for a library.
    if (folder := str(path.parent) if path else os.getcwd()) not in sys.path:
        sys.path.append(folder)
    try:
        module = importlib.import_module(path.stem if path else given)
    except Exception as error:
        raise ValueError(f"cannot import {given}: {type(error).__name__}: {error}") from error
    if path and not path.samefile(getattr(module, "__file__", None) or os.devnull):
        raise ValueError(f"cannot import {given}: another module is named {path.stem}; rename it")
    return module
