"""Tags that mark chunks: reading them as spans, writing spans as tags, and converting schemes.

A tag is O, or a letter with or without a type, as in B and B-PER. Whatever the scheme's letters,
each has a role: B begins a chunk, I is inside, E ends, S is a single token, and O is outside.
"""

import functools
import re
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

__all__ = ["SCHEMES", "convert", "from_spans", "scheme_of", "to_spans"]

Span = tuple[int, int, str]  # start, stop and type, which is "" for tags without one


class _Scheme(NamedTuple):
    letters: str  # for the roles B, I, E and S, with a space for one that the scheme lacks
    sparing: bool = False  # B or E only parts two chunks of one type that touch


# Where several fit the same tags, the first is taken.
_SCHEMES = {
    "IOB2": _Scheme("BI  "),
    "IOE2": _Scheme(" IE "),
    "BIOES": _Scheme("BIES"),
    "BILOU": _Scheme("BILU"),
    "BMES": _Scheme("BMES"),
    "IOB1": _Scheme("BI  ", sparing=True),
    "IOE1": _Scheme(" IE ", sparing=True),
}
SCHEMES = tuple(sorted(_SCHEMES))
_ALIASES = {"BIO": "IOB2", "IOBES": "BIOES", "BILUO": "BILOU"}
_ROLES = {"M": "I", "L": "E", "U": "S"}
_TAG = re.compile(r"O|[BIMESLU](-.+)?", re.DOTALL)


def is_tag(label: Hashable) -> bool:
    """Whether a label is a tag of some scheme."""
    return isinstance(label, str) and _TAG.fullmatch(label) is not None


def are_chunk_tags(labels: Iterable[Hashable]) -> bool:
    """Whether a set of labels marks chunks, in any scheme, with or without types."""
    tags = set(labels)
    if not all(map(is_tag, tags)):
        return False
    # Bare letters such as {"S", "M", "L"} are more likely classes than parts of chunks.
    telling = ("BI", "BE", "BL", "IE", "BO", "IO")
    return any("-" in str(tag) for tag in tags) or any(tags.issuperset(two) for two in telling)


@functools.lru_cache(2**14)
def parse(tag: str) -> tuple[str, str]:
    """A tag's role and type."""
    if not is_tag(tag):
        raise ValueError(
            f"{tag!r:.60} is in none of the tag schemes ({', '.join(SCHEMES)}): write O, or a "
            "capital letter and any type, as in B-PER; or score the labels one by one"
        )
    return _ROLES.get(tag[0], tag[0]), tag[2:]


def to_spans(tags: Sequence[str], scheme: str | None = None) -> list[Span]:
    """The (start, stop, type) of each chunk.

    By conlleval's rules, every tag but O is in a chunk, so a stray I-X opens one. With a `scheme`,
    only the chunks that are well formed in it count, as in seqeval's strict mode.
    """
    spans: list[Span] = []
    open_type = None
    for t, (role, kind) in enumerate(map(parse, tags)):
        if role != "O":
            start = spans.pop()[0] if kind == open_type and role in "IE" else t
            spans.append((start, t + 1, kind))
        open_type = kind if role in "BI" else None
    return spans if scheme is None else _well_formed(tags, spans, scheme)


def from_spans(spans: Iterable[Span], length: int, scheme: str = "IOB2") -> list[str]:
    """The tags of `length` tokens with these (start, stop, type), which must not overlap."""
    alphabet, sparing = _SCHEMES[_name(scheme)]
    begin, inside, end, single = tuple(alphabet)
    ordered = sorted(spans, key=lambda span: span[:2])
    starts = {(start, kind) for start, _, kind in ordered}
    stops = {(stop, kind) for _, stop, kind in ordered}
    tags, free = ["O"] * length, 0
    for start, stop, kind in ordered:
        if not 0 <= start < stop <= length:
            raise ValueError(f"the span {start}:{stop} is empty, or outside the {length} tokens")
        if start < free:
            raise ValueError(f"the span {start}:{stop} overlaps another, which tags cannot show")
        letters = [inside] * (stop - start)
        if begin != " " and (not sparing or (start, kind) in stops):
            letters[0] = begin
        if end != " " and (not sparing or (stop, kind) in starts):
            letters[-1] = end
        if single != " " and len(letters) == 1:
            letters[0] = single
        tags[start:stop] = letters if kind == "" else [f"{letter}-{kind}" for letter in letters]
        free = stop
    return tags


def convert(tags: Sequence[str], scheme: str) -> list[str]:
    """The same chunks in `scheme`. The tags may be in any scheme, and stray ones are mended."""
    return from_spans(to_spans(tags), len(tags), scheme)


def scheme_of(sequences: Sequence[Sequence[str]], others: Iterable[str] = ()) -> str:
    """The scheme in which most chunks are well formed. It also has the letters of `others`."""
    tags = set(others).union(*sequences)
    letters = {tag[0] for tag in tags if parse(tag)[0] != "O"}
    fitting = [name for name, scheme in _SCHEMES.items() if letters.issubset(scheme.letters)]
    if not fitting:
        raise ValueError(f"no tag scheme has all the letters {', '.join(sorted(letters))}")

    def agreement(name: str) -> int:
        pairs = (zip(some, convert(some, name), strict=True) for some in sequences)
        return sum(given == written for some in pairs for given, written in some)

    return max(fitting, key=agreement) if len(fitting) > 1 else fitting[0]


def _name(scheme: str) -> str:
    name = _ALIASES.get(name := str(scheme).upper(), name)
    if name not in _SCHEMES:
        raise ValueError(f"a tag scheme is one of {', '.join(SCHEMES)}, not {scheme!r:.60}")
    return name


def _well_formed(tags: Sequence[str], spans: list[Span], scheme: str) -> list[Span]:
    """The spans whose tags are just those that the scheme would write."""
    name, tags = _name(scheme), list(tags)
    for tag in tags:
        if tag != "O" and tag[0] not in _SCHEMES[name].letters:
            raise ValueError(f"{tag!r:.60} is not a tag of the scheme {name}")
    written = from_spans(spans, len(tags), name)
    if name == "IOB1":
        return _well_formed_iob1(tags, spans, written)
    return [span for span in spans if tags[span[0] : span[1]] == written[span[0] : span[1]]]


def _well_formed_iob1(tags: list[str], spans: list[Span], written: list[str]) -> list[Span]:
    """seqeval drops just the token of a stray B, and a lone B just before a stray one."""
    stray = {start for start, _, _ in spans if tags[start] != written[start]}
    trimmed = ((start + (start in stray), stop, kind) for start, stop, kind in spans)
    return [
        (start, stop, kind)
        for start, stop, kind in trimmed
        if start < stop and not (stop in stray and tags[stop - 1][0] == "B")
    ]
