"""Turn a file, or standard input, into numbered blocks of whole lines."""

import codecs
import copy
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterator
from itertools import tee
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from loglinear.io.errors import DataError
from loglinear.io.spool import Spool

if TYPE_CHECKING:
    from loglinear.io.tables.recording import Recording

TABLES = ("csv", "tsv", "jsonl", "parquet", "excel")
FORMATS = (
    *(*TABLES, "svmlight"),
    *("conll", "conllu", "crfsuite"),
    *("spans", "fasttext", "lines", "document", "folder"),
)
MAX_LINE = 64 * 2**20  # characters in a line, or in a row that spans lines
BLOCK = 2**18  # bytes read at a time

_EXTENSIONS = {f".{name}": name for name in FORMATS if name != "folder"} | {
    ".tab": "tsv",
    ".json": "jsonl",
    ".ndjson": "jsonl",
    ".svm": "svmlight",
    ".libsvm": "svmlight",
    ".ft": "fasttext",
    ".pq": "parquet",
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "excel"),
}
# Files joined end to end keep their byte-order marks. One that is a whole column is a token.
_INNER_MARK = re.compile(r"^\ufeff+(?![ \t\ufeff])", re.MULTILINE)

Block = tuple[int, str]  # the number of its first line, and lines that each end with "\n"


class Source:
    """Where data is and how it is written. It holds no open file, so it can go to a worker.

    The format is `format` if given, else the extension's, else `fallback` (such as the format
    that a model was trained on), and then it is `assumed`. The path "-" is standard input, which
    can be read only once. A table's `decimal` mark, "." or ",", and a workbook's `sheet` are found
    unless they are given. So is what the `offsets` of spans count: "code-points" or "utf-16".
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        format: str | None = None,
        encoding: str = "utf-8",
        fallback: str | None = None,
        *,
        decimal: str | None = None,
        sheet: str | None = None,
        offsets: str | None = None,
    ) -> None:
        if decimal not in (None, ".", ","):
            raise ValueError(f'decimal must be "." or ",", not {decimal!r:.60}')
        if offsets not in (None, "code-points", "utf-16"):
            raise ValueError(f'offsets must be "code-points" or "utf-16", not {offsets!r:.60}')
        self.decimal, self.sheet, self.offsets = decimal, sheet, offsets
        self.path, self.encoding = os.fspath(path), encoding
        self.name = "standard input" if self.path == "-" else self.path
        extension = Path(self.path.lower().removesuffix(".gz")).suffix
        named = format or _EXTENSIONS.get(extension)
        self.format, self.assumed = self._checked_format(named or fallback), not named
        try:
            "".encode(encoding)
        except (LookupError, UnicodeError):
            raise self.error(None, f"--encoding {encoding} is not a known encoding") from None
        self._piped = self._decode() if self.path == "-" else None
        self._spool: Spool[Block] | None = None
        self.recording: Recording | None = None  # for a command that reads a table twice
        self._content: bytes | None = None
        if self.path == "-" and self.format in ("parquet", "excel"):  # their index is at the end
            self._piped, self._content = None, sys.stdin.buffer.read()

    @property
    def is_live(self) -> bool:
        """Whether its lines may still be on their way."""
        return self.path == "-" and self._spool is None and self._content is None

    def error(self, line: int | None, cause: str) -> DataError:
        """An error at a line of this source."""
        return DataError(self.name, line, cause)

    def preview(self) -> "Source":
        """A copy whose head can be read without using up standard input."""
        twin = copy.copy(self)
        if self._piped is not None:
            self._piped, twin._piped = tee(self._piped)
        return twin

    def spool(self) -> None:
        """Copy standard input to a temporary file, so that it can be read again."""
        if self.is_live:
            self._spool = Spool(self.blocks())

    def binary(self) -> str | io.BytesIO:
        """What a library can open: the path, or the bytes if they are compressed or piped."""
        if self._content is not None:
            return io.BytesIO(self._content)
        packed = self.path.lower().endswith(".gz")
        return io.BytesIO(b"".join(self._bytes())) if packed else os.path.abspath(self.path)

    def blocks(self) -> Iterator[Block]:
        """The text in blocks of whole lines, with every kind of line end as "\\n"."""
        if self.path != "-":
            return self._decode()
        if self._spool is not None:
            return iter(self._spool)
        piped, self._piped = self._piped, None
        if piped is None:
            raise self.error(None, "it can be read only once; save the data to a file")
        return piped

    def lines(self) -> Iterator[list[tuple[int, str]]]:
        """For each block, the number and text of its lines that are not blank."""
        for first, text in self.blocks():
            if lines := [pair for pair in enumerate(text.split("\n"), first) if pair[1].strip()]:
                yield lines

    def document(self, path: str) -> str:
        """The whole text of a file in this folder."""
        file = copy.copy(self)
        file.path = file.name = path
        return "".join([text for _, text in file.blocks()])

    def _checked_format(self, name: str | None) -> str:
        if self.path != "-" and not os.path.exists(self.path):
            raise self.error(None, "there is no such file or folder")
        if self.path != "-" and os.path.isdir(self.path):
            return "folder"
        if name not in FORMATS or name == "folder":
            cause = f"{name!r} is not a file format" if name else "the name gives no format"
            raise self.error(None, f"{cause}; pass --format with one of {', '.join(FORMATS[:-1])}")
        return name

    def _bytes(self) -> Iterator[bytes]:
        try:
            if self.path == "-":
                # read1 returns what has arrived, so answers follow a slow pipe line by line.
                yield from iter(lambda: sys.stdin.buffer.read1(BLOCK), b"")  # type: ignore[union-attr]
            else:
                opener = gzip.open if self.path.lower().endswith(".gz") else open
                with opener(self.path, "rb") as file:
                    yield from iter(lambda: file.read(BLOCK), b"")
        except (OSError, EOFError, zlib.error) as error:
            cause = getattr(error, "strerror", None) or error
            raise self.error(None, f"cannot be read: {cause}") from None
        yield b""

    def _decode(self) -> Iterator[Block]:
        decoder = io.IncrementalNewlineDecoder(
            codecs.getincrementaldecoder(self.encoding)(), translate=True
        )
        wrong_encoding = (
            f"this is not {self.encoding} text; name the file's encoding with --encoding "
            "(such as latin-1, cp1252 or utf-16)"
        )
        line, rest = 1, ""
        for data in self._bytes():
            try:
                text = decoder.decode(data, final=not data)
            except UnicodeDecodeError as error:
                before = error.object[: error.start].decode(self.encoding, "replace")
                line += io.StringIO(before, newline=None).read().count("\n")
                raise self.error(line, wrong_encoding) from None
            except UnicodeError:
                raise self.error(line, wrong_encoding) from None
            if line == 1 and not rest:
                text = text.removeprefix("\ufeff")
                if "\0" in text[:4]:  # UTF-16 and binary files can be valid UTF-8
                    raise self.error(line, wrong_encoding)
            end = text.rfind("\n") + 1
            if len(rest) + (text.index("\n") if end else len(text)) > MAX_LINE:
                raise self.error(line, f"the line is over the limit of {MAX_LINE:,} characters")
            if end:
                yield line, _unmarked(rest + text[:end])
                line, rest = line + _line_breaks(text), ""
            rest += text[end:]
        if rest:
            yield line, _unmarked(rest + "\n")


def _unmarked(text: str) -> str:
    return _INNER_MARK.sub("", text) if "\ufeff" in text else text


def _line_breaks(text: str) -> int:
    """`str.count` takes a character at a time, so NumPy is quicker on a full block."""
    if len(text) < 2**13:
        return text.count("\n")
    codes = np.frombuffer(text.encode(), "u1") if text.isascii() else np.array([text]).view("u4")
    return int(np.count_nonzero(codes == ord("\n")))
