"""Keep what is not a label from becoming a class: invisible characters, titles and comments."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from loglinear.escaping import quoted
from loglinear.io.batch import Batch
from loglinear.io.source import Source
from loglinear.tagging import is_tag
from loglinear.unicode import normalised
from loglinear.warning import warn

# Joiners spell words in Persian and the Indic scripts, so they go only from a label's ends.
_JOINERS = "\u200c\u200d"
_HEADINGS = ("label", "labels", "tag", "tags", "class", "pos", "upos", "ner", "ner_tags", "chunk")
_ENOUGH = 4  # other labels in a file; among fewer, any label is a rare one


def visible(label: str) -> str:
    """A label as it looks, so that two which look the same are equal."""
    if label.isascii() and label.isprintable():
        return label.strip()
    shown = (c for c in label if c in _JOINERS or unicodedata.category(c) not in ("Cf", "Cc"))
    return normalised(["".join(shown)], "NFC")[0].strip().strip(_JOINERS).strip()


def label_key(label: str) -> str:
    """The form in which two spellings of a label are equal: 1 and 1.0, or True and TRUE."""
    if label.lower() in ("true", "false"):
        return label.lower()
    return label.partition(".")[0] if re.fullmatch(r"-?\d+\.0+", label) else label


def all_visible(labels: list[str]) -> list[str]:
    """`visible` of each label, quickly if none changes."""
    joined = "".join(labels)
    plain = joined.isascii() and joined.isprintable() and " " not in joined
    return labels if plain else list(map(visible, labels))


class Strays:
    """Warns of a label that stands out, and is only on lines that could be titles or comments.

    Such a line has the shape of an example, so it can be neither skipped nor refused.
    """

    def __init__(self, source: Source, known: Collection[str]) -> None:
        self.source, self.known = source, known
        self._doubted, self._lines = Counter[str](), dict[str, int]()

    def doubt(self, line: int, label: str) -> None:
        """Note the label of such a line."""
        self._doubted[label] += 1
        self._lines.setdefault(label, line)

    def watching(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """The same labelled batches, with any warning after the last."""
        counts = Counter[str]()
        for batch in batches:
            for labels in batch.y if batch.originals else [batch.y]:
                counts.update(labels)
            yield batch
        sure = counts - self._doubted
        if sure.total() < _ENOUGH:
            return
        rarest, cases = min(sure.values()), set(map(_case, sure))
        for label, line in self._lines.items():
            if label in sure or label in self.known or is_tag(label):
                continue
            if counts[label] < rarest or _case(label) not in cases or label.lower() in _HEADINGS:
                cause = f"{quoted(label)} is read as a label, but no usual example has it"
                fix = "if the line is a title, a header or a comment, remove it"
                warn(str(self.source.error(line, f"{cause}; {fix}")))
                return


def _case(label: str) -> tuple[bool, bool]:
    return label.islower(), label.isupper()
