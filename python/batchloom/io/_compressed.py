"""Files that gzip, bzip2 or xz may have compressed."""

import importlib
import io
import lzma
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from batchloom._util.limits import MAX_UNPACKED, MAX_UNPACKED_RATIO

SUFFIXES = (".gz", ".bz2", ".xz")
_MAGIC = re.compile(rb"(?P<gzip>\x1f\x8b)|(?P<bz2>BZh[1-9]1AY&SY)|(?P<lzma>\xfd7zXZ\0)")
_MAGIC_BYTES = 10


def compression_of(start: bytes) -> str | None:
    """The module that unpacks a file with these first bytes."""
    match = _MAGIC.match(start)
    return match.lastgroup if match else None


def is_compressed(path: Path) -> bool:
    with path.open("rb") as file:
        return compression_of(file.read(_MAGIC_BYTES)) is not None


@contextmanager
def unpacking(packed: io.BufferedIOBase, path: object) -> Iterator[io.BufferedIOBase]:
    """The contents of a seekable file, compressed or not. The path is for error messages."""
    size = packed.seek(0, os.SEEK_END)
    packed.seek(0)
    module = compression_of(packed.read(_MAGIC_BYTES))
    packed.seek(0)
    if module is None:
        yield packed
        return
    with importlib.import_module(module).open(packed) as file:
        yield io.BufferedReader(_Limited(file, path, size))


class _Limited(io.RawIOBase):
    def __init__(self, file: Any, path: object, packed_size: int) -> None:
        self._file, self._path = file, path
        self._limit = max(MAX_UNPACKED, MAX_UNPACKED_RATIO * packed_size)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count: int = self._file.readinto(buffer)
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise OSError(f"{self._path} is cut short or corrupt: {error}") from error
        if self._file.tell() > self._limit:
            raise OSError(
                f"{self._path} unpacks to more than {self._limit:,} bytes, the limit for a file "
                "of its size; if that is right, unpack it first"
            )
        return count
