"""`--scheduler` and `--workers`: Dask bags whose partitions each read one file on a worker."""

import copy
import logging
import os
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from operator import itemgetter
from typing import Any

from loglinear.cli import feed
from loglinear.io import Schema, Source

try:
    import dask.bag
    from distributed import Client, LocalCluster, warn
except ImportError:
    raise ImportError("a cluster needs Dask: pip install 'loglinear[dask]'") from None


@contextmanager
def connected(args: Namespace, sources: Sequence[Source]) -> Iterator[None]:
    """Within this, Dask runs on the cluster that the flags ask for."""
    if any(source.path == "-" for source in sources):
        raise ValueError("workers cannot read standard input; save the data to files")
    with ExitStack() as stack:
        cluster = args.scheduler or stack.enter_context(
            LocalCluster(
                n_workers=args.workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                # Without a dashboard, the scheduler would still serve HTTP on every interface.
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.CRITICAL,
            )
        )
        stack.enter_context(Client(cluster))
        yield


def widest(sources: Sequence[Source], schema: Schema) -> int:
    """The columns of the widest matrix in any file."""
    return _files(sources).map(_width, schema).max().compute()


def bags(
    sources: Sequence[Source], schema: Schema, labels: Sequence[Any]
) -> tuple[Any, Any, dict[str, Any]]:
    """X, y and keyword arguments for `fit`."""
    read = _files(sources).map_partitions(_read, schema, labels)
    keywords = feed.extra_fields(schema)
    X, y, *rest = (read.map_partitions(itemgetter(field)) for field in range(2 + len(keywords)))
    return X, y, dict(zip(keywords, rest, strict=True))


def _files(sources: Sequence[Source]) -> Any:
    placed = list(map(copy.copy, sources))
    for source in placed:
        source.path = os.path.abspath(source.path)  # workers have their own current folders
    return dask.bag.from_sequence(placed, partition_size=1)


def _width(source: Source, schema: Schema) -> int:
    return max((piece.x.shape[1] for piece in feed.pieces([source], schema)), default=1)


def _read(sources: Sequence[Source], schema: Schema, labels: Sequence[Any]) -> tuple[Any, ...]:
    X, y, extras = feed.streams(_heard(feed.pieces(sources, schema, labels)), schema)
    return X, y, *extras.values()


def _heard(pieces: Iterator[feed.Piece]) -> Iterator[feed.Piece]:
    """The pieces, with what the readers warn of sent from the worker to the command."""
    while True:
        with warnings.catch_warnings(record=True) as said:
            piece = next(pieces, None)
        for warning in said:
            warn(str(warning.message))
        if piece is None:
            return
        yield piece
