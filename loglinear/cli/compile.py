"""`loglinear compile`."""

import warnings
from argparse import Namespace

import loglinear
from loglinear.cli import console, rehearsals
from loglinear.engine.cache import writable_folder
from loglinear.engine.kernels import score_rows


def run(args: Namespace) -> None:
    """Fill the cache with the kernels that some models predict with, or that any can."""
    if writable_folder(score_rows) is None:
        raise ValueError(
            "there is nowhere to keep kernels: set NUMBA_CACHE_DIR to a writable folder"
        )
    models = [loglinear.load(path, accept_edits=args.accept_edits) for path in args.models]
    with warnings.catch_warnings(action="ignore", category=loglinear.ConvergenceWarning):
        for rehearse in rehearsals.needed_by(models):
            rehearse()
    console.say("the kernels are compiled and cached")
