"""Where a model's bytes come from and go to: a path, or a binary file object."""

import io
import os
import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from loglinear.engine.arrays import Array

File = str | os.PathLike[str] | IO[bytes]


class Fetched(NamedTuple):
    """A file's bytes, and what messages call it."""

    name: str
    data: Array

    def starts_with(self, magic: bytes) -> bool:
        """Whether these are its first bytes."""
        return self.data[: len(magic)].tobytes() == magic


def fetch(file: File | Fetched, *magics: bytes) -> Fetched:
    """A whole file. Of a path that has none of the `magics`, and may be huge, only the start."""
    if isinstance(file, Fetched):
        return file
    if isinstance(file, str | os.PathLike):
        with open(file, "rb") as opened:
            start = opened.read(max(map(len, magics)))
        data = np.fromfile(file, np.uint8) if start.startswith(magics) else _array(start)
        return Fetched(str(file), data)
    _need_binary(file, "read")
    name = getattr(file, "name", None)
    return Fetched(name if name and isinstance(name, str) else "the file", _array(file.read()))


def write(file: File, pieces: Iterable[bytes | memoryview]) -> None:
    """Write to a file object, which stays open, or replace a path atomically."""
    if isinstance(file, str | os.PathLike):
        _replace(file, pieces)
        return
    _need_binary(file, "write")
    rest = b"".join(pieces)
    while rest:  # an unbuffered file may take only a part
        written = file.write(rest)
        rest = rest[written:] if isinstance(file, io.RawIOBase) else b""


def _array(data: bytes) -> Array:
    return np.frombuffer(data, np.uint8).copy()  # writable, as the kernels are compiled for


def _need_binary(file: object, method: str) -> None:
    if isinstance(file, io.TextIOBase):
        raise TypeError(f'a model is not text: open its file with "{method[0]}b"')
    if not hasattr(file, method):
        remedy = ": wrap them in io.BytesIO" * isinstance(file, bytes | bytearray | memoryview)
        raise TypeError(f"expected a path or a file object, not {type(file).__name__}{remedy}")


def _replace(path: str | os.PathLike[str], pieces: Iterable[bytes | memoryview]) -> None:
    """Write beside the target and rename, so that a crash or a full disk spares the old file."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise OSError(f"cannot save a model to {path}: it is not a regular file")
    temporary = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        temporary.unlink(missing_ok=True)
