"""Read CoNLL-U, and write it again with predicted columns."""

import functools
import re
from collections.abc import Iterator, Sequence

from loglinear.escaping import quoted
from loglinear.io.batch import Batch, Original
from loglinear.io.labels import all_visible
from loglinear.io.paragraphs import Example, parsed
from loglinear.io.schema import Schema
from loglinear.io.source import Source

_COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_NEVER_BLANK = ("upos", "xpos", "head", "deprel")  # in the others, _ is a label too
_NOT_A_WORD = re.compile(r"\d+[-.]\d+")  # a multiword token or an empty node
# A label of several columns is joined by |, which some columns hold too. Their grammars part them.
_GRAMMARS = {
    **dict.fromkeys(("upos", "head", "deprel"), r"[^|]+"),
    "feats": r"_|[^|=]+=[^|]+(?:\|[^|=]+=[^|]+)*",
}


def conllu_schema(source: Source, label: str | None) -> Schema:
    """The word form is the only feature, since the other columns would give the label away."""
    return Schema("tokens", label=",".join(_named(source, label)), width=1, format=source.format)


def label_columns(source: Source, schema: Schema) -> tuple[str, ...]:
    """The columns that a model's labels are read from and written to."""
    # A model trained on CoNLL columns knows its label by a number that means nothing here.
    foreign = schema.format != "conllu" and (schema.label or "").isdigit()
    return _named(source, None if foreign else schema.label)


def read_conllu(source: Source, schema: Schema, labelled: bool) -> Iterator[Batch]:
    """The sentences of a file, without multiword tokens and empty nodes."""
    if schema.kind == "columns" and schema.width != 1:
        raise source.error(None, f"the model takes {schema.width} columns; use --format conll")
    names = label_columns(source, schema)

    def sentence(first: int, lines: list[str]) -> Example:
        rows = _words(source, first, lines)
        words = [row[1].strip(" ") for row in rows.values()]
        x = words if schema.kind == "tokens" else [[word] for word in words]
        original = Original(lines, list(rows), "\t")
        columns = [all_visible([row[at] for row in rows.values()]) for at in places]
        for name, cells in zip(names, columns, strict=True):
            if "" in cells or (name in _NEVER_BLANK and "_" in cells):
                if not labelled:
                    return Example(x, None, original)
                i = next(i for i, cell in zip(rows, cells, strict=True) if cell in ("", "_"))
                cause = f"the word has no {name.upper()}; add it, or pick another --label"
                raise source.error(first + i, cause)
        if len(names) == 1:
            return Example(x, columns[0], original)
        tags = []
        for i, *parts in zip(rows, *columns, strict=True):
            tags.append("|".join(parts))
            if labelled and _parted(tags[-1], names) != tuple(parts):
                cause = f"{quoted(tags[-1])} could not be parted into its columns again"
                raise source.error(first + i, f"{cause}; put them in another order in --label")
        return Example(x, tags, original)

    places = list(map(_COLUMNS.index, names))
    return parsed(source, sentence)


def filled(
    original: Original,
    names: tuple[str, ...],
    labels: Sequence[str],
    notes: Sequence[str] = (),
    comments: Sequence[str] = (),
) -> str:
    """A sentence with its labels in the named columns, and a note Name=value in each MISC."""
    lines, places = original.lines.copy(), list(map(_COLUMNS.index, names))
    for n, (i, label) in enumerate(zip(original.tokens, labels, strict=True)):
        row, cells = lines[i].split("\t"), _parted(label, names)
        if cells is None:
            wanted = ",".join(names).upper()
            raise ValueError(f"the label {quoted(label)} does not fit {wanted}; correct --label")
        for at, cell in zip(places, cells, strict=True):
            row[at] = cell or "_"
        if notes:
            name = notes[n].partition("=")[0]
            kept = [old for old in row[-1].split("|") if old.partition("=")[0] not in ("_", name)]
            row[-1] = "|".join([*kept, notes[n]])
        lines[i] = "\t".join(row)
    top = next(i for i, line in enumerate(lines) if not line.startswith("#"))
    lines[top:top] = [f"# {comment}" for comment in comments]
    return "\n".join(lines) + "\n\n"


def _words(source: Source, first: int, lines: list[str]) -> dict[int, list[str]]:
    """The cells of each line that is a word."""
    rows: dict[int, list[str]] = {}
    for i, text in enumerate(lines):
        if text.startswith("#"):
            continue
        row = text.split("\t")
        if len(row) != len(_COLUMNS):
            cause = f"the line has {len(row)} tab-separated column(s), but CoNLL-U has 10"
            fix = "start a title or a comment with #, or for other columns use --format conll"
            raise source.error(first + i, f"{cause}; {fix}")
        if row[0] == str(len(rows) + 1):
            rows[i] = row
        elif not _NOT_A_WORD.fullmatch(row[0]):
            cause = f"the word's ID is {quoted(row[0])}, not {len(rows) + 1}"
            raise source.error(first + i, f"{cause}; put a blank line between sentences only")
    return rows


def _named(source: Source, label: str | None) -> tuple[str, ...]:
    known = {key: name for i, name in enumerate(_COLUMNS[2:], 3) for key in (name, str(i))}
    given = [name.strip() for name in (label or "upos").lower().split(",")]
    if not known.keys() >= set(given):
        choices = ", ".join(_COLUMNS[2:])
        raise source.error(None, f"--label for CoNLL-U is one or more of {choices}")
    return tuple(dict.fromkeys(known[name] for name in given))


@functools.lru_cache(2**14)
def _parted(label: str, names: tuple[str, ...]) -> tuple[str, ...] | None:
    """A label's cell for each column."""
    if len(names) == 1:
        return (label,)
    for grammars in (_GRAMMARS, {}):  # not every treebank keeps to them
        if found := re.fullmatch(r"\|".join(f"({grammars.get(n, '.+?')})" for n in names), label):
            return found.groups()
    return None
