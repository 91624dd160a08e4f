"""`loglinear evaluate`."""

import json
from argparse import Namespace
from collections.abc import Iterable

import loglinear
from loglinear import metrics
from loglinear.cli import console, feed, figures, paths, schemas, scoring, spans, tags
from loglinear.cli.arguments import configure


def run(args: Namespace) -> None:
    """Score a model on labelled data."""
    if args.json and (args.summary or args.counts):
        raise ValueError("--summary and --counts are tables; ask for them without --json")
    configure(model := loglinear.load(args.model, accept_edits=args.accept_edits), args)
    sources, schema = schemas.data_for(model, args)
    figures.check(args.plot, paths.inputs(args, sources))
    data: Iterable[feed.Piece] = feed.some_pieces(sources, schema, model.classes_.tolist())
    if schema.kind == "spans":
        spans.evaluate(model, data, args)
        return
    if schema.multi_label:
        _of_tags(model, data, args)
        return
    if args.summary or args.counts:
        data = list(data)
    found = scoring.compare(model, data, schema)
    chunks = scoring.chunk_scores(found, args.strict, args.scheme)
    console.write(_json(found, chunks) if args.json else _tables(found, chunks))
    if args.counts:
        from loglinear.reports import counts_table

        X, y, extras = feed.streams(data, schema)
        console.write(f"\n{counts_table(model, X, y, **extras)}\n")
    if args.summary:
        X, y, extras = feed.streams(data, schema)
        console.write(f"\n{model.summary(X, y, **extras)}\n")
    figures.draw(args.plot, "confusions", found.gold, found.predicted)


def _of_tags(model: loglinear.MultiLabel, data: Iterable[feed.Piece], args: Namespace) -> None:
    for name in ("strict", "scheme", "summary", "counts", "plot"):
        if getattr(args, name):
            raise ValueError(f"--{name} does not apply to a MultiLabel")
    totals, scores = tags.compare(model, data)
    if args.json:
        console.write(json.dumps(totals | {"labels": _rows(scores)}, indent=2) + "\n")
    else:
        console.write(f"{scoring.headline(totals)}\n{metrics.score_table(scores, 'tag')}\n")


def _rows(scores: dict[str, metrics.Score]) -> dict[str, dict[str, float]]:
    return {name: scoring.rates(s) | {"support": s.support} for name, s in scores.items()}


def _tables(found: scoring.Comparison, chunks: dict[str, metrics.Score] | None) -> str:
    tables = [] if chunks is None else [metrics.score_table(chunks, "chunk")]
    tables.append(metrics.score_table(metrics.class_scores(found.gold, found.predicted)))
    if mistakes := metrics.commonest_confusions(found.gold, found.predicted):
        tables.append(metrics.confusion_table(mistakes))
    return scoring.headline(scoring.totals(found, chunks)) + "".join(f"\n{t}\n" for t in tables)


def _json(found: scoring.Comparison, chunks: dict[str, metrics.Score] | None) -> str:
    report = scoring.totals(found, chunks)
    if chunks is not None:
        report["chunks"] = _rows(chunks)
    report["labels"] = _rows(metrics.class_scores(found.gold, found.predicted))
    report["confusions"] = [
        {"gold": gold, "predicted": predicted, "count": count}
        for gold, predicted, count in metrics.commonest_confusions(found.gold, found.predicted)
    ]
    return json.dumps(report, indent=2, allow_nan=False) + "\n"
