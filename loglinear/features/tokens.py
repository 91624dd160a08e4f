"""Templates for tokens. A token is a string, or a row whose first column is one."""

import contextlib
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any, cast

import numpy as np

from loglinear.features.names import Names
from loglinear.features.outputs import Outputs
from loglinear.features.shapes import shape_of, shapes_of
from loglinear.features.sites import Sites
from loglinear.features.template import FeatureTemplate
from loglinear.unicode import normalised

_FEW_WORDS = 200  # for which a string each costs less than the calls of a kernel


class Forms:
    """Some words, as written and in lower case. If they are many, `joined` ends each in a NUL."""

    def __init__(self, words: list[str]) -> None:
        text = "\0".join(words) + "\0" if len(words) > _FEW_WORDS else ""
        self.joined = text if text.count("\0") == len(words) else ""
        self._spelt, self._names = {False: words}, dict[bool, Names]()

    def spelt(self, lower: bool) -> list[str]:
        """As strings."""
        if lower not in self._spelt:
            self._spelt[lower] = list(map(str.lower, self._spelt[False]))
        return self._spelt[lower]

    def names(self, lower: bool) -> Names:
        """In bulk."""
        if lower not in self._names:
            self._names[lower] = self.cut(self.joined.lower() if lower else self.joined)
        return self._names[lower]

    def cut(self, text: str) -> Names:
        """The names in a text that has a NUL after that of each word."""
        return cast(Names, Names.ended(text, len(self._spelt[False])))


def cell(token: Any, column: Any) -> Any:
    """One column of a token."""
    if not isinstance(token, str):
        try:
            return token[column]
        except LookupError:
            raise LookupError(f"the token {token!r:.60} has no column {column!r}") from None
    if column != 0:
        raise LookupError(f"the token {token!r:.60} is plain text, with no column {column!r}")
    return token


def cells(tokens: Sequence[Any], column: Any) -> Iterable[Any]:
    """`cell` of each token, with no Python call for each where all are alike."""
    kinds = set(map(type, tokens))
    if kinds == {str} and column == 0:
        return tokens
    if kinds <= {list, tuple} and type(column) is int:
        with contextlib.suppress(IndexError):
            return list(map(itemgetter(column), tokens))
    return [cell(token, column) for token in tokens]


class _Spelling(FeatureTemplate):
    """One name for each token, from the spelling of a column."""

    lower = False  # whether `spell` is given the words in lower case

    def __init__(self, column: Any = 0) -> None:
        self.column = column

    @property
    def label(self) -> str:
        stem = f"{self.name.lower()}{getattr(self, 'length', '')}"
        return stem if self.column == 0 else f"{stem}({self.column})"

    @abstractmethod
    def spell(self, words: list[str]) -> list[str]:
        """The name for each word."""

    def _words(self, tokens: Sequence[Any]) -> list[str]:
        return normalised(cells(tokens, self.column))

    def extract(self, token: Any) -> Iterable[str]:
        (word,) = self._words([token])
        yield from self.spell([word.lower() if self.lower else word])

    def outputs(self, sites: Sites) -> Outputs:
        key = type(self)._words, self.column
        if (forms := sites.shared.get(key)) is None:
            try:
                forms = sites.shared[key] = Forms(self._words(sites.distinct[0]))
            except (LookupError, TypeError):
                return super().outputs(sites)  # token by token, to name the one at fault
        if (own := (type(self), self.label)) not in sites.shared:
            bulk = type(self) in _BUILT_IN and forms.joined
            names = self._in_bulk(forms) if bulk else self.spell(forms.spelt(self.lower))
            sites.shared[own] = Outputs(names)
        return sites.shared[own]

    def _in_bulk(self, forms: Forms) -> Names:
        """`spell`, with no string made for each word."""
        return forms.names(self.lower)


class Word(_Spelling, name="Word"):
    """The token as written."""

    def spell(self, words: list[str]) -> list[str]:
        return words


class Column(Word, name="Column"):
    """One cell of the token's row, with no normalisation: CRF++'s %x[0, column]."""

    def _words(self, tokens: Sequence[Any]) -> list[str]:
        return [c if type(c) is str else str(c) for c in cells(tokens, self.column)]


class Lower(Word, name="Lower"):
    """The token in lower case."""

    lower = True


class _Affix(_Spelling):
    lower = True

    def __init__(self, length: int = 3, column: Any = 0) -> None:
        if not isinstance(length, int) or length < 1:
            raise ValueError(f"length must be a whole number from 1, not {length!r}")
        self.length, self.column = length, column


class Prefix(_Affix, name="Prefix"):
    """The first `length` characters, in lower case."""

    def spell(self, words: list[str]) -> list[str]:
        part = slice(self.length)
        return [word[part] for word in words]

    def _in_bulk(self, forms: Forms) -> Names:
        return forms.names(self.lower).affixes(self.length, False)


class Suffix(_Affix, name="Suffix"):
    """The last `length` characters, in lower case."""

    def spell(self, words: list[str]) -> list[str]:
        part = slice(-self.length, None)
        return [word[part] for word in words]

    def _in_bulk(self, forms: Forms) -> Names:
        return forms.names(self.lower).affixes(self.length, True)


class Shape(_Spelling, name="Shape"):
    """The classes of the characters, each run written once: "McCoy-22" is "XxXx-d"."""

    def spell(self, words: list[str]) -> list[str]:
        return list(map(shape_of, words))

    def _in_bulk(self, forms: Forms) -> Names:
        return forms.cut(shapes_of(forms.joined))


_BUILT_IN = {Word, Column, Lower, Prefix, Suffix, Shape}  # a subclass may spell in its own way


class Speller:
    """Several of the templates above at once, for a few tokens: each column is read only once."""

    def __init__(self, leaves: Sequence[_Spelling]) -> None:
        keys = [(type(leaf)._words, leaf.column) for leaf in leaves]
        readers = {key: leaf._words for key, leaf in zip(keys, leaves, strict=True)}
        self._readers = list(readers.values())
        self._spells = [
            (leaf.spell, 2 * list(readers).index(key) + leaf.lower)
            for key, leaf in zip(keys, leaves, strict=True)
        ]

    @classmethod
    def of(cls, leaves: Sequence[Any]) -> "Speller | None":
        """None unless there are some templates, and all are of those kinds."""
        kinds = set(map(type, leaves))
        return cls(leaves) if kinds and kinds <= _BUILT_IN else None

    def __call__(self, tokens: Sequence[Any]) -> Iterable[tuple[str, ...]]:
        """For each token, the name that each template gives it."""
        forms: list[list[str]] = []
        for read in self._readers:
            words = read(tokens)
            forms += words, list(map(str.lower, words))
        return zip(*[spell(forms[form]) for spell, form in self._spells], strict=True)


class Vectors(FeatureTemplate, name="Vectors"):
    """A dense vector for each token: the array in one of its columns, or its entry in `table`.

    A word missing from the table, as written and in lower case, gets no features.
    """

    def __init__(self, table: Mapping[str, Any] | None = None, column: Any = 0) -> None:
        self.table, self.column = table, column

    @property
    def label(self) -> str:
        return "vectors" if self.column == 0 else f"vectors({self.column})"

    def extract(self, token: Any) -> Iterable[tuple[str, Any]]:
        whole = isinstance(token, np.ndarray) and token.dtype.kind == "f"
        vector = token if whole else cell(token, self.column)
        if self.table is not None:
            vector = self.table.get(vector, self.table.get(vector.lower()))
        if vector is not None:
            yield "", np.asarray(vector, float)
