"""Read the rows of a table as the examples that a schema asks for."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from loglinear.io import cells
from loglinear.io.batch import Batch, Rows
from loglinear.io.delimited import Chunk, Delimited
from loglinear.io.errors import listed, quoted
from loglinear.io.jsonl import JsonLines
from loglinear.io.names import LABEL_NAMES, TEXT_NAMES, Header
from loglinear.io.schema import Schema
from loglinear.io.source import Source

Table = Delimited | JsonLines

_CHOSEN = dict.fromkeys(["1", "1.0", "true", "yes"], True)
_CHOSEN |= dict.fromkeys(["0", "0.0", "false", "no"], False)


def open_table(source: Source) -> Table:
    """A table with its header read."""
    return JsonLines(source) if source.format == "jsonl" else Delimited(source)


def column(table: Table, wanted: Sequence[str], fix: str) -> str:
    """The file's spelling of the first wanted column that it has."""
    if name := table.header.find(*wanted):
        return name
    raise table.source.error(
        table.line, f"there is no column {quoted(wanted[0])} in {listed(table.header.names)}; {fix}"
    )


def read_table(source: Source, schema: Schema, labelled: bool) -> Iterator[Batch]:
    """The examples of a CSV, TSV or JSON Lines file."""
    table = open_table(source)
    if schema.kind == "text" and isinstance(table, Delimited):
        _name_bare_columns(table, schema)
    label = _label_column(table, schema, labelled)
    spelling = _feature_columns(table, schema, label)
    numeric = set(spelling if schema.kind == "matrix" else schema.numbers)
    strings = [found for name, found in spelling.items() if name not in numeric]
    group = schema.group and column(table, [schema.group], "it tells the choices apart")
    if isinstance(table, JsonLines) and not schema.sparse:
        table.required = set(spelling.values())
    chunks = table.chunks(
        strings + [name for name in (label, group) if name],
        [found for name, found in spelling.items() if name in numeric],
    )

    def parts() -> Iterator[tuple[Chunk, Rows, list[Any]]]:
        for lines, columns in chunks:
            for name in schema.categories:
                columns[spelling[name]] = cells.categories(columns[spelling[name]])
            y: list[Any] = cells.categories(columns[label]) if label else [""] * len(lines)
            if label and labelled and isinstance(table, Delimited):
                _refuse_header(source, label, lines, columns)
            if not all(y):
                if labelled:
                    cause = f"the label in {quoted(label or '')} is missing"
                    raise source.error(lines[y.index("")], f"{cause}; add it, or remove the row")
                y = [gold or None for gold in y]
            yield (lines, columns), Rows({name: columns[c] for name, c in spelling.items()}), y

    if group:
        rows = (map(_Candidate, lines, columns[group], x, y) for (lines, columns), x, y in parts())
        yield from _choices(source, rows, labelled)
    else:
        yield from (Batch(_shaped(x, schema), y) for _, x, y in parts())


def lacks_header(table: Delimited, given: Sequence[str]) -> bool:
    """Whether the first line is label<TAB>text, or just text, and names no known column."""
    # Labels and texts can be words like "review", so only the surest names count on their own.
    header, line = table.header, table.first_line()
    if header.find(*given, "label", "text") or (header.find(*LABEL_NAMES) and _has_text(header)):
        return False
    if "\t" in line:
        return len(header.names) <= 2 and not Header(header.names[1:]).find(*TEXT_NAMES)
    return table.source.format == "tsv" and not _has_text(Header([line]))


def _has_text(header: Header) -> bool:
    return header.find(*TEXT_NAMES) is not None


def _name_bare_columns(table: Delimited, schema: Schema) -> None:
    label, text = schema.label or "label", schema.text or ("text",)
    line = table.first_line().strip()
    # A lone word could be the name of a column that we do not know.
    last = line.rpartition("\t")[2]
    is_data = " " in last or not last.isascii() or (schema.format == "tsv" and not schema.text)
    if lacks_header(table, [label, *text]) and (is_data or table.has_one_row()):
        table.name_columns([label, *text] if "\t" in line else text)


def _label_column(table: Table, schema: Schema, labelled: bool) -> str | None:
    taken = Header(schema.features)
    wanted = [schema.label] if schema.label else [n for n in LABEL_NAMES if not taken.find(n)]
    if labelled:
        return column(table, wanted, "name the column of labels with --label")
    return table.header.find(*wanted)


def _feature_columns(table: Table, schema: Schema, label: str | None) -> dict[str, str]:
    """For each name in x, the column that it comes from."""
    if schema.kind == "text":
        wanted = schema.text or TEXT_NAMES
        fix = "name the column of text with --text"
        if table.source.assumed:
            fix += f"; for a text on each line, add a first line {quoted(wanted[0])}"
            fix += " and pass --format tsv"
        return {"text": column(table, wanted, fix)}
    if schema.kind == "matrix":
        names = [name for name in table.header.names if name != label]
        if len(names) != schema.width:
            raise table.source.error(
                table.line,
                f"the model takes {schema.width} columns, but there are {len(names)}; "
                "name the column of labels with --label, and remove any others",
            )
        return {name: name for name in names}
    if schema.sparse and isinstance(table, JsonLines):
        return {name: table.header.find(name) or name for name in schema.features}
    fix = "the model needs it"
    if isinstance(table, Delimited):
        fix += ", so add it, or remove any title above the header"
    return {name: column(table, [name], fix) for name in schema.features}


def _refuse_header(
    source: Source, label: str, lines: Sequence[int], columns: dict[str, Any]
) -> None:
    """Files joined end to end repeat their header, which would become a class."""
    if {label, f"\ufeff{label}"}.isdisjoint(columns[label]):
        return
    for line, *row in zip(lines, *columns.values(), strict=True):
        if [str(cell).lstrip("\ufeff") for cell in row] == list(columns):
            raise source.error(line, "this row repeats the header; remove it")


def _shaped(rows: Rows, schema: Schema) -> Any:
    if schema.kind == "text":
        return rows.columns["text"]
    if schema.kind == "matrix":
        from scipy.sparse import csr_matrix

        return csr_matrix(np.nan_to_num(np.column_stack(list(rows.columns.values()))))
    return rows


class _Candidate(NamedTuple):
    line: int
    group: str
    x: dict[str, str | float]
    mark: str | None


def _choices(
    source: Source, chunks: Iterable[Iterable[_Candidate]], labelled: bool
) -> Iterator[Batch]:
    """Join each run of rows with the same group into one example."""
    seen: set[str] = set()

    def batch(groups: list[list[_Candidate]]) -> Batch:
        for first, *_ in groups:
            if not first.group:
                raise source.error(first.line, "the --group column is empty")
            if first.group in seen:
                cause = f"group {quoted(first.group)} has rows further up; sort the file by group"
                raise source.error(first.line, cause)
            seen.add(first.group)
        x = [[row.x for row in rows] for rows in groups]
        return Batch(x, [_chosen(source, rows, labelled) for rows in groups])

    last: list[_Candidate] = []
    for chunk in chunks:
        *whole, last = (list(run) for _, run in groupby([*last, *chunk], lambda row: row.group))
        if whole:
            yield batch(whole)
    if last:
        yield batch([last])


def _chosen(source: Source, rows: list[_Candidate], labelled: bool) -> int | None:
    marks = [_CHOSEN.get((row.mark or "").lower()) for row in rows]
    if marks.count(True) == 1 and None not in marks:
        return marks.index(True)
    if not labelled:
        return None
    if None in marks:
        row = rows[marks.index(None)]
        cause = f"the label is {quoted(row.mark or '')}"
        raise source.error(row.line, f"{cause}; with --group it is 1 if chosen and 0 if not")
    cause = f"group {quoted(rows[0].group)} has {marks.count(True)} chosen rows"
    raise source.error(rows[0].line, f"{cause}; mark exactly one with 1")
