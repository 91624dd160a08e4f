"""Find the files that a command reads, and guard those that it writes."""

import glob
import itertools
import os
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from loglinear.cli import plugins
from loglinear.io import Source


def sources(patterns: Iterable[str], args: Namespace, fallback: str | None = None) -> list[Source]:
    """A source for each path, and for each match of a glob in order of name."""
    found = []
    for pattern in patterns:
        matches = [] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True))
        found += [
            Source(
                path,
                args.format,
                args.encoding,
                fallback,
                decimal=args.decimal,
                sheet=args.sheet,
                offsets=args.offsets,
            )
            for path in matches or [pattern]
        ]
    return found


def inputs(args: Namespace, data: Iterable[Source] = ()) -> list[str]:
    """Every file and folder that a command reads."""
    named = [
        getattr(args, name, None) for name in ("model", "warm_start", "partial_fit", "template")
    ]
    named += getattr(args, "lexicon", ())
    functions = [value for value in vars(args).values() if isinstance(value, plugins.Function)]
    modules = map(plugins.load_module, [*args.imports, *(value.module for value in functions)])
    code = [getattr(module, "__file__", None) for module in modules]
    return [path for path in (*named, *code, *(source.path for source in data)) if path]


def check_output(
    flag: str, path: str, taken: Iterable[str], kind: str, is_of_kind: Callable[[Path], bool]
) -> None:
    """Refuse a path that cannot be written, or whose file would be lost.

    Only an empty file or one of the same `kind` is replaced, and none of `taken`, by any link.
    """
    target = Path(path).resolve()
    if path == "-" or path.endswith(os.sep) or (target.exists() and not target.is_file()):
        raise ValueError(f"{flag} {path} is not a regular file; give a file's name")
    for other in taken:
        if target.is_relative_to(Path(other).resolve()) or _holds(other, target):
            what = "standard input" if other == "-" else other
            verb = "write into" if os.path.isdir(other) else "overwrite"
            raise ValueError(f"{flag} {path} would {verb} {what}; choose another name")
    if target.exists() and not os.access(target, os.W_OK):
        raise ValueError(f"{flag} {path} cannot be written: it is read-only")
    if target.exists() and target.stat().st_size and not is_of_kind(target):
        raise ValueError(
            f"{flag} {path} would overwrite a file that is not {kind}; "
            "choose another name, or delete the file first"
        )
    try:
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise ValueError(f"{flag} {path} cannot be written: {error.strerror}") from None


def unfinished(path: str) -> Path:
    """A free name beside a model's: news.model gives news.unfinished.model."""
    model = Path(path)
    marks = itertools.chain(["unfinished"], (f"unfinished-{n}" for n in itertools.count(2)))
    names = (model.with_name(f"{model.stem}.{mark}{model.suffix}") for mark in marks)
    return next(name for name in names if not os.path.lexists(name))


def _holds(path: str, target: Path) -> bool:
    return target.exists() and any(os.path.samestat(file, target.stat()) for file in _files(path))


def _files(path: str) -> Iterator[os.stat_result]:
    if path != "-":
        files = Path(path).rglob("*") if os.path.isdir(path) else [Path(path)]
        yield from (file.stat() for file in files if file.exists())
    elif sys.__stdin__:
        yield os.fstat(sys.__stdin__.fileno())
