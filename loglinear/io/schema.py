"""What a model takes from a file: the record that reads later files like the first."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from loglinear.escaping import listed
from loglinear.io.source import TABLES

READABLE = {
    "text": (*TABLES, "fasttext", "lines", "folder"),
    "fields": TABLES,
    "candidates": TABLES,
    "matrix": ("svmlight", *TABLES),
    "tokens": ("conll", "conllu"),
    "columns": ("conll", "conllu"),
    "features": ("crfsuite",),
    "spans": ("spans", "jsonl", "lines", "document", "folder"),
}
_NAME_LISTS = ("text", "numbers", "dates", "categories", "ignored")


@dataclass(frozen=True)
class Schema:
    """The shape of a model's input, and the columns that it comes from.

    kind        x is                                      needs
    text        a string
    fields      a dict of column name to str or float     text, numbers or categories
    candidates  a list of such dicts; y is an index       the same, and group
    matrix      a row of a matrix                         width
    tokens      a list of words
    columns     a list of lists of strings                width
    features    a list of lists of (name, value)
    spans       a string; y is a list of spans

    With `sparse`, a JSON object may leave out fields, and svmlight indices past `width` are
    dropped as unseen features; without it both are errors. `format` is the training file's.
    `index_base` is the svmlight index of the first column, or None if that is not known.

    With `others`, a JSON object's rare keys are features too. `missing` has more values that mean a
    missing one, and `kept_labels` those that are classes however they are spelt. `date_order` and
    `decimal` settle values that read two ways. Unless they are `imputed` by the model, missing
    numbers are 0; those of candidates take their `means`, with an indicator if `incomplete`.
    With `multi_label`, y is a list of tags.
    """

    kind: str
    label: str | None = None
    text: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    group: str | None = None
    candidate: str | None = None
    width: int | None = None
    sparse: bool = False
    format: str | None = None
    index_base: int | None = 0
    dates: tuple[str, ...] = ()
    others: bool = False
    missing: tuple[str, ...] = ()
    kept_labels: tuple[str, ...] = ()
    date_order: str | None = None
    decimal: str | None = None
    imputed: bool = False
    means: tuple[float, ...] = ()
    incomplete: tuple[str, ...] = ()
    multi_label: bool = False

    def __post_init__(self) -> None:
        if self.kind not in READABLE:
            raise ValueError(f"a schema's kind is one of {', '.join(READABLE)}, not {self.kind!r}")
        for role in (*_NAME_LISTS, "missing", "kept_labels", "incomplete"):
            names = getattr(self, role)
            if isinstance(names, str) or not all(isinstance(name, str) for name in names):
                raise ValueError(f"a schema's {role} is a list of column names, not {names!r}")
            object.__setattr__(self, role, tuple(names))
        for name in (self.label, self.group, self.candidate, self.format):
            if not isinstance(name, str | None):
                raise ValueError(f"a name in a schema is a string, not {name!r}")
        if self.date_order not in (None, "dmy", "mdy") or self.decimal not in (None, ".", ","):
            raise ValueError("a schema's date_order is dmy or mdy, and its decimal . or ,")
        object.__setattr__(self, "means", tuple(map(float, self.means)))
        if self.index_base not in (0, 1, None):
            raise ValueError(f"a schema's index_base is 0 or 1, not {self.index_base!r}")
        needs_width = self.kind == "columns" or self.width is not None
        if needs_width and not (isinstance(self.width, int) and self.width > 0):
            raise ValueError(f"a schema's width is a positive integer, not {self.width!r}")
        if self.kind in ("fields", "candidates") and not (self.features or self.others):
            raise ValueError(f"a schema of {self.kind} needs text, numbers or categories")
        if self.multi_label and (self.is_sequence or self.kind == "candidates"):
            raise ValueError("--multi-label takes a text or a row, not a sequence or a --group")
        if self.kind == "candidates" and self.group is None:
            raise ValueError("a schema of candidates needs a group")

    @property
    def features(self) -> tuple[str, ...]:
        """The names of the columns that x is made of."""
        return self.text + self.numbers + self.dates + self.categories

    @property
    def is_sequence(self) -> bool:
        """Whether each example is a sequence, with a label at every position."""
        return self.kind in ("tokens", "columns", "features")

    def describe(self) -> str:
        """One line that says how each column is used."""
        roles = {"label": self.label, "group": self.group, "candidate": self.candidate}
        parts = [f"{role}: {listed([name])}" for role, name in roles.items() if name]
        parts += [
            f"{role}: {listed(names)}" for role in _NAME_LISTS if (names := getattr(self, role))
        ]
        if self.multi_label:
            parts.append("any number of tags")
        if self.others:
            parts.append("and the rare keys")
        elif not self.features:
            shapes = {
                "text": "one text for each example",
                "spans": "texts with spans",
                "matrix": "numbered features",
                "tokens": "sequences of words",
                "columns": f"sequences of tokens with {self.width} column(s) besides the label",
                "features": "sequences of named features",
            }
            parts.append(shapes[self.kind])
        return "; ".join(parts)

    def to_json(self) -> dict[str, Any]:
        """The schema as a value for `json.dumps`."""
        return asdict(self)

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> "Schema":
        """The inverse of `to_json`. Anything else raises ValueError."""
        try:
            return cls(**value)
        except TypeError as error:
            raise ValueError(f"not a schema: {error}") from None
