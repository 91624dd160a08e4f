"""From the `l2` parameter to a strength for each weight."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.features.extractor import BIAS
from loglinear.models.settings import is_amount
from loglinear.models.space import Space
from loglinear.training.batch import Batch, Problem
from loglinear.training.objective import Objective


def default_l2(objective: Objective, candidates: bool) -> float:
    """min(1, mean ‖φ‖² / 10): a prior in proportion to the features' scale."""
    energy, weight = objective.sum(_energy, candidates)
    return min(1.0, float(f"{energy / weight / 10:.6g}")) if energy > 0 else 1.0


def _energy(batches: Iterable[Batch], problem: Problem, candidates: bool) -> tuple[float, float]:
    energy = weight = 0.0
    for batch in batches:
        energy += batch.energy
        weight += (batch.weights * (1 if candidates else np.diff(batch.bounds))).sum()
    return energy, weight


def template_of(name: str) -> str:
    """The template that a feature came from: its name up to the first colon."""
    return name.partition(":")[0]


def free_weights(space: Space) -> int:
    """How many weights, at the start of w, have no prior: those of a classifier's bias."""
    return space.problem.layout.grids[BIAS].size if space.problem.structure.enumerated else 0


def strengths(l2: Any, default: float, space: Space) -> Array:
    """l2ⱼ from a mapping of template names, or from a function of each feature's name and count."""
    each, used, known = [], set(), {}
    for family, (grid, names) in enumerate(
        zip(space.problem.layout.grids, space.vocabularies, strict=True)
    ):
        if family == BIAS and free_weights(space):
            values = [0.0] * len(names)
        elif isinstance(l2, Mapping):
            templates = [template_of(name) for name in names.names()]
            keys = {template: _key(template, l2) for template in dict.fromkeys(templates)}
            values = [l2.get(keys[template], default) for template in templates]
            used |= set(keys.values())
            known |= keys
        else:
            counts = np.array(space.counts.get(family, ())).tolist() or [space.total] * len(names)
            values = [
                _checked(l2(name, n), name) for name, n in zip(names.names(), counts, strict=False)
            ]
        each.append(np.repeat(np.array(values, float), np.diff(grid.starts)))
    if isinstance(l2, Mapping) and (unused := [key for key in l2 if key not in used]):
        raise ValueError(
            f"l2 names no template of this model: {unused}; it has {list(known)!r:.300}"
        )
    return np.concatenate(each)


def _key(template: str, l2: Mapping[str, float]) -> str | None:
    """`suffix` also covers `suffix[-1]`, and `Words` or `words` covers `words(title)`."""
    shifted = re.sub(r"\[-?\d+\]", "", template)
    bare = re.sub(r"\(.*\)|#\d+", "", shifted)
    return next((key for key in (template, shifted, bare, bare.capitalize()) if key in l2), None)


def _checked(strength: Any, name: str) -> float:
    if not is_amount(strength):
        raise ValueError(f"l2 gave {strength!r} for {name!r}; it must give a number from 0")
    return float(strength)
