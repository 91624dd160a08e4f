"""A model's names and weights, as CRFsuite shows them."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from loglinear.engine.arrays import Array
from loglinear.inference.frozen import FrozenDict
from loglinear.inference.model import Model
from loglinear.storage import crfsuite

Pairs = dict[tuple[str, str], float]


class Info:
    """The ids of a model's `labels` and `attributes`, and the weights that are not 0."""

    def __init__(self, model: Model) -> None:
        self._contents = labels, packed, states, transitions = crfsuite.contents_of(model)
        attributes = packed.strings()

        def named(sources: list[str], features: Array) -> Pairs:
            return FrozenDict({(sources[i], labels[k]): w for _, i, k, w in features.tolist()})

        self.labels, self.attributes = _ids(labels), _ids(attributes)
        self.state_features = named(attributes, states)
        self.transitions = named(labels, transitions)

    @cached_property
    def header(self) -> dict[str, str]:
        """The fields at the start of the model's file."""
        return FrozenDict(crfsuite.header_of(crfsuite.pack(self._contents)))

    def dump(self) -> Iterator[str]:
        """The lines of `crfsuite dump`."""
        sections = {
            "FILEHEADER": (f"{field}: {value}" for field, value in self.header.items()),
            "LABELS": _numbered(self.labels),
            "ATTRIBUTES": _numbered(self.attributes),
            "TRANSITIONS": _arrows(1, self.transitions),
            "STATE_FEATURES": _arrows(0, self.state_features),
        }
        for title, lines in sections.items():
            yield f"{title} = {{\n"
            yield from (f"  {line}\n" for line in lines)
            yield "}\n\n"


def _ids(names: list[str]) -> dict[str, str]:
    return FrozenDict({name: str(number) for number, name in enumerate(names)})


def _numbered(ids: Mapping[str, str]) -> Iterator[str]:
    return (f"{number:>5}: {name}" for name, number in ids.items())


def _arrows(kind: int, weights: Pairs) -> Iterator[str]:
    return (f"({kind}) {source} --> {label}: {w:f}" for (source, label), w in weights.items())
