"""Which labels may be neighbours when a sequence is decoded.

A table of flags or counts has a row for the previous label and a column for the next. Its last row
and column stand for the start and the end of the sequence.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from loglinear.tagging import are_chunk_tags, parse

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


def grammar_of(labels: Sequence[Hashable], bigrams: NDArray[np.float64]) -> Grammar:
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
