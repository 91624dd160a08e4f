"""`loglinear predict`."""

import warnings
from argparse import Namespace
from collections.abc import Iterable, Iterator
from textwrap import indent
from typing import Any

import numpy as np

import loglinear
from loglinear.cli import console, feed, schemas
from loglinear.cli.arguments import configure
from loglinear.escaping import printable
from loglinear.io import Schema


def run(args: Namespace) -> None:
    """Write one answer for each example, a piece of the input at a time."""
    configure(model := loglinear.load(args.model), args)
    sources, schema = schemas.data_for(model, args, labelled=False)
    labels = model.classes_.tolist()
    # Escaped even in a pipe, so that no label can break its line or column.
    shown = {label: printable(str(label)) for label in labels}
    for number, piece in enumerate(feed.pieces(sources, schema, labels, labelled=False)):
        if schema.is_sequence:
            if not number and sources[0].format == "conll":
                _warn_of_strange_gold(piece, shown.values())
            answers = _tagged(model, piece, shown, args)
        else:
            answers = _classified(model, piece, schema, shown, args)
        if args.explain:
            answers = map(str.__add__, answers, _explanations(model, piece, schema))
        console.write("".join(answers))


def _warn_of_strange_gold(piece: feed.Piece, labels: Iterable[str]) -> None:
    gold = [tag for tags in piece.y for tag in tags or ()]
    if gold and set(labels).isdisjoint(gold):
        warnings.warn(
            f"the column with {gold[0]!r} is read as gold labels, but has none of the model's; "
            "if it holds words, put each token on its own line",
            stacklevel=1,
        )


def _classified(
    model: Any, piece: feed.Piece, schema: Schema, shown: dict[Any, str], args: Namespace
) -> Iterable[str]:
    n, names = args.top or int(args.proba), feed.answers(model, piece, schema)
    if names is None and not n:
        return [f"{shown[label]}\n" for label in model.predict(piece.x).tolist()]
    logs = model.predict_log_proba(piece.x, **piece.extras)
    if names is None:
        return _ranked(logs, list(shown.values()), n)
    return [
        _ranked(row[None], list(map(printable, some)), n)[0]
        if n
        else f"{printable(some[row.argmax()])}\n"
        for row, some in zip(logs, names, strict=True)
    ]


def _ranked(logs: Any, names: list[str], n: int) -> list[str]:
    """For each row of log-probabilities, a line of the n best names with their probabilities."""
    best = logs.argmax(axis=1)[:, None] if n == 1 else np.argsort(-logs, stable=True)[:, :n]
    cells = np.empty((*best.shape, 2), object)
    cells[..., 0] = np.array(names, object)[best]
    cells[..., 1] = np.exp(np.take_along_axis(logs, best, axis=1))
    line = "\t".join(["%s\t%.6g"] * best.shape[1]) + "\n"
    return [line % tuple(row) for row in cells.reshape(len(best), -1).tolist()]


def _tagged(model: Any, piece: feed.Piece, shown: dict[Any, str], args: Namespace) -> Iterable[str]:
    if args.top:
        for original, best in zip(
            piece.originals, model.predict_nbest(piece.x, args.top), strict=True
        ):
            columns = zip(*(map(shown.__getitem__, tags) for tags, _ in best), strict=True)
            chances = " ".join(f"{chance:.6g}" for _, chance in best)
            cells = list(map(original.separator.join, columns))
            yield f"# probabilities = {chances}\n{original.tagged(cells)}"
        return
    numbers = {label: number for number, label in enumerate(shown)}
    marginals = model.predict_marginals(piece.x) if args.proba else [None] * len(piece.y)
    for original, tags, table in zip(
        piece.originals, model.predict(piece.x), marginals, strict=True
    ):
        cells = list(map(shown.__getitem__, tags))
        if table is not None:
            chances = table[range(len(tags)), [numbers[tag] for tag in tags]].tolist()
            cells = [f"{c}{original.separator}{p:.6g}" for c, p in zip(cells, chances, strict=True)]
        yield original.tagged(cells)


def _explanations(model: Any, piece: feed.Piece, schema: Schema) -> Iterator[str]:
    for i in range(len(piece.y)):
        x = piece.x[i]
        extras = {name: values[i] for name, values in piece.extras.items()}
        positions = range(len(x)) if schema.is_sequence else [0]
        yield "".join(indent(f"{model.explain(x, t, **extras)}\n\n", "    ") for t in positions)
