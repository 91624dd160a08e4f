"""Tools that run in a browser may count UTF-16 units, so that an emoji is two. Find out which."""

import re
import unicodedata
from itertools import accumulate

from loglinear.io.exports import Record
from loglinear.tagging import Span

CODE_POINTS, UTF16 = UNITS = ("code-points", "utf-16")
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_SPACED_BELOW = "\u0e00"  # from Thai onwards, most scripts put no space between words


def differ(text: str) -> bool:
    """Whether the two counts differ for a text."""
    return _ASTRAL.search(text) is not None


def readings(record: Record, given: str | None) -> dict[str, list[Span]]:
    """The spans in code points, by each way of counting that fits the record best."""
    text, marked = record.text, record.spans or []
    found = {CODE_POINTS: [span[:3] for span in marked]}
    if given == UTF16 or (not given and not record.from_python and differ(text)):
        found = ({} if given else found) | {UTF16: _counted(record, 2, 1)}
    if "\r\n" in text and any(span.quote for span in marked):  # Label Studio may count it as one
        found |= {f"{name}, CRLF": _counted(record, 1 + (name == UTF16), 0) for name in found}
    if len(found) > 1:
        faults = {name: _faults(record, spans) for name, spans in found.items()}
        found = {name: found[name] for name in found if faults[name] == min(faults.values())}
    return found


def misquoted(record: Record, spans: list[Span]) -> list[str]:
    """The texts that the tool gives for spans, where the offsets cover something else."""
    pairs = zip(record.spans or (), spans, strict=True)
    return [
        given.quote
        for given, (start, stop, _) in pairs
        if given.quote and _bare(given.quote) != _bare(record.text[max(start, 0) : stop])
    ]


def ends_in_runs(text: str, spans: list[Span]) -> int:
    """How many ends lie within a run of one script: weak evidence against a way of counting."""
    ends = [end for span in spans for end in span[:2] if 0 < end < len(text)]
    return sum(_script(text[end - 1]) == _script(text[end]) for end in ends)


def _script(character: str) -> str:
    return unicodedata.name(character, "").partition(" ")[0]


def _bare(text: str) -> str:
    return "".join(text.replace("\\n", "").replace("\\r", "").split())  # some quotes escape these


def _counted(record: Record, astral: int, carriage_return: int) -> list[Span]:
    """With these widths. An offset within a character, or past the text, becomes −1."""
    text = record.text
    widths = [astral if character > "\uffff" else 1 for character in text]
    for pair in re.finditer("\r\n", text):
        widths[pair.start()] = carriage_return
    places = {unit: place for place, unit in enumerate(accumulate(widths, initial=0))}
    return [(places.get(a, -1), places.get(b, -1), label) for a, b, label, _ in record.spans or ()]


def _faults(record: Record, spans: list[Span]) -> tuple[int, int, int]:
    """Spans outside the text; those misquoted; and ends at white space or within a word."""
    text = record.text
    inside = [(start, stop) for start, stop, _ in spans if 0 <= start < stop <= len(text)]
    pairs = [text[end - 1 : end + 1] for span in inside for end in span if 0 < end < len(text)]
    ragged = sum(text[start].isspace() + text[stop - 1].isspace() for start, stop in inside)
    ragged += sum(pair.isalnum() and max(pair) < _SPACED_BELOW for pair in pairs)
    return len(spans) - len(inside), len(misquoted(record, spans)), ragged
