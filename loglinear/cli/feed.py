"""Turn the readers' batches into what the estimators take, without holding a file."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from loglinear import Parts
from loglinear.features.defaults import leading_texts
from loglinear.features.frames import Frame
from loglinear.io import Batch, Original, Schema, Source, batches
from loglinear.io.labels import label_key, visible
from loglinear.io.source import TABLES
from loglinear.io.spool import Spool

_JOINED = 8  # blocks of a file in one piece, so that more tokens share the work of a template


class Piece(NamedTuple):
    """Consecutive examples. With a row for each candidate, x is an example's list of rows."""

    x: Any
    y: list[Any]
    candidates: list[Any] | None = None
    weights: Sequence[float] = ()
    originals: Sequence[Original] = ()

    @property
    def extras(self) -> dict[str, Any]:
        """The keyword arguments that go with x."""
        return {} if self.candidates is None else {"candidates": self.candidates}


def pieces(
    sources: Iterable[Source], schema: Schema, labels: Sequence[Any] = (), labelled: bool = True
) -> Iterator[Piece]:
    """The examples in order. A gold label that spells one of a model's `labels` becomes it."""
    spelt = {text: label for label in labels for text in _spellings(label)}
    spelt |= {label: label for label in labels if isinstance(label, str)}
    renamed = {text: label for text, label in spelt.items() if text != label}
    alike = {label_key(text): label for text, label in spelt.items()}
    for source in sources:
        stream = batches(source, schema, labelled=labelled, labels=spelt)
        # Someone at the other end of a pipe may be waiting for each answer.
        size = 1 if source.is_live and not labelled else _JOINED
        if source.format in TABLES:  # its batches are large already
            size = 1
        while some := list(islice(stream, size)):
            piece = _piece(some, schema)
            single = schema.kind not in ("candidates", "spans") and not schema.multi_label
            if source.format in TABLES and labelled and single:
                for text in dict.fromkeys(piece.y).keys() - spelt.keys():
                    if (label := alike.setdefault(label_key(text), text)) != text:
                        renamed[text] = label
            if renamed and labelled and piece.candidates is None:
                piece = piece._replace(y=_renamed(piece.y, renamed))
            yield piece


def some_pieces(
    sources: Sequence[Source], schema: Schema, labels: Sequence[Any] = ()
) -> Iterator[Piece]:
    """The labelled examples, of which there must be one at least."""
    piece = None
    for piece in pieces(sources, schema, labels):
        yield piece
    if piece is None:
        others = ", nor in the other files" * (len(sources) > 1)
        raise sources[0].error(None, f"there are no examples in it{others}")


def sampled(data: Iterator[Piece]) -> tuple[Piece, Iterator[Piece]]:
    """A sample to choose default templates by, and all the pieces."""
    some, texts = leading_texts(next(data), data)
    sample = Piece(texts, [y for piece in some for y in piece.y]) if texts else some[0]
    return sample, chain(iter(some), data)


def extra_fields(schema: Schema) -> dict[str, str]:
    """The keyword arguments of `fit` that such data fills, and the field of a piece for each."""
    kinds = {"candidates": {"candidates": "candidates"}, "features": {"sample_weight": "weights"}}
    return kinds.get(schema.kind, {})


def streams(data: Iterable[Piece], schema: Schema) -> tuple[Any, Iterator[Any], dict[str, Any]]:
    """X, y and keyword arguments that draw on the pieces as they are asked for more."""
    # itertools.tee would keep dozens of spent pieces alive.
    keywords = extra_fields(schema)
    data, queues = iter(data), {name: deque[Any]() for name in ("x", "y", *keywords.values())}

    def field(queue: deque[Any]) -> Iterator[Any]:
        while True:
            if not queue:
                if (piece := next(data, None)) is None:
                    return
                for name, waiting in queues.items():
                    waiting.append(getattr(piece, name))
            yield queue.popleft()

    x, y, *rest = map(field, queues.values())
    extras = dict(zip(keywords, map(chain.from_iterable, rest), strict=True))
    return Parts(x), chain.from_iterable(y), extras


def at_one_width(data: Iterable[Piece], schema: Schema) -> tuple[Iterator[Piece], Schema]:
    """Matrices as wide as the widest. They wait on disk until the last has shown its width."""
    spool, width = Spool[Piece](), 1
    for piece in data:
        spool.add(piece)
        width = max(width, piece.x.shape[1])

    def widened(piece: Piece) -> Piece:
        piece.x.resize(len(piece.y), width)
        return piece

    return map(widened, spool), replace(schema, width=width)


def answers(model: Any, piece: Piece, schema: Schema) -> list[list[str]] | None:
    """The names of each example's candidates, or None if every example has the model's labels."""
    if piece.candidates is not None:
        return [_row_names(rows, schema.candidate) for rows in piece.candidates]
    if model.candidates is not None:
        return [list(map(str, model.candidates(x))) for x in piece.x]
    return None


def _row_names(rows: list[dict[str, Any]], column: str | None) -> list[str]:
    if column is None:
        return [str(number) for number in range(1, len(rows) + 1)]
    names = [row[column] for row in rows]
    if len(set(names)) < len(names):
        seen = Counter[str]()
        for i, name in enumerate(names):
            seen[name] += 1
            names[i] += f"#{seen[name]}" * (seen[name] > 1)
    return names


def _piece(some: list[Batch], schema: Schema) -> Piece:
    xs, y = [batch.x for batch in some], [gold for batch in some for gold in batch.y]
    if schema.kind == "fields":
        series = {
            name: np.nan_to_num(cells) if name in schema.numbers and not schema.imputed else cells
            for name, cells in xs[0].series.items()
        }
        return Piece(Frame(series), y)
    if schema.kind == "matrix":
        from scipy.sparse import vstack

        width = max(x.shape[1] for x in xs)
        for x in xs:
            x.resize(x.shape[0], width)
        return Piece(vstack(xs, "csr"), y)
    x = list(chain.from_iterable(xs))
    if schema.kind == "candidates":
        blank = dict.fromkeys(schema.numbers, 0.0)
        x = [[blank | row for row in rows] for rows in x]
        return Piece(x, [None if i is None else rows[i] for rows, i in zip(x, y, strict=True)], x)
    weights = [weight for batch in some for weight in batch.weights]
    return Piece(x, y, None, weights, [original for batch in some for original in batch.originals])


def _spellings(label: Any) -> set[str]:
    """How a file may write a label of a model that was fitted in Python."""
    if isinstance(label, int | float) and float(label).is_integer():
        return {str(label), str(label).lower(), str(int(label)), str(float(label))}
    return {str(label), visible(str(label))}


def _renamed(y: list[Any], names: dict[str, Any]) -> list[Any]:
    return [
        _renamed(gold, names) if isinstance(gold, list) else names.get(gold, gold) for gold in y
    ]
