"""CQDB, the hash table in which a CRFsuite model keeps its labels or its attributes.

"CQDB" | size | flags | byte-order mark | number of names | offset of the list by id
256 tables, each (offset, number of buckets)
records, each (id, length, name and a NUL); buckets, each (hash, offset of a record); the list by id

Numbers are little-endian uint32, and offsets count from the chunk's first byte.
"""

import struct

import numpy as np

from loglinear.engine.arrays import Array, offsets, ranges
from loglinear.engine.jit import kernel
from loglinear.features.names import Names

_HEADER = struct.Struct("<4s5I")
_BYTE_ORDER, _TABLES = 0x62445371, 256
_RECORDS = _HEADER.size + 8 * _TABLES
_WORD = 0xFFFFFFFF


def need(good: object, problem: str) -> None:
    """Refuse a file that fails a check."""
    if not good:
        raise ValueError(problem)


def words(chunk: Array, places: Array) -> Array:
    """The uint32 at each of some byte offsets, which need not be aligned."""
    need((places <= len(chunk) - 4).all(), "an offset points outside its chunk")
    return np.ndarray(len(chunk) - 3, "<u4", chunk, strides=(1,))[places].astype(np.int64)


def runs(chunk: Array, starts: Array, sizes: Array, step: int) -> Array:
    """The offsets of the entries of some lists, each `sizes[i]` entries of `step` bytes."""
    need(sizes.sum(dtype=float) * step <= len(chunk), "a count is too large for its chunk")
    return np.repeat(starts, sizes) + step * ranges(np.zeros_like(sizes), sizes)


def unpack_names(chunk: Array, count: int) -> Names:
    """The `count` names of a chunk, in the order of their ids."""
    need(len(chunk) >= _RECORDS, "a table of names is too short")
    _, _, _, order, listed, by_id = _HEADER.unpack_from(chunk.data)
    need(order == _BYTE_ORDER and listed == count, "a table of names disagrees with the header")
    records = words(chunk, runs(chunk, np.array([by_id]), np.array([count]), 4))
    need((words(chunk, records) == np.arange(count)).all(), "a name has the wrong id")
    starts = records + 8
    ends = starts + words(chunk, records + 4)
    need(
        (starts < ends).all() and (ends <= np.append(records[1:], len(chunk))).all(),
        "a name has the wrong length",
    )
    need(not chunk[ends - 1].any(), "a name has no end")

    tables = _HEADER.size + 8 * np.arange(_TABLES)
    buckets = runs(chunk, words(chunk, tables), words(chunk, tables + 4), 8)
    targets = words(chunk, buckets + 4)
    used = np.argsort(targets)[np.count_nonzero(targets == 0) :]
    need(
        np.array_equal(targets[used], records)
        and np.array_equal(words(chunk, buckets[used]), _hashes(Names(chunk, starts, ends))),
        "a name does not match its hash",
    )
    return Names(chunk, starts, ends - 1)


def pack_names(names: Names) -> bytes:
    """The chunk that holds some names."""
    sizes = names.ends - names.starts
    places = _RECORDS + offsets(sizes + 9)
    records, end = places[:-1], int(places[-1])
    chunk = np.zeros(end, np.uint8)
    heads = np.column_stack([np.arange(len(sizes)), sizes + 1]).astype("<u4")
    chunk[records[:, None] + np.arange(8)] = heads.view(np.uint8)
    chunk[ranges(records + 8, sizes)] = names.data[ranges(names.starts, sizes)]

    hashes = _hashes(Names(chunk, records + 8, places[1:]))
    room = 2 * np.bincount(hashes % _TABLES, minlength=_TABLES)
    firsts = offsets(room)
    buckets = np.zeros((firsts[-1], 2), np.int64)
    _place(hashes, records, firsts, buckets)
    tables = np.column_stack([np.where(room, end + 8 * firsts[:-1], 0), room])
    by_id = end + 8 * len(buckets)
    count = len(records)
    header = _HEADER.pack(b"CQDB", by_id + 4 * count, 0, _BYTE_ORDER, count, count and by_id)
    body = chunk[_RECORDS:].tobytes()
    return b"".join([header, as_words(tables), body, as_words(buckets), as_words(records)])


def as_words(numbers: Array) -> bytes:
    """Numbers as little-endian uint32."""
    return numbers.astype("<u4").tobytes()


def _hashes(names: Names) -> Array:
    hashes = np.empty(len(names.starts), np.int64)
    _lookup3(*names, np.empty(3, np.int64), hashes)
    return hashes


@kernel
def _lookup3(data: Array, starts: Array, ends: Array, state: Array, hashes: Array) -> None:
    """Bob Jenkins's lookup3 hash, with seed 0: twelve bytes at a time go into three words."""
    for i in range(len(hashes)):
        state[:] = 0xDEADBEEF + ends[i] - starts[i]
        for block in range(starts[i], ends[i], 12):
            for j in range(min(12, ends[i] - block)):
                state[j // 4] += np.int64(data[block + j]) << (8 * (j % 4))
            a, b, c = state[0] & _WORD, state[1] & _WORD, state[2] & _WORD
            if block + 12 < ends[i]:
                for turn in (4, 6, 8, 16, 19, 4):
                    mixed = (a - c) ^ (c << turn | c >> (32 - turn))
                    a, b, c = b, (c + b) & _WORD, mixed & _WORD
                state[0], state[1], state[2] = a, b, c
            else:
                for turn in (14, 11, 25, 16, 4, 14, 24):
                    mixed = (c ^ b) - (b << turn | b >> (32 - turn))
                    a, b, c = b, mixed & _WORD, a
                hashes[i] = b


@kernel
def _place(hashes: Array, records: Array, firsts: Array, buckets: Array) -> None:
    """A hash's low byte picks the table, and the rest the bucket to start probing from."""
    for i in range(len(hashes)):
        first, stop = firsts[hashes[i] % _TABLES], firsts[hashes[i] % _TABLES + 1]
        at = first + (hashes[i] >> 8) % (stop - first)
        while buckets[at, 1]:
            at = at + 1 if at + 1 < stop else first
        buckets[at, 0], buckets[at, 1] = hashes[i], records[i]
