"""Stream the examples of any source under a schema."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from loglinear.io.annotated import read_spans
from loglinear.io.batch import Batch
from loglinear.io.conll import read_conll
from loglinear.io.conllu import read_conllu
from loglinear.io.crfsuite import read_crfsuite
from loglinear.io.schema import READABLE, Schema
from loglinear.io.source import TABLES, Source
from loglinear.io.svmlight import read_svmlight
from loglinear.io.texts import read_fasttext, read_fasttext_tags, read_folder, read_lines


def batches(
    source: Source, schema: Schema, *, labelled: bool = True, labels: Collection[str] = ()
) -> Iterator[Batch]:
    """The examples of one source in order, a batch for each block of the file.

    With `labelled`, an example without its gold label is an error, or in a table is left out with
    a warning. Without it, the model's
    `labels` tell whether a CRFsuite line starts with a label or with an attribute.
    """
    if source.format not in READABLE[schema.kind]:
        raise source.error(
            None,
            f"the model cannot take the {source.format} format; "
            f"it reads {', '.join(READABLE[schema.kind])} (see --format)",
        )
    if schema.kind == "spans":
        return read_spans(source, schema, labelled)
    if schema.multi_label and labelled and source.format not in (*TABLES, "fasttext"):
        raise source.error(None, "tags come from fastText lines or a table; pass another --format")
    match source.format:
        case "svmlight":
            return read_svmlight(source, schema, labelled, labels)
        case "conll":
            return read_conll(source, schema, labelled, labels)
        case "conllu":
            return read_conllu(source, schema, labelled)
        case "crfsuite":
            return read_crfsuite(source, labelled, labels)
        case "fasttext" if schema.multi_label:
            return read_fasttext_tags(source, labelled)
        case "fasttext":
            return read_fasttext(source, labelled, labels)
        case "lines":
            return read_lines(source, labelled)
        case "folder":
            return read_folder(source, labelled)
        case _:
            from loglinear.io.tables.reading import read_table

            return read_table(source, schema, labelled, labels)


def examples(
    sources: Iterable[Source], schema: Schema, *, labelled: bool = True
) -> Iterator[tuple[Any, Any]]:
    """Each (x, y) of several sources in turn, holding one batch at a time."""
    for source in sources:
        for batch in batches(source, schema, labelled=labelled):
            yield from zip(batch.x, batch.y, strict=True)
