"""Encode a stream of training chunks, in worker processes once that pays."""

import multiprocessing
import pickle
import signal
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

from loglinear.engine.threads import map_ahead
from loglinear.features.index import Index
from loglinear.features.names import Names
from loglinear.models.chunks import Chunk
from loglinear.models.encoder import Encoded, Encoder

_SECONDS_BEFORE_WORKERS = 1.0
_worker_encoder: Encoder
Apart = tuple[dict[int, Names], list[Any], Encoded]


def weighted(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Without the examples of weight 0, which must leave no trace in the model."""
    for chunk in chunks:
        if chunk.weights.all():
            yield chunk
        elif chunk.weights.any():
            yield chunk.take(np.flatnonzero(chunk.weights))


def encode_apart(encoder: Encoder, chunk: Chunk) -> Apart:
    """Encode a chunk with a vocabulary of its own, for `Encoder.absorb` to merge."""
    own = encoder.reopened(blank=True)
    encoded = own.encode(chunk)
    names = {family: v.packed() for family, v in own.vocabularies.items() if isinstance(v, Index)}
    return names, list(own.labels), encoded


def ingest(encoder: Encoder, chunks: Iterator[Chunk], threads: int) -> Iterator[Encoded]:
    """The chunks, encoded. Workers give the same ids as one process, since results merge in order."""
    # Only a fork can hand any template to a worker without running the user's script again.
    may_fork = (
        threads > 1 and sys.platform == "linux" and not multiprocessing.current_process().daemon
    )
    spent = 0.0
    for chunk in chunks:
        start = time.perf_counter()
        encoded = encoder.encode(chunk, threads)
        spent += (took := time.perf_counter() - start)
        yield encoded
        if may_fork and spent > _SECONDS_BEFORE_WORKERS:
            if _travels_within(chunk, took / 8):
                yield from _in_workers(encoder, chunks, threads)
            spent = -10 * spent


def _travels_within(chunk: Chunk, seconds: float) -> bool:
    start = time.perf_counter()
    try:
        pickle.loads(pickle.dumps(chunk))
    except (pickle.PicklingError, TypeError, AttributeError):
        return False
    return time.perf_counter() - start < seconds


def _in_workers(encoder: Encoder, chunks: Iterator[Chunk], count: int) -> Iterator[Encoded]:
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _adopt, (encoder,))
    try:
        with warnings.catch_warnings():  # about forking beside threads; ours are idle
            warnings.simplefilter("ignore", DeprecationWarning)
            pool.submit(int).result()
        for names, labels, encoded in map_ahead(_encode, chunks, count + 1, pool):
            yield encoder.absorb(names, labels, encoded)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _adopt(encoder: Encoder) -> None:
    global _worker_encoder
    _worker_encoder = encoder
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C


def _encode(chunk: Chunk) -> Apart:
    return encode_apart(_worker_encoder, chunk)
