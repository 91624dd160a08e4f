"""Tags that mark chunks: reading them as spans, writing spans as tags, and converting schemes.

A tag is O, or a letter with or without a type, as in B and B-PER. Whatever the scheme's letters,
each has a role: B begins a chunk, I is inside, E ends, S is a single token, and O is outside.
"""

import functools
import re
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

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


# Which labels may be neighbours in decoding. A table of flags or counts has a row for the previous
# label and a column for the next. Its last row and column stand for the start and the end.
Flags = NDArray[np.bool_]

# A slip of annotation happens once, or in a few of a thousand uses of a tag.
_HABIT = 0.1  # the share of a tag's uses from which a repeated fault is the data's convention
_SHARE, _TIMES = 0.01, 3  # a smaller share is common too, if the pair occurs so many times


class Grammar(NamedTuple):
    """The rules of tag schemes that some data keeps, and the common pairs that break them.

    In a pair, None is the start or the end.
    """

    rules: tuple[str, ...] = ()
    exceptions: tuple[tuple[str | None, str | None], ...] = ()

    def forbidden(self, labels: Sequence[Hashable]) -> Flags | None:
        """Flags for the pairs that it forbids, or None if it has no rules."""
        if not self.rules:
            return None
        breaking = _rules(labels)
        return np.any([breaking[rule] for rule in self.rules], 0) & ~listed(labels, self.exceptions)


def follows_scheme(labels: Sequence[Hashable], bigrams: NDArray[np.float64]) -> Grammar:
    """The grammar of data with these counts of consecutive labels, stray tags aside."""
    if not are_chunk_tags(labels):
        return Grammar()
    roles, breaking = _roles_and_types(labels)[0], _rules(labels)
    uses = np.maximum(bigrams.sum(axis=0), bigrams.sum(axis=1))
    once = bigrams[bigrams > 0].min(initial=1)  # sample weights may all be small
    broken = {rule: bigrams[pairs].sum() for rule, pairs in breaking.items()}
    rules = tuple(
        rule
        for rule in _scheme_rules(set(roles), broken)
        if not _is_habit(broken[rule] / once, uses[roles == rule[0]].sum() / once)
    )
    if (forbidden := Grammar(rules).forbidden(labels)) is None:
        return Grammar()
    times, rarer = bigrams / once, np.minimum(uses[:, None], uses) / once
    common = forbidden & (_is_habit(times, rarer) | (times >= np.maximum(_TIMES, _SHARE * rarer)))
    allowed = ~forbidden | common
    if not (allowed[-1] & allowed.diagonal() & allowed[:, -1])[:-1].any():
        return Grammar()  # no tag can fill a sequence, so some length may have no labelling
    names = cast(list[str | None], [*labels, None])
    return Grammar(rules, tuple((names[a], names[b]) for a, b in np.argwhere(common)))


def listed(labels: Sequence[Hashable], pairs: Iterable[Sequence[Hashable]]) -> Flags:
    """Flags for (previous, next) pairs in which None is the start or the end."""
    numbers = {label: n for n, label in enumerate([*labels, None])}
    flags = np.zeros((len(numbers), len(numbers)), bool)
    for pair in pairs:
        if isinstance(pair, str) or len(pair) != 2 or not all(label in numbers for label in pair):
            raise ValueError(
                'constraints must be "auto", None, or pairs of labels that may not be neighbours; '
                f"{pair!r:.60} is not a pair of this model's labels"
            )
        flags[numbers[pair[0]], numbers[pair[1]]] = True
    return flags


def _roles_and_types(labels: Sequence[Hashable]) -> NDArray[np.str_]:
    return np.array([parse(label) for label in [*labels, "O"]]).T


def _rules(labels: Sequence[Hashable]) -> dict[str, Flags]:
    """The pairs that break each rule. A rule's name starts with the role that it is about."""
    roles, types = _roles_and_types(labels)
    alike = (types[:, None] == types) & (roles != "O")[:, None] & (roles != "O")
    joined = alike & np.isin(roles, ["B", "I"])[:, None] & np.isin(roles, ["I", "E"])
    return {
        "I continues": (roles == "I") & ~joined,
        "E continues": (roles == "E") & ~joined,
        "B is continued": (roles == "B")[:, None] & ~joined,
        "I is continued": (roles == "I")[:, None] & ~joined,
        "B follows its type": (roles == "B") & ~alike,
        "E precedes its type": (roles == "E")[:, None] & ~alike,
    }


def _scheme_rules(roles: set[str], broken: dict[str, float]) -> tuple[str, ...]:
    """The rules of the scheme that has these roles and is broken least."""
    if roles >= {"B", "E"}:  # BIOES, BILOU and BMES
        return "I continues", "E continues", "B is continued", "I is continued"
    if "B" in roles:  # IOB2 or IOB1
        return (min("I continues", "B follows its type", key=broken.__getitem__),)
    if "E" in roles:  # IOE2 or IOE1
        return (min("I is continued", "E precedes its type", key=broken.__getitem__),)
    return ()


def _is_habit(times: NDArray[np.float64], uses: NDArray[np.float64]) -> Flags:
    return (times > 1) & (times >= _HABIT * uses)
