"""Work out a schema from the head of a training file and the user's options."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from loglinear.columns import is_free_text
from loglinear.io import cells
from loglinear.io.conll import conll_schema
from loglinear.io.conllu import conllu_schema
from loglinear.io.delimited import Delimited
from loglinear.io.errors import listed, quoted
from loglinear.io.jsonl import JsonLines
from loglinear.io.names import LABEL_NAMES, TEXT_NAMES, Header, folded
from loglinear.io.reading import batches
from loglinear.io.schema import Schema
from loglinear.io.source import Source
from loglinear.io.tables import Table, column, lacks_header, open_table

HEAD = 1000  # rows that decide the types

_IDENTIFIER = re.compile(r"(.*_)?(id|uuid|guid|url)|idx|index|unnamed:?_\d+")
# Meant as a number, though perhaps not one that we read: 1,5 and 1 234,50 and (12) and $3.
_NUMERAL = re.compile(r"[-+−(]?[$€£]?\d+([ ,.'\xa0\u202f]\d{3})*([.,]\d+)?([eE][-+]?\d+)? ?[-%)€]?")
_CODE = re.compile(r"0\d+")


def infer_schema(
    source: Source,
    *,
    label: str | None = None,
    text: Sequence[str] = (),
    numbers: Sequence[str] = (),
    categories: Sequence[str] = (),
    ignore: Sequence[str] = (),
    group: str | None = None,
    candidate: str | None = None,
    labelled: bool = True,
) -> Schema:
    """The schema of a file. The options name columns; the rest are inferred.

    Unless it is `labelled`, a table need not have a column of labels.
    """
    options = {
        "label": [label] if label else [],
        "group": [group] if group else [],
        "candidate": [candidate] if candidate else [],
        "text": text,
        "numbers": numbers,
        "categories": categories,
        "ignore": ignore,
    }
    source = source.preview()
    if source.format in ("csv", "tsv", "jsonl"):
        if candidate and not group:
            raise source.error(None, "--candidate needs --group, the column that joins the rows")
        return _table_schema(open_table(source), options, labelled)
    for flag, names in options.items():
        if names and not (flag == "label" and source.format in ("conll", "conllu")):
            raise source.error(None, f"--{flag} does not apply to the {source.format} format")
    if source.format == "conll":
        return conll_schema(source, label)
    if source.format == "conllu":
        schema = conllu_schema(source, label)
    else:
        kind = {"svmlight": "matrix", "crfsuite": "features"}.get(source.format, "text")
        schema = Schema(kind, sparse=kind == "matrix", format=source.format)
    if next(batches(source, schema, labelled=labelled), None) is None:
        raise source.error(None, "it is empty")
    return schema


def _table_schema(table: Table, options: dict[str, Sequence[str]], labelled: bool) -> Schema:
    if isinstance(table, JsonLines):
        table.keep_sample(HEAD)
    may_be_bare = not any(options.values()) and len(table.header.names) == 2
    if (
        may_be_bare
        and isinstance(table, Delimited)
        and table.separator == "\t"
        and lacks_header(table, ())
    ):
        return _headerless_schema(table)
    roles, names = _roles(table, options, labelled), table.header.names

    def having(*wanted: str) -> tuple[str, ...]:
        return tuple(name for name in names if roles[name] in wanted)

    features = having("text", "numbers", "categories", "candidate")
    if not features:
        raise table.source.error(
            table.line,
            f"no column of {listed(names)} is left for features; "
            "name some with --text, --numbers or --categories",
        )
    is_text = len(features) == 1 and features == having("text")
    kind = "candidates" if having("group") else "text" if is_text else "fields"
    records = table.head if isinstance(table, JsonLines) and not is_text else []
    return Schema(
        kind,
        label=next(iter(having("label")), None),
        text=having("text"),
        numbers=having("numbers"),
        categories=having("categories", "candidate"),
        ignored=having("ignore"),
        group=next(iter(having("group")), None),
        candidate=next(iter(having("candidate")), None),
        sparse=any(name not in record for record in records for name in features),
        format=table.source.format,
    )


def _roles(table: Table, options: dict[str, Sequence[str]], labelled: bool) -> dict[str, str]:
    """Each column's role, named as its option is: the user's choice, a convention or a guess."""
    roles, names = _given_roles(table, options), table.header.names
    if not options["label"] and (label := _conventional(names, roles, LABEL_NAMES)):
        roles[label] = "label"
    nested = table.nested() if isinstance(table, JsonLines) else set()
    head = _head(table, [name for name in names if name not in nested])
    text = None if options["text"] or options["group"] else _conventional(names, roles, TEXT_NAMES)
    if text and (folded(text) == "text" or _role(text, head.get(text, [])) == "text"):
        roles[text] = "text"
    # A nested value that would be a feature is refused when the file is read.
    guesses = {name: _role(name, head.get(name, [])) for name in names if name not in roles}
    if labelled and "label" not in roles.values():
        free = {name: guesses[name] for name in head if name not in roles}
        roles[_only_plausible_label(table, free, head)] = "label"
    if "text" in roles.values() and not options["group"]:
        guesses = dict.fromkeys(guesses, "ignore")
    return guesses | roles


def _given_roles(table: Table, options: dict[str, Sequence[str]]) -> dict[str, str]:
    roles: dict[str, str] = {}
    for role, names in options.items():
        for wanted in names:
            name = column(table, [wanted], f"check --{role}, and that this line is the header")
            if roles.setdefault(name, role) != role:
                cause = f"{quoted(name)} is in both --{roles[name]} and --{role}"
                raise table.source.error(None, cause)
    return roles


def _conventional(names: list[str], taken: dict[str, str], usual: Sequence[str]) -> str | None:
    return Header(name for name in names if name not in taken).find(*usual)


def _head(table: Table, names: list[str]) -> dict[str, list[str]]:
    """The first cells of each named column."""
    head: dict[str, list[str]] = {name: [] for name in names}
    rows = 0
    for lines, columns in table.chunks(names):
        for name in head:
            head[name] += columns[name]
        rows += len(lines)
        if rows >= HEAD:
            break
    if not rows:
        raise table.source.error(table.line, "there are no rows below the header")
    return head if isinstance(table, JsonLines) else {name: head[name][:HEAD] for name in head}


def _role(name: str, values: list[str]) -> str:
    filled = [value for value in values if value not in cells.MISSING]
    if _IDENTIFIER.fullmatch(folded(name)):
        return "ignore"
    enough = len(filled) >= 20
    # A few words among numbers are mistakes to report when the file is read, not categories.
    if _mostly_numerals(filled) and not any(map(_CODE.fullmatch, filled)):
        counts_rows = enough and all(b - a == 1 for a, b in pairwise(map(cells.number, filled)))
        return "ignore" if counts_rows else "numbers"
    if is_free_text(filled):
        return "text"
    return "ignore" if enough and len(set(filled)) == len(filled) else "categories"


def _mostly_numerals(values: list[str]) -> bool:
    votes = 0
    for value, count in Counter(values).items():
        if _NUMERAL.fullmatch(value) or not math.isnan(cells.number(value)):
            votes += count
            if 2 * votes > len(values):
                return True
    return False


def _only_plausible_label(table: Table, guesses: dict[str, str], head: dict[str, list[str]]) -> str:
    def is_plausible(name: str) -> bool:
        few_integers = len(set(head[name])) <= 20 and all(
            cells.number(value).is_integer() for value in head[name] if value
        )
        return guesses[name] == "categories" or (guesses[name] == "numbers" and few_integers)

    plausible = list(filter(is_plausible, guesses))
    if len(plausible) != 1:
        raise table.source.error(
            table.line,
            f"cannot tell which of {listed(table.header.names)} is the label; name it with "
            "--label (this line must be the header, with no title above it)",
        )
    if isinstance(table, Delimited) and plausible[0] in head[plausible[0]]:
        raise table.source.error(table.line, "this is a row of data; add a header above it")
    return plausible[0]


def _headerless_schema(table: Delimited) -> Schema:
    table.name_columns(["label", "text"])
    labels, texts = _head(table, ["label", "text"]).values()
    first_is_data = labels[0] in labels[1:] or len(texts[0].split()) >= 4
    if not first_is_data or len(set(labels)) > len(set(texts)) or _role("", texts) == "numbers":
        raise table.source.error(
            table.line,
            "this is neither a known header nor clearly label<TAB>text; if it is a header, name "
            "the column of labels with --label, and if not, add one",
        )
    return Schema("text", format=table.source.format)
