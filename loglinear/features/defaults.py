"""The templates that raw input gets when none are given."""

import re
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from loglinear.features.fields import Fields, Given
from loglinear.features.frames import Frame
from loglinear.features.lexicon import Lexicon
from loglinear.features.segments import First, Last, Length, Shared, units_of
from loglinear.features.tabular.survey import Survey
from loglinear.features.tabular.template import Tabular
from loglinear.features.template import FeatureTemplate
from loglinear.features.text import Characters, Words
from loglinear.features.tokens import Lower, Prefix, Shape, Suffix, Word
from loglinear.structures.arcs import Texts

_SAMPLE = 2000
# Thai, Lao, Tibetan, Burmese, Khmer, kana and Han: scripts that put no space between words.
_UNSPACED = "[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uff66-\uff9f]"


def _sample(values: Any) -> list[Any]:
    return list(values[:: len(values) // _SAMPLE + 1])


def text_templates(texts: Sequence[str], field: Any = None) -> list[FeatureTemplate]:
    """Tf-idf of words, or of character n-grams if the texts are written without spaces."""
    sample = "".join(text[:200] for text in _sample(texts) if isinstance(text, str))
    unspaced = not sample.isascii() and len(re.findall(_UNSPACED, sample)) > len(sample) / 10
    return [Characters(field=field) if unspaced else Words(field=field)]


def token_templates(columns: int = 1) -> list[FeatureTemplate]:
    """Words, affixes and shapes in a window of two, and the same window on any further columns."""
    lower, shape = Lower(), Shape()
    templates = [
        Word(),
        lower.at(-2, -1, 0, 1, 2),
        shape.at(-1, 0, 1),
        *(Prefix(length) for length in (1, 2, 3, 4)),
        *(Suffix(length) for length in (1, 2, 4)),
        Suffix(3).at(-1, 0, 1),
        lower.at(-1, 1) * lower,
        lower.at(-1, 1) * shape,
        shape.at(-1) * shape * shape.at(1),
    ]
    for cell in map(Word, range(1, columns)):
        templates += [cell.at(-2, -1, 0, 1, 2), cell.at(-1, 1) * cell]
    return templates


def segment_templates(texts: Texts, sources: Sequence[object]) -> list[FeatureTemplate]:
    """A segment's spelling, ends and neighbours, and its place in any lexicon among `sources`."""
    units = _sample(units_of(texts).items)
    if not all(isinstance(unit, str) for unit in units):
        raise TypeError(
            "a Segmenter's default templates read characters, or tokens that are strings: "
            "for other tokens, pass templates as `features`"
        )
    lower, shape, length = Lower(), Shape(), Length(8)
    lexicons = [source for source in sources if isinstance(source, Lexicon)]
    pair, shapes = lower.at(-1) * lower, shape.at(-1) * shape
    cut = [lower.at(-1, 0), pair.at(-1, 0, 1), shapes.at(-1, 0, 1), *lexicons]
    templates = [lower, shape, length, lower.at(-1, 1), First(lower), Last(lower)]
    templates += [Shared(First(template)) for template in cut]
    return templates + [lexicon * length for lexicon in lexicons]


def table_templates(survey: Survey) -> list[FeatureTemplate]:
    """A text template for each column of free text, and `Tabular` for the rest."""
    table = survey.decided()
    texts = [text_templates(survey.texts(name), name)[0] for name in table.names("text")]
    return [*texts, table]


def default_templates(items: Any, tokens: bool) -> list[FeatureTemplate] | None:
    """The templates that suit these sites, or None if they are rows of numbers."""
    if isinstance(items, Frame):
        if all(map(items.holds_numbers, items.series)):
            return None
        survey = Survey(Tabular())
        survey.add(items, np.ones(len(items)), None)
        return table_templates(survey)
    if hasattr(items, "shape"):
        return [Fields()] if items.dtype.kind in "US" else None
    first = next((item for item in items if not isinstance(item, list | dict) or item), {})
    if isinstance(first, str):
        return token_templates() if tokens else text_templates(items)
    if isinstance(first, list | tuple):
        numbers = [isinstance(cell, Real | np.bool_) for cell in first]
        return None if all(numbers) else [Fields() if any(numbers) else Given()]
    if isinstance(first, Mapping | set | frozenset):
        return [Given()]
    if hasattr(first, "shape") or isinstance(first, Real):
        return None
    raise TypeError(
        f"{first!r:.60} is not text, a dict, a list of names or a row of numbers: "
        "pass templates that read it as `features`"
    )
