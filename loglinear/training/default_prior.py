"""The default prior."""

from loglinear.encoding.builder import Builder
from loglinear.encoding.space import Space
from loglinear.training.objective import Objective
from loglinear.training.strengths import default_l2


def default_strength(builder: Builder, objective: Objective, space: Space) -> float:
    """The strength that `l2=None` stands for."""
    return default_l2(objective, space)
