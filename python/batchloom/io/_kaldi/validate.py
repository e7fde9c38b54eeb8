"""What kaldi-native-io does not say of a table: what it holds, and whether it is whole."""

import mmap
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

from batchloom.io._kaldi.specifiers import KaldiTable

_BINARY = b"\0B"
_INT32_MARK = b"\x04"
_AFTER_A_KEY = re.compile(rb"[ \t]\0B")
_ONE_PAIR = _INT32_MARK + struct.pack("<i", 1)
_LONGEST_KEY_SHOWN = 200
_TOKENS = {b"DM": "double matrix", b"FV": "vector", b"DV": "double vector"}
# The bytes of a binary record: fixed, for each column, and for each value.
_SIZES = {
    b"FM ": (13, 0, 4),
    b"DM ": (13, 0, 8),
    b"FV ": (8, 0, 4),
    b"DV ": (8, 0, 8),
    b"CM ": (19, 8, 1),
    b"CM2": (20, 0, 2),
    b"CM3": (20, 0, 1),
}


def first_unsound(table: KaldiTable, kind: str) -> tuple[int, str | None] | None:
    """The number of the first record that cannot lie where it claims to, and the key before it.

    The library takes as much memory as a binary header asks for, and crashes if there is none.
    """
    count, last_key = 0, None
    if table.entries is None:
        with _mapped(table.file) as data:
            start = 0
            while match := _AFTER_A_KEY.search(data, start):
                end = _binary_end(data, match.end(), kind)
                if end is None:
                    return count, last_key
                key = data[max(start, match.start() - _LONGEST_KEY_SHOWN) : match.start()]
                start, count, last_key = end, count + 1, key.strip().decode(errors="replace")
        return None
    for path, entries in groupby(table.entries, lambda entry: entry.file):
        with _mapped(path) as data:
            for key, _, start, *_ in entries:
                binary = data[start : start + 2] == _BINARY
                if start >= len(data) or (binary and _binary_end(data, start + 2, kind) is None):
                    return count, last_key
                count, last_key = count + 1, key
    return None


@contextmanager
def _mapped(path: Path) -> Iterator[Any]:
    if path.stat().st_size == 0:
        yield b""
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data


def _binary_end(data: Any, start: int, kind: str) -> int | None:
    """Where the record ends by its header, if that is inside the data."""
    try:
        if kind in ("alignment", "posterior"):
            (frames,) = struct.unpack_from("<xI", data, start)
            end = start + 5 + 5 * frames
            if kind == "posterior" and end <= len(data):
                end = _posterior_end(data, start + 5, frames)
        else:
            token = data[start : start + 3]
            fixed, per_column, per_value = _SIZES[token]
            if token[1:2] == b"V":
                rows, (columns,) = 1, struct.unpack_from("<I", data, start + fixed - 4)
            else:
                form = "<II" if token[:1] == b"C" else "<IxI"
                rows, columns = struct.unpack_from(
                    form, data, start + fixed - struct.calcsize(form)
                )
            end = start + fixed + per_column * columns + per_value * rows * columns
    except (KeyError, struct.error):
        return None
    return int(end) if end <= len(data) else None


def _posterior_end(data: Any, start: int, frames: int) -> int:
    end = start + 15 * frames  # if each frame has one pair, as is usual
    if all(data[start + at : end : 15].count(byte) == frames for at, byte in enumerate(_ONE_PAIR)):
        return end
    for _ in range(frames):
        start += 5 + 10 * struct.unpack_from("<xI", data, start)[0]
    return start


def ends_whole(table: KaldiTable, kind: str, last_key: str | None) -> bool:
    """The library accepts an archive that stops inside a key, or inside a line of text."""
    if table.entries is not None:
        starts = {entry.file: entry.offset for entry in table.entries}
        return all(_text_ends_whole(path, start, kind) for path, start in starts.items())
    if last_key is None:
        return False
    with _mapped(table.file) as data:
        heading = last_key.encode() + b" " + _BINARY
        start = data.rfind(heading) + len(heading)
        if start < len(heading):
            return _text_ends_whole(table.file, 0, kind)
        end = _binary_end(data, start, kind)
        return end is not None and not data[end:].strip()


def _text_ends_whole(path: Path, start: int, kind: str) -> bool:
    with path.open("rb") as file:
        file.seek(start)
        if file.read(2) == _BINARY:
            return True
        file.seek(max(path.stat().st_size - 64, 0))
        tail = file.read().rstrip(b" \t")
    return tail.endswith(
        (b"\n", b"\r") if kind in ("alignment", "posterior") else (b"\n", b"\r", b"]")
    )


def kind_of(table: KaldiTable) -> str:
    """From the first record that is not empty."""
    places = [(entry.file, entry.offset) for entry in table.entries or ()]
    for path, offset in places or [(table.file, 0)]:
        with path.open("rb") as file:
            file.seek(min(offset, path.stat().st_size))
            head = file.read(1 << 20)
        while head:
            kind, head = _first_kind(head if places else head.lstrip().partition(b" ")[2])
            if kind:
                return kind
            head = b"" if places else head
    return "matrix"


def _first_kind(record: bytes) -> tuple[str | None, bytes]:
    """The kind of the record that these bytes begin, or else what follows it."""
    if record.startswith(_BINARY + _INT32_MARK):
        frames = int.from_bytes(record[3:7], "little")
        if frames == 0:
            return None, record[7:]
        # Each number takes five bytes. An alignment has one a frame, and a posterior has more.
        return "posterior" if record[7 + 5 * frames :][:1] == _INT32_MARK else "alignment", b""
    if record.startswith(_BINARY):
        return _TOKENS.get(record[2:4], "matrix"), b""
    line, _, rest = record.partition(b"\n")
    if not line.strip(b"[] \t\r") and line.strip() != b"[":
        return None, rest
    if b"[" not in line:
        return "alignment", b""
    return {0: "matrix", 1: "vector"}.get(line.count(b"]"), "posterior"), b""
