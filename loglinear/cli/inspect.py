"""`loglinear inspect`."""

from argparse import Namespace

import loglinear
from loglinear import reports
from loglinear.cli import console, figures, paths, schemas
from loglinear.features.tabular.template import table_among


def run(args: Namespace) -> None:
    """Show what a model learned."""
    if args.figure and not args.plot:
        raise ValueError("--figure needs --plot FILE")
    model = loglinear.load(args.model, accept_edits=args.accept_edits)
    figures.check(args.plot, paths.inputs(args))
    console.write(reports.describe(model, top=args.top).rstrip("\n") + "\n")
    if schema := schemas.stored(model):
        console.write(f"\ncolumns: {schema.describe()}\n")
    elif table := table_among(model.templates_):
        console.write(f"\ncolumns: {table.describe()}\n")
    linked = model.structure.linked and model.transitions != "none"
    figure = args.figure or ("transitions" if linked else "weights")
    figures.draw(args.plot, "top_weights" if figure == "weights" else figure, model)
