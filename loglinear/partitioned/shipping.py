"""Pack an estimator and its templates for a cluster's workers."""

import copy
import importlib.util
import sys
from typing import Any

import cloudpickle

from loglinear.encoding.encoder import Encoder
from loglinear.inference.model import Model


def for_workers(estimator: Any, model: Model | None) -> Any:
    """A copy without what only the driver uses, which may be large or impossible to pickle."""
    light = copy.copy(estimator)
    light.callback = light.l2 = None
    light._fitted, light.n_jobs = model, 1
    return light


def send_code(client: Any, encoder: Encoder) -> None:
    """Have templates travel with their code if a worker cannot import their module."""
    terms = [term for template in encoder.templates for term in template.terms()]
    used = [encoder.structure, *encoder.templates, *(leaf for t in terms for leaf, _ in t.factors)]
    modules = {type(thing).__module__ for thing in used} & sys.modules.keys()
    modules = {name for name in modules if name.partition(".")[0] not in ("loglinear", "__main__")}
    if modules:
        for name in set().union(*client.run(_missing, modules).values()):
            cloudpickle.register_pickle_by_value(sys.modules[name])


def _missing(modules: set[str]) -> set[str]:
    return {name for name in modules if not importlib.util.find_spec(name.partition(".")[0])}
