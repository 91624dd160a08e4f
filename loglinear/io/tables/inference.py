"""Work out a table's schema: its columns' roles from the head, and their kinds from a `Survey`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from loglinear.escaping import listed
from loglinear.features.frames import OTHERS, Frame
from loglinear.features.tabular import values
from loglinear.features.tabular.survey import Survey
from loglinear.features.tabular.template import Tabular
from loglinear.io.schema import Schema
from loglinear.io.source import Source
from loglinear.io.tables import reading
from loglinear.io.tables.chunks import TableFile
from loglinear.io.tables.delimited import Delimited
from loglinear.io.tables.jsonl import JsonLines
from loglinear.io.tables.options import Options
from loglinear.io.tables.roles import (
    SINGLE,
    UNUSED,
    check_bare,
    corpus_roles,
    given_roles,
    guess_label,
    head_kinds,
    read_head,
    refuse_continuous,
)
from loglinear.io.tables.screening import Screen
from loglinear.io.tables.tags import holds_lists

_COMMON = 20  # a JSON key is a column if one object in so many has it, which bounds the zeros held


def survey_table(
    sources: Sequence[Source], options: Options, labelled: bool
) -> tuple[Schema, Survey | None]:
    """The schema, and the survey of all the rows that decided it. A corpus of texts needs none."""
    named = [name for names in options.roles().values() for name in names]
    file = reading.open_table(sources[0].preview(), Schema("matrix", text=tuple(named)))
    base = Schema(
        "text",
        format=file.source.format,
        missing=tuple(options.missing),
        kept_labels=tuple(options.keep_label),
        multi_label=bool(options.multi_label),
    )
    tabs = isinstance(file, Delimited) and file.separator == "\t" and len(file.header.names) == 2
    if isinstance(file, Delimited) and tabs and not named and reading.lacks_header(file, ()):
        check_bare(file)
        return base, None
    roles = given_roles(file, options)
    head = read_head(file, _names(file, roles))
    kinds = head_kinds(head, options)
    if not options.label and (label := guess_label(file, head, kinds, roles, labelled)):
        roles[label] = "label"
    label, group, candidate = map({role: name for name, role in roles.items()}.get, SINGLE)
    base = replace(base, label=label, group=group, candidate=candidate)
    if base.label and not base.group and options.multi_label is None:
        base = replace(base, multi_label=holds_lists(head.series[base.label]))
    if base.label and labelled and not (base.group or base.multi_label):
        refuse_continuous(file, base.label, head)
    if not base.group:
        roles |= corpus_roles(file, head, kinds, roles)
    rest = [name for name in file.header.names if roles.get(name, kinds.get(name)) not in UNUSED]
    if len(rest) == 1 and roles.get(rest[0], kinds.get(rest[0])) == "text" and not base.group:
        ignored = [name for name in file.header.names if name not in (base.label, *rest)]
        return replace(base, text=tuple(rest), ignored=tuple(ignored)), None
    return _surveyed(sources, file, base, roles, options, labelled)


def _names(file: TableFile, roles: dict[str, str]) -> list[str]:
    """The columns that the head shows. Names that are the same twice are an error only if used."""
    if not isinstance(file, JsonLines):
        return file.header.names
    return _common(Counter(chain.from_iterable(file.head)), len(file.head), roles)


def _common(keys: Counter[str], rows: int, roles: dict[str, str]) -> list[str]:
    return list({key: None for key, count in keys.items() if count * _COMMON >= rows} | roles)


def _surveyed(
    sources: Sequence[Source],
    file: TableFile,
    base: Schema,
    roles: dict[str, str],
    options: Options,
    labelled: bool,
) -> tuple[Schema, Survey]:
    """The schema that all the rows of all the files give."""
    names, wants_rare = _names(file, roles), OTHERS not in roles and not base.group
    others = wants_rare and not set(file.header.names) <= set(names)
    for source in sources:
        source.spool()
    while True:  # twice, if the first objects did not show which keys are common
        survey, keys, rows = _survey(sources, base, names, roles, others, options, labelled)
        common = _common(keys, rows, roles) if keys else names
        rare = wants_rare and not keys.keys() <= set(common)
        if set(common) == set(names) and rare == others:
            break
        names, others = common, rare
    ignored = [name for name in names if roles.get(name) == "ignore"]
    schema = _schema(base, survey, ignored, file)
    sparse = others or any(0 < keys[name] < rows for name in schema.features)
    survey.asked = survey.asked.changed(sparse=sparse)
    if isinstance(file, Delimited) and file.separator != ",":
        marks = [file.marks.get(name) for name in schema.numbers]
        mark = next(filter(None, marks), None) or survey.style(values.DECIMALS, {})
        schema = replace(schema, decimal=mark if file.separator == ";" or mark == "," else None)
    return replace(schema, sparse=sparse), survey


def _survey(
    sources: Sequence[Source],
    base: Schema,
    names: list[str],
    roles: dict[str, str],
    others: bool,
    options: Options,
    labelled: bool,
) -> tuple[Survey, Counter[str], int]:
    """The survey of some columns, and how many of how many JSON objects have each key."""

    def having(*wanted: str | None) -> tuple[str, ...]:
        return tuple(name for name in names if roles.get(name) in wanted)

    if (
        not (used := having(None, "text", "numbers", "categories", "dates", "candidate"))
        and not others
    ):
        raise _no_features(sources[0], names)
    asked = Tabular(
        having("text"),
        having("numbers"),
        having("categories", "candidate"),
        having("dates"),
        missing=list(options.missing),
        date_order=options.date_order,
    )
    ignored = (*having("ignore"), *filter(None, [base.group]))
    schema = replace(base, kind="fields", numbers=used, ignored=ignored, sparse=True, others=others)
    survey, keys, rows = Survey(asked), Counter[str](), 0
    for source in sources:
        file = reading.open_table(source.preview(), schema)
        label = reading.label_column(file, schema, labelled) if base.label else None
        spelling = reading.feature_columns(file, schema, label)
        screened = label and labelled and not (base.group or base.multi_label)
        screen = Screen(source, schema, label, ()) if label and screened else None
        for chunk, y in reading.examples(file, schema, label, spelling, screen, record=True):
            frame = Frame({name: chunk.frame.series[own] for name, own in spelling.items()})
            survey.add(frame, np.ones(len(y)), y if screen else None)
        if isinstance(file, JsonLines):
            keys, rows = keys + file.keys, rows + file.rows
    if not survey.rows:
        raise sources[0].error(None, "there are no examples in it: no row has a label")
    return survey, keys, rows


def _schema(base: Schema, survey: Survey, ignored: list[str], file: TableFile) -> Schema:
    table = survey.decided()
    if not set(table.names("text", "numbers", "dates", "categories", "others")):
        raise _no_features(file.source, file.header.names)
    schema = described(base, table)
    schema = replace(
        schema, ignored=tuple(n for n in file.header.names if n in {*ignored, *schema.ignored})
    )
    if base.group:  # a choice model has no calendar
        numbers = [column for column in table.columns or () if column.kind == "numbers"]
        return replace(
            schema,
            kind="candidates",
            categories=schema.categories + schema.dates,
            dates=(),
            means=tuple(column.mean or 0.0 for column in numbers),
            incomplete=tuple(filter(survey.is_incomplete, schema.numbers)),
        )
    lone = len(schema.features) == 1 and schema.text and not schema.others
    return replace(schema, kind="text") if lone else schema


def described(base: Schema, table: Tabular) -> Schema:
    """A schema with the columns of a fitted template."""

    def names(*kinds: str) -> tuple[str, ...]:
        return tuple(map(str, table.names(*kinds)))

    return replace(
        base,
        kind="fields",
        text=names("text"),
        numbers=names("numbers"),
        dates=names("dates"),
        categories=names("categories", "strings"),
        ignored=names("ignored"),
        others=bool(names("others")),
        sparse=table.sparse,
        missing=tuple(table.missing),
        date_order=table.date_order,
        imputed=True,
    )


def _no_features(source: Source, names: Sequence[str]) -> Exception:
    fix = "name some with --text, --numbers or --categories"
    return source.error(None, f"no column of {listed(names)} is left for features; {fix}")
