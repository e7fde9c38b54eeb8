"""Files as people save them."""

import codecs
import os
from pathlib import Path

GZIP_MAGIC = b"\x1f\x8b"


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """The file, unpacked if it is gzipped."""
    data = Path(path).read_bytes()
    if data.startswith(GZIP_MAGIC):
        import gzip
        import zlib

        try:
            data = gzip.decompress(data)
        except (OSError, EOFError, zlib.error) as error:
            raise OSError(f"{path} is cut short or corrupt: {error}") from error
    return data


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
