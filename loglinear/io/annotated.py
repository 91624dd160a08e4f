"""Read files of texts, with the spans that they are annotated with or without."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from loglinear.escaping import quoted
from loglinear.io import offsets
from loglinear.io.batch import Batch
from loglinear.io.errors import DataError
from loglinear.io.exports import Keys, Record, records_of
from loglinear.io.schema import Schema
from loglinear.io.source import Source
from loglinear.io.texts import files_in
from loglinear.spans.annotations import Annotation, checked
from loglinear.warning import warn

_OFFSETS = re.compile(r'"(?:start|start_offset|ner)"\s*:|\[\s*[\d.]+\s*,\s*[\d.]+\s*,\s*"')
_NESTED = re.compile(r"'(labels?|entities|ents|spans|annotations)': \[[\[{]")
_JSON = re.compile(r'\s*(\[\s*)?(\{\s*"|\[\s*")')


class _Place(NamedTuple):
    """A line, or a record's number in a JSON array."""

    source: Source
    line: int | None
    number: int | None = None

    def error(self, cause: object) -> DataError:
        where = f"record {self.number}: " if self.number else ""
        return self.source.error(self.line, f"{where}{cause}")


def holds_spans(source: Source, keys: Keys) -> bool:
    """Whether a file is an export of spans, and not a table with a column of labels."""
    if source.format != "jsonl":
        return source.format == "spans"
    if not _OFFSETS.search(_head(source)):
        return False
    for place, value in chain.from_iterable(_values(source.preview())):
        if isinstance(value, dict) and isinstance(value.get(keys.spans or "label"), str | int):
            return False
        try:
            if any(record.spans for record in records_of(value, keys)):
                return True
        except ValueError:  # unless it could be a table's row, the reader of spans explains
            return not place.line or bool(_NESTED.search(repr(value)))
    return False


def read_spans(source: Source, schema: Schema, labelled: bool) -> Iterator[Batch]:
    """Texts with their spans; or without, from JSON, from lines, or a file at a time."""
    keys = Keys(next(iter(schema.text), None), schema.label, labelled)
    if labelled:
        if source.format not in ("spans", "jsonl"):
            raise source.error(None, "plain text has no spans; give the JSON export")
        texts, spans = zip(*_annotated(source, keys), strict=True)
        yield Batch(list(texts), list(spans))
        return
    for some in _unannotated(source, keys):
        if some:
            yield Batch([r.text for r in some], [None] * len(some), ids=[r.id for r in some])


def _unannotated(source: Source, keys: Keys) -> Iterator[list[Record]]:
    if source.format == "folder":
        for path, _ in files_in(source, source.path):
            yield [Record(source.document(path), id=path)]
    elif source.format == "document":
        yield [Record("".join(block for _, block in source.blocks()), id=source.path)]
    elif source.format == "lines" or (source.assumed and not _JSON.match(_head(source))):
        for _, block in source.blocks():
            yield list(map(Record, block[:-1].split("\n")))
    else:
        for some in _values(source):
            yield [record for _, record in _records(some, keys)]


def _head(source: Source) -> str:
    return next(source.preview().blocks(), (0, ""))[1]


def _annotated(source: Source, keys: Keys) -> list[tuple[str, list[Annotation]]]:
    """Each text that has been annotated, and its checked spans, in code points."""
    every = [pair for some in _values(source) for pair in _records(some, keys)]
    done = [(place, record) for place, record in every if record.spans is not None]
    if not done:
        raise source.error(None, "there are no annotated texts in it")
    if left := len(every) - len(done):
        message = f"{source.name}: {left:,} text(s) were skipped or not annotated, and are left out"
        warn(message)
    each = [offsets.readings(record, source.offsets) for _, record in done]
    usual, found = _usual_units(source, [record for _, record in done], each), []
    for (place, record), readings in zip(done, each, strict=True):
        spans = readings.get(usual, next(iter(readings.values())))
        for given, (start, stop, _) in zip(record.spans or (), spans, strict=True):
            if min(start, stop) < 0:
                raise place.error(f"the span {given[:3]!r:.80} does not fit the text")
        try:
            found.append((record.text, checked(record.text, spans)))
        except ValueError as error:
            raise place.error(error) from None
        if wrong := offsets.misquoted(record, spans):
            raise place.error(f"the offsets of the span {quoted(wrong[0])} cover other text")
    return found


def _usual_units(
    source: Source, records: list[Record], each: list[dict[str, list[Annotation]]]
) -> str:
    """For the records that fit both ways of counting: the one that the whole file fits better."""
    votes, doubtful = Counter[str](), 0
    for record, readings in zip(records, each, strict=True):
        plain, wide = map(readings.get, offsets.UNITS)
        if plain is not None and wide is not None and plain != wide:
            doubtful += 1
            votes[offsets.UTF16] += offsets.ends_in_runs(record.text, plain)
            votes[offsets.CODE_POINTS] += offsets.ends_in_runs(record.text, wide)
        elif plain != wide and not record.from_python and offsets.differ(record.text):
            votes[offsets.UTF16 if plain is None else offsets.CODE_POINTS] += 2
    if doubtful and votes[offsets.UTF16] == votes[offsets.CODE_POINTS]:
        raise source.error(
            None,
            "cannot tell whether its offsets count an emoji as one or as two; pass --offsets "
            "utf-16 if they were made in doccano, or --offsets code-points if in Python",
        )
    return max(offsets.UNITS, key=votes.__getitem__)


def _records(values: list[tuple[_Place, Any]], keys: Keys) -> Iterator[tuple[_Place, Record]]:
    for place, value in values:
        try:
            yield from [(place, record) for record in records_of(value, keys)]
        except ValueError as error:
            raise place.error(error) from None


def _values(source: Source) -> Iterator[list[tuple[_Place, Any]]]:
    """The records of JSON Lines, or of JSON laid out over any number of lines."""
    blocks, started = source.blocks(), False
    for first, block in blocks:
        some = []
        for line, text in enumerate(block.split("\n"), first):
            if not text.strip():
                continue
            try:
                some += _items(_Place(source, line), _parsed(source, line, text))
            except DataError:
                if started:
                    raise
                whole = block + "".join(text for _, text in blocks)
                yield _items(_Place(source, None), _parsed(source, first, whole))
                return
            started = True
        yield some


def _parsed(source: Source, line: int, text: str) -> Any:
    try:
        return json.loads(text, parse_float=_number)
    except (ValueError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1
        raise source.error(line, f"this is not JSON: {getattr(error, 'msg', error)}") from None


def _number(text: str) -> float:
    """An offset that has been through a data frame may read 7.0."""
    return int(number) if (number := float(text)).is_integer() else number


def _items(place: _Place, value: Any) -> list[tuple[_Place, Any]]:
    match value:
        case [str(), dict()]:  # a text and its annotations
            return [(place, value)]
        case list():
            return [(_Place(place.source, None, n), item) for n, item in enumerate(value, 1)]
    return [(place, value)]
