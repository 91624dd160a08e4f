"""Read the rows of a table as the examples that a schema asks for."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from loglinear.columns import Header
from loglinear.escaping import listed, quoted
from loglinear.features.frames import OTHERS, Cells
from loglinear.features.tabular import columns, values
from loglinear.io.batch import Batch
from loglinear.io.names import LABEL_NAMES, TEXT_NAMES
from loglinear.io.schema import Schema
from loglinear.io.source import Source
from loglinear.io.tables.binary import Parquet, Workbook
from loglinear.io.tables.choices import Candidate, choices
from loglinear.io.tables.chunks import CHUNK, Chunk, TableFile
from loglinear.io.tables.delimited import Delimited
from loglinear.io.tables.jsonl import JsonLines
from loglinear.io.tables.rows import Rows, typed
from loglinear.io.tables.screening import Screen, spelt
from loglinear.io.tables.tags import tagged


def open_table(source: Source, schema: Schema | None = None, labelled: bool = True) -> TableFile:
    """A table with its header read, which a schema's names help to find."""
    schema = schema or Schema("matrix")
    is_text = schema.kind == "text"
    expected = [*schema.features, *filter(None, [schema.label, schema.group, "text" * is_text])]
    match source.format:
        case "jsonl":
            return JsonLines(source)
        case "parquet":
            return Parquet(source)
        case "excel":
            return Workbook(source, expected)
    live = source.is_live and not labelled
    return Delimited(source, expected, live, schema.decimal, bulk=labelled or not is_text)


def column(file: TableFile, wanted: Sequence[str], fix: str) -> str:
    """The file's spelling of the first wanted column that it has."""
    if name := file.header.find(*wanted):
        return name
    raise file.source.error(
        file.line, f"there is no column {quoted(wanted[0])} in {listed(file.header.names)}; {fix}"
    )


def read_table(
    source: Source, schema: Schema, labelled: bool, labels: Collection[str]
) -> Iterator[Batch]:
    """The examples of a table file."""
    file = open_table(source, schema, labelled)
    if schema.kind == "text" and isinstance(file, Delimited):
        _name_bare_columns(file, schema)
    label = label_column(file, schema, labelled)
    spelling = feature_columns(file, schema, label)
    if schema.multi_label and not labelled:
        label = None  # so that a row without tags still gets an answer
    if schema.group:
        return choices(source, _candidates(file, schema, label, spelling), labelled)
    screen = (
        Screen(source, schema, label, labels)
        if label and labelled and not schema.multi_label
        else None
    )

    def batches() -> Iterator[Batch]:
        for chunk, y in examples(file, schema, label, spelling, screen):
            yield Batch(_shaped(typed(source, schema, chunk, spelling), schema), y)
        if screen:
            screen.report()

    return batches()


def examples(
    file: TableFile,
    schema: Schema,
    label: str | None,
    spelling: dict[str, str],
    screen: Screen | None,
    record: bool = False,
) -> Iterator[tuple[Chunk, list[Any]]]:
    """The chunks of the columns in `spelling`, with each row's label or None."""
    texts = spelling if schema.kind == "text" else schema.text
    kinds: dict[str, Any] = dict.fromkeys(schema.categories, "categories")
    kinds |= dict.fromkeys(schema.dates, "categories") | dict.fromkeys(texts, "text")
    # A row of totals says so in the first column.
    wanted: dict[str, Any] = {}
    if screen and not isinstance(file, JsonLines | Parquet):
        wanted = dict.fromkeys(file.header.names[:1], "numbers")
    wanted |= {own: kinds.get(name, "numbers") for name, own in spelling.items()}
    wanted |= dict.fromkeys(filter(None, [label]), "categories")
    others = []
    if isinstance(file, JsonLines):
        file.required = () if schema.sparse else set(spelling.values())
        file.known = schema.ignored if schema.sparse else ()
    elif wanted.pop(OTHERS, None):
        others = [n for n in file.header.names if n not in wanted and n not in schema.ignored]
        wanted |= dict.fromkeys(others, "categories")
    chunks = file.chunks(wanted, 0 if file.source.is_live else CHUNK)
    if recording := file.source.recording:
        chunks = recording.record(chunks, wanted) if record else recording.replay(wanted) or chunks
    for chunk in chunks:
        if OTHERS in spelling and OTHERS not in chunk.frame.series:
            rows = [{name: row[name] for name in others} for row in chunk.frame]
            chunk.frame.series = {**chunk.frame.series, OTHERS: Cells.of(rows)}
        y: list[Any] = [None] * len(chunk.lines)
        if screen:
            chunk, y = screen.passed(chunk)
        elif label and schema.multi_label:
            chunk, y = tagged(file.source, chunk, label)
        elif label:
            y = [gold or None for gold in spelt(chunk.frame.series[label]).tolist()]
        if y:
            yield chunk, y


def _candidates(
    file: TableFile, schema: Schema, label: str | None, spelling: dict[str, str]
) -> Iterator[Iterator[Candidate]]:
    group = column(file, [schema.group or ""], "it tells the choices apart")
    grouped = replace(schema, categories=(*schema.categories, group))
    for chunk, y in examples(file, grouped, label, spelling | {group: group}, None):
        x, groups = typed(file.source, schema, chunk, spelling), spelt(chunk.frame.series[group])
        series = dict(x.series)
        for name, mean in zip(schema.numbers, schema.means, strict=False):
            missing = np.isnan(numbers := x.array(name))
            series[name] = np.where(missing, mean, numbers)
            if name in schema.incomplete:
                series[f"{name}:missing"] = missing.astype(float)
        for name in schema.categories if schema.imputed else ():
            series[name] = columns.categories(series[name], lambda v: values.category(v) or "")
        x.series = series
        yield map(Candidate, chunk.lines.tolist(), groups.tolist(), x, y)


def lacks_header(file: Delimited, given: Sequence[str]) -> bool:
    """Whether the first line is label<TAB>text, or just text, and names no known column."""
    # Labels and texts can be words like "review", so only the surest names count on their own.
    header, line = file.header, file.first_line
    if header.find(*given, "label", "text") or (header.find(*LABEL_NAMES) and _has_text(header)):
        return False
    if "\t" in line:
        return len(header.names) <= 2 and not Header(header.names[1:]).find(*TEXT_NAMES)
    return file.source.format == "tsv" and not _has_text(Header([line]))


def _has_text(header: Header) -> bool:
    return header.find(*TEXT_NAMES) is not None


def _name_bare_columns(file: Delimited, schema: Schema) -> None:
    label, text = schema.label or "label", schema.text or ("text",)
    line = file.first_line.strip()
    # A lone word could be the name of a column that we do not know.
    last = line.rpartition("\t")[2]
    is_data = " " in last or not last.isascii() or (schema.format == "tsv" and not schema.text)
    if lacks_header(file, [label, *text]) and (is_data or file.has_one_row()):
        file.name_columns([label, *text] if "\t" in line else text)


def label_column(file: TableFile, schema: Schema, labelled: bool) -> str | None:
    """The file's spelling of the column of labels."""
    taken = Header(schema.features)
    wanted = [schema.label] if schema.label else [n for n in LABEL_NAMES if not taken.find(n)]
    if labelled:
        return column(file, wanted, "name the column of labels with --label")
    return file.header.find(*wanted)


def feature_columns(file: TableFile, schema: Schema, label: str | None) -> dict[str, str]:
    """For each name in x, the column that it comes from."""
    if schema.kind == "text":
        wanted = schema.text or TEXT_NAMES
        fix = "name the column of text with --text"
        if file.source.assumed:
            fix += "; for a text on each line, pass --format lines"
        return {"text": column(file, wanted, fix)}
    if schema.kind == "matrix":
        names = [name for name in file.header.names if name != label]
        if len(names) != schema.width:
            raise file.source.error(
                file.line,
                f"the model takes {schema.width} columns, but there are {len(names)}; "
                "name the column of labels with --label, and remove any others",
            )
        return {name: name for name in names}
    others = {OTHERS: OTHERS} if schema.others else {}
    if isinstance(file, JsonLines):  # each object's keys are matched on their own
        return {name: name for name in schema.features} | others
    return {name: column(file, [name], "the model needs it") for name in schema.features} | others


def _shaped(rows: Rows, schema: Schema) -> Any:
    if schema.kind == "text":
        return rows.columns["text"]
    if schema.kind == "matrix":
        from scipy.sparse import csr_matrix

        return csr_matrix(np.nan_to_num(np.column_stack(list(rows.columns.values()))))
    return rows
