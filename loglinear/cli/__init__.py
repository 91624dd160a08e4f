"""The `loglinear` command. Each subcommand's module loads only when it is run."""

import atexit
import gc
import importlib
import os
import sys
import warnings
from collections.abc import Sequence

from loglinear.cli import console, plugins, signals
from loglinear.cli.arguments import parser

_RARELY = 100_000  # new objects between searches for cycles, of which imports and rows have none


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    args = parser().parse_args(argv)
    atexit.register(gc.freeze)  # spares a last search of numba's objects for cycles
    thresholds = gc.get_threshold()
    gc.set_threshold(_RARELY)
    try:
        with warnings.catch_warnings(), signals.terminate_as_interrupt():
            warnings.showwarning = lambda message, *_: console.say(f"loglinear: warning: {message}")
            for module in args.imports:
                plugins.load_module(module)
            importlib.import_module(f"loglinear.cli.{args.command}").run(args)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt as interrupt:
        console.say(" ".join(["loglinear: interrupted", *getattr(interrupt, "__notes__", ())]))
        return signals.status(interrupt)
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        cause = _cause(error)
    else:
        return 0
    finally:
        gc.set_threshold(*thresholds)
    console.say(f"loglinear: error: {cause}")  # the error is gone, so progress bars have closed
    return 1


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return str(error) or "out of memory; try --memory, --min-count, --pairs seen or --hash-bits"
    if isinstance(error, ValueError | TypeError | OSError | ImportError):
        return str(error)
    return f"{type(error).__name__}: {error} (set PYTHONDEVMODE=1 to see where)"
