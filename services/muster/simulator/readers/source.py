"""A user's file as text, whether it is gzipped or not, and whichever Unicode encoding it was saved in."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from muster.model.base import MusterError

FILE_BYTES = 1024**3
"""The most that one file may hold, once unpacked."""

_GZIP_MAGIC = b"\x1f\x8b"
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_UNDECODED = re.compile("[\udc80-\udcff]")


class ReadError(MusterError):
    pass


class Source(NamedTuple):
    path: Path
    text: str
    """Bytes that are no text are kept as surrogates, so that one bad line need not spoil a file."""

    def lines(self) -> Iterator[str]:
        """With their endings. Unlike `str.splitlines`, it leaves alone the separators that a JSON string may hold."""
        return (match[0] for match in _LINE.finditer(self.text))

    def where(self, line: int) -> str:
        return f"{self.path}, line {line}"

    def clean_text(self) -> str:
        """For formats in which any byte that is no text is a fault of the whole file."""
        if bad := _UNDECODED.search(self.text):
            line = self.text.count("\n", 0, bad.start()) + 1
            raise ReadError(f"{self.where(line)}: this is not Unicode text: save the file as UTF-8")
        return self.text


def read_source(path: Path, limit: int = FILE_BYTES) -> Source:
    with path.open("rb") as file:
        data = _unpack(path, file, limit + 1) if file.peek().startswith(_GZIP_MAGIC) else _take(file, limit + 1)
    if len(data) > limit:
        raise ReadError(f"{path} is past the limit of {limit:,} bytes")
    try:
        return Source(path, data.decode(json.detect_encoding(data), errors="surrogateescape"))
    except UnicodeError:
        raise ReadError(f"{path} is not Unicode text: save it as UTF-8") from None


def _unpack(path: Path, file: io.BufferedIOBase, size: int) -> bytearray:
    try:
        with gzip.open(file) as unpacked:
            return _take(unpacked, size)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ReadError(f"{path} is a damaged gzip file: {error}") from None


def _take(file: io.BufferedIOBase, size: int) -> bytearray:
    """In pieces, since `read(size)` would set aside all that memory first."""
    data = bytearray()
    while piece := file.read(min(2**20, size - len(data))):
        data += piece
    return data
