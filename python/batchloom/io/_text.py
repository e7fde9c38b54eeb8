"""Opening a file. Its suffix tells the compression, and its byte order mark the encoding."""

import importlib
import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from batchloom._util.checks import naming
from batchloom._util.limits import MAX_LINE, MAX_UNPACKED, MAX_UNPACKED_RATIO
from batchloom._util.optional import require
from batchloom.io._errors import reading

_MANY = 1 << 14
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "zstd", ".zip": "zipfile"}


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in COMPRESSIONS


def unpacked(packed: BinaryIO) -> Any:
    """The contents of an open file, which is compressed if its suffix says so."""
    method = COMPRESSIONS.get(Path(packed.name).suffix.lower())
    if method == "zstd":
        arrow = require("pyarrow", "reading a .zst file", "arrow")
        return io.BufferedReader(arrow.CompressedInputStream(packed, method))
    if method != "zipfile":
        return importlib.import_module(method).open(packed) if method else packed
    archive = importlib.import_module(method).ZipFile(packed)
    names = [n for n in archive.namelist() if not (n.endswith("/") or n.startswith("__MACOSX"))]
    if len(names) != 1:
        raise ValueError(f"it is a zip file of {len(names):,} files, not of one; unpack it first")
    return archive.open(names[0])


def check_compressed(path: Path) -> None:
    """Refuses a compressed file that is damaged or unpacks to too much, before it is parsed."""
    if is_compressed(path):
        left = limit = max(MAX_UNPACKED, MAX_UNPACKED_RATIO * path.stat().st_size)
        with reading(str(path)), path.open("rb") as packed, unpacked(packed) as file:
            while left >= 0 and (block := file.read(1 << 20)):
                left -= len(block)
        if left < 0:
            raise OSError(
                f"{path} unpacks to more than {limit:,} bytes, the limit for a file of its size; "
                "if that is right, unpack it first"
            )


@contextmanager
def open_bytes(path: Path) -> Iterator[Any]:
    check_compressed(path)
    with path.open("rb") as packed, unpacked(packed) as file:
        yield file


class TextReader:
    """Reads text in blocks, and names the line of any fault in it."""

    def __init__(self, file: Any, encoding: str | None, *, any_bytes: bool = False) -> None:
        self._encoding = encoding or json.detect_encoding(file.peek(4)[:4])
        self._file = io.TextIOWrapper(file, self._encoding, "surrogateescape", newline="")
        self._any_bytes = any_bytes
        self.line = 1  # of the next character

    def read(self, size: int, *, whole_lines: bool = True) -> str:
        """Reads so many characters, and the rest of their last line."""
        try:
            text = self._file.read(size)
            text += self._file.readline(MAX_LINE + 2) if whole_lines else ""
            if not (text.isascii() or self._any_bytes):
                text.encode()  # which fails at the first byte that was not decoded
        except UnicodeError as error:
            before = text[: error.start] if isinstance(error, UnicodeEncodeError) else ""
            raise ValueError(
                f"it is not text in {self._encoding} from line {self.line + lines_in(before):,} "
                "on; name its encoding with encoding= or --encoding, such as cp1252 for a file "
                "that Excel saved in Western Europe or America"
            ) from None
        if (null := text.find("\0")) >= 0:
            raise ValueError(f"line {self.line + lines_in(text[:null]):,} holds a null character")
        if whole_lines and len(text) > MAX_LINE:
            start = max(text.rfind("\n", 0, size), text.rfind("\r", 0, size)) + 1
            if len(text[start:].rstrip("\r\n")) > MAX_LINE:
                line = self.line + lines_in(text[:start])
                raise ValueError(
                    f"line {line:,} is longer than the limit of {MAX_LINE:,} characters"
                )
        self.line += lines_in(text)
        return text.removesuffix("\x1a")  # with which DOS ends a file

    def lines(self) -> Iterator[str]:
        while block := self.read(1 << 16):
            yield from io.StringIO(block, newline="")


def lines_in(text: str) -> int:
    if len(text) > _MANY and text.isascii():  # NumPy counts several times as fast
        newlines = np.count_nonzero(np.frombuffer(text.encode(), np.uint8) == ord("\n"))
        return int(newlines) or text.count("\r")
    return text.count("\n") or text.count("\r")


def numbered_lines(
    path: str | os.PathLike[str], encoding: str | None = None, *, any_bytes: bool = True
) -> list[tuple[int, str]]:
    """The lines that are not blank. With `any_bytes`, bytes may be undecodable, as in a path."""
    with open_bytes(Path(path)) as file, naming(str(path)):
        text = TextReader(file, encoding, any_bytes=any_bytes)
        lines = list(enumerate(text.lines(), 1))
    return [(number, line.rstrip("\r\n")) for number, line in lines if line.strip()]
