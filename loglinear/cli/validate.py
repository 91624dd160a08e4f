"""`loglinear validate`."""

import json
from argparse import Namespace

import loglinear
from loglinear.cli import console, feed, templates, train


def run(args: Namespace) -> None:
    """Cross-validate the model that `train` would fit with the same flags."""
    model, sources, schema, survey = train.opened(args)
    sample, data = feed.sampled(feed.some_pieces(sources, schema))
    model.features = templates.for_folds(args, schema, sample, survey)
    if schema.kind == "matrix" and schema.width is None:
        data, schema = feed.at_one_width(data, schema)
    X, y, extras = feed.streams(data, schema)
    options = {"folds": args.folds, "templates": args.templates, "top": args.top}
    report = loglinear.validate(model, X, y, **extras, search=dict(args.search), **options)
    found = report.as_dict()
    if args.accuracy is not None:
        found["threshold"] = report.threshold_for(args.accuracy)
    if args.json:
        console.write(json.dumps(found, indent=2, allow_nan=False, default=str) + "\n")
        return
    console.write(f"{report}\n")
    if args.accuracy is not None:
        threshold, coverage, accuracy = report.coverage([found["threshold"]])[0]
        console.write(
            f"\npredict --threshold {threshold:.6g} answers {coverage:.1%}, "
            f"at an accuracy of {accuracy:.4f}\n"
        )
