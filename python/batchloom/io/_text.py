"""Text files as people save them: compressed or not, in the usual encodings and line endings."""

import codecs
import io
import json
import os
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TextIO

from batchloom._util.limits import MAX_LINE
from batchloom.io._compressed import unpacking

_BLOCK = 1 << 20
_END_OF_FILE = "\x1a"  # as DOS marks it
_BAD_BYTE = re.compile("[\udc80-\udcff]")
FALLBACKS = ("Windows-1252", "Latin-1")  # the second has a character for every byte


class TextFile:
    """A file that can be read again and again, a line at a time."""

    def __init__(self, path: Path, name: object, *, any_bytes: bool = False) -> None:
        """`any_bytes` is for a reader that needs only the file's numbers to be right."""
        self._path, self._name = path, name
        self._packed: io.BufferedReader | None = None
        with path.open("rb") as packed, unpacking(packed, name) as file:
            self.encoding = _encoding_of(file, any_bytes=any_bytes)

    @property
    def progress(self) -> float:
        """The share of the file that the latest reader has passed."""
        if self._packed is None or self._packed.closed:
            return 1.0
        return self._packed.tell() / max(self._path.stat().st_size, 1)

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        with self._path.open("rb") as packed, unpacking(packed, self._name) as file:
            self._packed = packed
            try:
                with io.TextIOWrapper(file, self.encoding, newline="") as text:  # type: ignore[type-var]
                    yield text
            except UnicodeError as error:
                raise ValueError(f"it is not text in UTF-8 ({error}); save it as that") from None

    def lines(self) -> Generator[str, None, None]:
        """With their endings."""
        with self.open() as text:
            yield from _checked_lines(text)


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """The file, unpacked if it is compressed. It is read once, so it may be a pipe."""
    with unpacking(io.BytesIO(Path(path).read_bytes()), path) as file:
        return file.read()


def numbered_lines(
    path: str | os.PathLike[str], *, names_files: bool = False
) -> list[tuple[int, str]]:
    """The lines that are not blank, with their numbers.

    Bytes that are not UTF-8 are read as Latin-1, or kept as they are if the text names files.
    """
    data = read_bytes(path)
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        text = os.fsdecode(data) if names_files else data.decode("latin-1")
    try:
        lines = list(_checked_lines(io.StringIO(text, newline="")))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return [(number, line.rstrip("\r\n")) for number, line in enumerate(lines, 1) if line.strip()]


def _checked_lines(text: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(partial(text.readline, MAX_LINE + 2), ""), 1):
        if "\0" in line:
            raise ValueError(f"it is not a text file: line {number:,} holds a null character")
        if len(line) > MAX_LINE and len(line.rstrip("\r\n")) > MAX_LINE:
            raise ValueError(f"line {number:,} is longer than the limit of {MAX_LINE:,} characters")
        yield line.rstrip(_END_OF_FILE)


def _encoding_of(file: io.BufferedIOBase, *, any_bytes: bool) -> str:
    """What the first bytes show, or that of Western Windows for a file that is not UTF-8.

    This reads to the end, so a file that unpacks to too much is refused before it is parsed.
    """
    first = file.read(_BLOCK)
    encoding: str = json.detect_encoding(first)
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    good = bad = lines = 0  # characters beyond ASCII; the lines before the first bad one
    for block in chain([first], iter(partial(file.read, _BLOCK), b""), [b""]):
        text = decoder.decode(block, final=not block) if encoding == "utf-8" else ""
        fault = None if text.isascii() else _BAD_BYTE.search(text)
        lines += 0 if bad else text.count("\n", 0, fault.start() if fault else None)
        faults = len(_BAD_BYTE.findall(text)) if fault else 0
        good, bad = good + len(text) - len(text.encode("ascii", "ignore")) - faults, bad + faults
    if bad and good >= bad and not any_bytes:
        raise ValueError(f"it is not text in UTF-8 from line {lines + 1:,} on; save it as that")
    return FALLBACKS[any_bytes] if bad else encoding
