"""Work out a schema from the training files and the user's options."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from loglinear.io.annotated import holds_spans
from loglinear.io.conll import conll_schema
from loglinear.io.conllu import conllu_schema
from loglinear.io.exports import Keys
from loglinear.io.reading import batches
from loglinear.io.schema import Schema
from loglinear.io.source import TABLES, Source
from loglinear.io.tables.options import Options
from loglinear.io.texts import has_several_labels

if TYPE_CHECKING:
    from loglinear.features.tabular.survey import Survey


def infer_schema(source: Source, *more: Source, labelled: bool = True, **options: Any) -> Schema:
    """The schema of some files. The `options` are those of the command line: `label`, `group`,
    `candidate`, `text`, `numbers`, `categories`, `dates`, `ignore`, `missing`, `keep_label`,
    `date_order` and `multi_label`.

    Unless it is `labelled`, a table need not have a column of labels.
    """
    return surveyed([source, *more], Options(**options), labelled)[0]


def surveyed(
    sources: Sequence[Source], options: Options, labelled: bool = True
) -> tuple[Schema, "Survey | None"]:
    """The schema, and the survey of a table's columns if it took one."""
    source = sources[0]
    if holds_spans(source, Keys(next(iter(options.text), None), options.label)):
        _refuse_options(source, options, "spans", ("label", "text"))
        return Schema("spans", options.label, tuple(options.text), format="spans"), None
    if source.format not in TABLES:
        if source.format == "fasttext" and options.multi_label is None:
            options = replace(options, multi_label=any(map(has_several_labels, sources)))
        return _of_other_format(source.preview(), options, labelled), None
    if options.candidate and not options.group:
        raise source.error(None, "--candidate needs --group, the column that joins the rows")
    from loglinear.io.tables.inference import survey_table

    return survey_table(sources, options, labelled)


def _refuse_options(source: Source, options: Options, format: str, taken: Sequence[str]) -> None:
    for name, given in asdict(options).items():
        if given and name not in taken:
            flag = name.replace("_", "-")
            raise source.error(None, f"--{flag} does not apply to the {format} format")


def _of_other_format(source: Source, options: Options, labelled: bool) -> Schema:
    taken = ["label"] * (source.format in ("conll", "conllu"))
    taken += ["multi_label"] * (source.format == "fasttext")
    _refuse_options(source, options, source.format, taken)
    if source.format == "conll":
        return conll_schema(source, options.label)
    if source.format == "conllu":
        schema = conllu_schema(source, options.label)
    else:
        kind = {"svmlight": "matrix", "crfsuite": "features"}.get(source.format, "text")
        schema = Schema(kind, sparse=kind == "matrix", format=source.format)
        schema = replace(schema, multi_label=bool(options.multi_label))
    if next(batches(source, schema, labelled=labelled), None) is None:
        raise source.error(None, "it is empty")
    return schema
