"""The shapes in which doccano, Label Studio and spaCy export a text and its spans as JSON."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from loglinear import tagging
from loglinear.escaping import listed
from loglinear.io.labels import visible

_USUAL = ("label", "labels", "entities", "ents", "spans", "annotations")  # keys of lists of spans


class Marked(NamedTuple):
    """A span in its tool's own count, and the text that it covers if the tool says."""

    start: int
    stop: int
    label: str
    quote: str | None = None


class Record(NamedTuple):
    """`spans` is None if nobody has annotated the text, or if they were not asked for."""

    text: str
    spans: list[Marked] | None = None
    id: object = None
    from_python: bool = False  # whether its tool is known to count code points


class Keys(NamedTuple):
    """Where the text and the spans are, if the usual names will not do."""

    text: str | None = None
    spans: str | None = None
    labelled: bool = True


def records_of(value: Any, keys: Keys) -> Iterator[Record]:
    """The texts in one JSON value. A ValueError says what is wrong with it."""
    match value:
        case [str(text), dict(annotations)]:  # spaCy's (text, {"entities": ...})
            yield Record(text, _listed_spans(annotations, keys), from_python=True)
        case {"paragraphs": list(paragraphs)}:  # spaCy's training JSON
            yield from (_paragraph(paragraph) for paragraph in paragraphs)
        case {"data": dict(data)}:  # a Label Studio task
            spans = _task_spans(value, keys) if keys.labelled else None
            yield Record(_text(data, keys), spans, value.get("id"))
        case dict():
            spacy = "ents" in value or "tokens" in value
            yield Record(_text(value, keys), _listed_spans(value, keys), value.get("id"), spacy)
        case str(text) if not keys.labelled:
            yield Record(text)
        case _:
            raise ValueError(f"expected a text with its spans, not {value!r:.60}")


def _text(fields: dict[str, Any], keys: Keys) -> str:
    texts = [name for name, value in fields.items() if isinstance(value, str)]
    usual = ["text", "data", *texts * (len(texts) == 1)]
    for name in [keys.text] if keys.text else usual:
        if name in texts:
            return fields[name]
    raise ValueError(f"cannot tell which is the text; name it with --text: {listed(fields)}")


def _listed_spans(fields: dict[str, Any], keys: Keys) -> list[Marked] | None:
    if not keys.labelled or fields.get("answer", "accept") in ("reject", "ignore"):
        return None
    if isinstance(groups := fields.get("spans"), dict):  # spaCy's groups of spans, by name
        fields = {name: value for name, value in (fields | groups).items() if value is not groups}
    lists = {name: value for name, value in fields.items() if isinstance(value, list)}
    if keys.spans:
        names = [keys.spans] * (keys.spans in fields)
    else:
        names = [name for name, items in lists.items() if items and _is_span(items[0])]
        names = ["ents"] if "ents" in names else names
    if len(names) > 1:
        raise ValueError(f"{listed(names)} all hold spans; choose one with --label")
    if names:
        if not isinstance(items := fields[names[0]] or [], list):
            raise ValueError(f"{names[0]!r} must be a list of spans, not {items!r:.60}")
        return [span for item in items for span in _marked(item)]
    # Label Studio's short export, and spaCy, leave the key out when a text has no spans.
    absent = "annotation_id" in fields or "tokens" in fields
    if absent or (not keys.spans and any(fields.get(name, 0) in ([], None) for name in _USUAL)):
        return []
    raise ValueError(f"found no list of spans; name it with --label: {listed(fields)}")


def _is_span(item: object) -> bool:
    if isinstance(item, dict):
        return bool({"start", "start_offset"} & item.keys() and {"label", "labels"} & item.keys())
    return isinstance(item, list) and len(item) >= 3 and isinstance(item[2], str)


def _marked(item: Any) -> list[Marked]:
    """One for each label that a region has."""
    match item:
        case [int(start), int(stop), str(label), *_]:
            return [Marked(start, stop, visible(label))]
        case (
            {"start": int(start), "end": int(stop)}
            | {"start": int(start), "stop": int(stop)}
            | {"start_offset": int(start), "end_offset": int(stop)}
        ):
            labels, quote = item.get("labels", [item.get("label")]), item.get("text")
            if isinstance(labels, list) and all(isinstance(one, str | int) for one in labels):
                quote = quote if isinstance(quote, str) else None
                return [Marked(start, stop, visible(str(label)), quote) for label in labels]
    raise ValueError(f"a span needs a label, and whole numbers as its offsets: {item!r:.80}")


def _task_spans(task: dict[str, Any], keys: Keys) -> list[Marked] | None:
    """Those of the annotation marked as ground truth, or else of the latest."""
    try:
        given = task.get("annotations") or task.get("completions") or []
        done = [one for one in given if not (one.get("was_cancelled") or one.get("skipped"))]
        if not done:
            return None
        done.sort(key=lambda one: (bool(one.get("ground_truth")), one.get("updated_at") or ""))
        regions = [r for r in done[-1]["result"] if r.get("type", "labels").endswith("labels")]
        regions = [r["value"] for r in regions if keys.spans in (None, r.get("from_name"))]
    except (AttributeError, LookupError, TypeError):
        raise ValueError("the task's annotations are not as Label Studio writes them") from None
    return [span for region in regions for span in _marked(region)]


def _paragraph(paragraph: Any) -> Record:
    """Its spans are listed, or else they are the `ner` tags of its tokens."""
    try:
        raw = paragraph.get("raw")
        if isinstance(raw, str) and paragraph.get("entities"):
            spans = [span for item in paragraph["entities"] for span in _marked(item)]
            return Record(raw, spans, from_python=True)
        tokens = [token for sentence in paragraph["sentences"] for token in sentence["tokens"]]
        spaces = [" " * bool(token.get("space", True)) for token in tokens]
        text = raw or "".join(t["orth"] + space for t, space in zip(tokens, spaces, strict=True))
        places = [(0, 0)]
        for token in tokens:
            start = text.index(token["orth"], places[-1][1])
            places.append((start, start + len(token["orth"])))
        tags = [token.get("ner", "O") for token in tokens]
    except (AttributeError, LookupError, TypeError, ValueError):
        raise ValueError("the paragraph and its tokens are not as spaCy writes them") from None
    if not {"-", "", None}.isdisjoint(tags):  # spaCy's marks for a tag that is not known
        return Record(text)
    spans = [Marked(places[a + 1][0], places[b][1], kind) for a, b, kind in tagging.to_spans(tags)]
    return Record(text, spans, from_python=True)
