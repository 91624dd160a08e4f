"""Templates of the label."""

from collections.abc import Hashable, Iterable

from loglinear.features.template import FeatureTemplate


class LabelParts(FeatureTemplate, name="LabelParts"):
    """The parts of a label between separators: `NOUN|Case=Nom` gives `NOUN` and `Case=Nom`.

    The parts of a tuple are its items.
    """

    kind = "label"

    def __init__(self, sep: str = "|") -> None:
        if not isinstance(sep, str) or not sep:
            raise ValueError(f'sep must be the text between the parts, such as "|", not {sep!r}')
        self.sep = sep

    @property
    def label(self) -> str:
        return "parts"

    def extract(self, label: Hashable) -> Iterable[str]:
        parts = map(str, label) if isinstance(label, tuple) else str(label).split(self.sep)
        return list(dict.fromkeys(filter(None, parts)))
