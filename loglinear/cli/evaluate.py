"""`loglinear evaluate`."""

from argparse import Namespace
from collections.abc import Iterable
from typing import Any

import loglinear
from loglinear.cli import console, feed, figures, paths, schemas, scoring, spans, tags
from loglinear.cli.arguments import configure, refuse
from loglinear.cli.report import Report
from loglinear.io import Schema


def run(args: Namespace) -> None:
    """Score a model on labelled data."""
    if args.json and (args.summary or args.counts):
        raise ValueError("--summary and --counts are tables; ask for them without --json")
    configure(model := loglinear.load(args.model, accept_edits=args.accept_edits), args)
    sources, schema = schemas.data_for(model, args)
    figures.check(args.plot, paths.inputs(args, sources))
    data: Iterable[feed.Piece] = feed.some_pieces(sources, schema, model.classes_.tolist())
    if schema.kind == "spans":
        refuse(args, model, "scheme", "summary", "counts")
    elif schema.multi_label:
        refuse(args, model, "strict", "scheme", "summary", "counts", "plot")
    if args.summary or args.counts:
        data = list(data)
    report = report_of(model, data, schema, args.strict, args.scheme)
    console.write(report.as_json() if args.json else report.as_text())
    if args.counts:
        from loglinear.reports import counts_table

        X, y, extras = feed.streams(data, schema)
        console.write(f"\n{counts_table(model, X, y, **extras)}\n")
    if args.summary:
        X, y, extras = feed.streams(data, schema)
        console.write(f"\n{model.summary(X, y, **extras)}\n")
    figures.draw(args.plot, "confusions", *report.decisions or ())


def report_of(
    model: Any,
    data: Iterable[feed.Piece],
    schema: Schema,
    strict: bool = False,
    scheme: str | None = None,
) -> Report:
    """How well any kind of model does on labelled data."""
    if schema.kind == "spans":
        return spans.report(model, data)
    if schema.multi_label:
        return tags.report(model, data)
    return scoring.report(model, data, schema, strict, scheme)
