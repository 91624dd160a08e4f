"""The template of a choice model whose alternatives have names."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from loglinear.features.template import FeatureTemplate


class Alternatives(FeatureTemplate, name="Alternatives"):
    """Weights that depend on the alternative that `candidate[field]` names.

    Each alternative has a constant, and a weight for each field in `crossed`, which maps a field
    to the alternatives that it counts for, or to None for all. Only differences between
    alternatives matter, so the `base` gets no weight unless `crossed` names it.
    """

    kind = "joint"

    def __init__(
        self,
        field: str,
        crossed: Mapping[str, Sequence[Any] | None] | None = None,
        base: Any = None,
    ) -> None:
        self.field, self.crossed, self.base = field, dict(crossed or {}), base

    @property
    def label(self) -> str:
        return self.field

    def extract(self, x: Any, candidate: Mapping[str, Any]) -> Iterable[Any]:
        name = candidate[self.field]
        if name != self.base:
            yield str(name)
        for field, only in self.crossed.items():
            value = candidate[field]
            if value is not None and (name != self.base if only is None else name in only):
                yield (
                    f"{name}*{field}:{value}"
                    if isinstance(value, str)
                    else (f"{name}*{field}", value)
                )
