"""The reference lists just the public names, and each of them has a docstring."""

import importlib
import inspect
import re
from pathlib import Path

import pytest

from loglinear import CRF, LogLinear, MaxEnt, SpanTagger

PAGE = (Path(__file__).parents[1] / "docs/reference.md").read_text("utf-8")
MODULES = ["", ".features", ".io", ".metrics", ".reports", ".plots", ".structures"]
MODULES += [".tagging", ".compat", ".compat.metrics", ".compat.scorers", ".compat.pycrfsuite"]


def listed(module):
    section = PAGE.split(f"## `{module}`\n")[1].split("\n## ")[0]
    return set(re.findall(r"\w+", " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))))


def public(module):
    names = getattr(module, "__all__", None) or [
        name
        for name, value in vars(module).items()
        if name[0] != "_" and getattr(value, "__module__", None) == module.__name__
    ]
    return {name: getattr(module, name) for name in names}


def methods(cls):
    return {name: method for name, method in inspect.getmembers(cls, callable) if name[0] != "_"}


@pytest.mark.parametrize("name", [f"loglinear{part}" for part in MODULES])
def test_public_names_are_listed_and_have_docstrings(name):
    names = public(importlib.import_module(name))
    documented = {key: value.__doc__ for key, value in names.items()}
    if name == "loglinear":
        for cls in (LogLinear, MaxEnt, CRF, SpanTagger):
            documented |= {key: inspect.getdoc(value) for key, value in methods(cls).items()}
    assert listed(name) == set(documented)
    assert [key for key, text in documented.items() if not text] == []
