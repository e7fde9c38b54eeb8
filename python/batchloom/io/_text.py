"""Files as people save them."""

import codecs
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_GZIP_MAGIC = b"\x1f\x8b"


@contextmanager
def unpacking(packed: io.BufferedIOBase, path: object) -> Iterator[io.BufferedIOBase]:
    """The contents of a gzipped file. The path is for the error message."""
    import gzip  # slow to import
    import zlib

    try:
        with gzip.GzipFile(fileobj=packed) as file:
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise OSError(f"{path} is cut short or corrupt: {error}") from error


def is_gzipped(path: str | os.PathLike[str]) -> bool:
    with Path(path).open("rb") as file:
        return file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """The file, unpacked if it is gzipped."""
    data = Path(path).read_bytes()
    if not data.startswith(_GZIP_MAGIC):
        return data
    with unpacking(io.BytesIO(data), path) as file:
        return file.read()


def numbered_lines(
    path: str | os.PathLike[str], *, names_files: bool = False
) -> list[tuple[int, str]]:
    """The lines that are not blank, with their numbers. Takes gzip, a BOM and any line ending.

    Bytes that are not UTF-8 are read as Latin-1, or kept as they are if the text names files.
    """
    data = read_bytes(path)
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        text = os.fsdecode(data) if names_files else data.decode("latin-1")
    if "\0" in text:
        raise ValueError(f"{path} is not a text file")
    lines = text.rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n").split("\n")
    return [(number, line) for number, line in enumerate(lines, start=1) if line.strip()]
