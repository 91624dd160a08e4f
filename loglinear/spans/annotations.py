"""Texts and their spans as users give them: checked, and put in order."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from operator import index
from typing import Any

from loglinear.escaping import quoted
from loglinear.tagging import Span as Annotation


def checked(text: str, given: Any) -> list[Annotation]:
    """A text's spans in order, once each, and without the white space at their ends."""
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise TypeError(f"expected a list of (start, stop, label), not {given!r:.60}")
    spans = sorted({_trimmed(text, span) for span in given})
    for one, other in pairwise(spans):
        if other[0] < one[1]:
            raise ValueError(
                f"the spans {_shown(text, one)} and {_shown(text, other)} overlap: "
                "keep one, or train a tagger for each layer"
            )
    return spans


def _shown(text: str, span: Annotation) -> str:
    return f"{span!r:.80} {quoted(text[span[0] : span[1]])}"


def _trimmed(text: str, span: Any) -> Annotation:
    try:
        start, stop, label = index(span[0]), index(span[1]), span[2]
    except (TypeError, LookupError):
        raise TypeError(
            f"a span is (start, stop, label), with whole numbers as offsets, not {span!r:.60}"
        ) from None
    if not isinstance(label, str):
        raise TypeError(f"the label of the span {span!r:.60} must be text")
    if start < 0 or stop > len(text):
        raise ValueError(f"the span {span!r:.60} lies outside the text's {len(text)} characters")
    if start >= stop or not (core := (inside := text[start:stop]).strip()):
        raise ValueError(f"the span {span!r:.60} is empty, or holds only white space")
    start += len(inside) - len(inside.lstrip())
    return start, start + len(core), str(label)


def all_checked(texts: Iterable[str], y: Any, numbers: Iterable[int]) -> list[list[Annotation]]:
    """`checked` for each example, which an error names."""
    spans = []
    for text, given, number in zip(texts, y, numbers, strict=True):
        try:
            spans.append(checked(text, given))
        except (TypeError, ValueError) as error:
            raise type(error)(f"example {number}: {error}") from None
    return spans


def checked_texts(inputs: Any, numbers: Iterable[int]) -> list[str]:
    """The inputs, if each is a string."""
    if not isinstance(inputs, list):
        raise TypeError("X must be a list of texts, or one column of them, not a table or a matrix")
    for text, number in zip(inputs, numbers, strict=True):
        if not isinstance(text, str):
            raise TypeError(
                f"example {number} must be a string, not {text!r:.60}: for lists of tokens, use CRF"
            )
    return inputs
