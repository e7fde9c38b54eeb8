"""What kaldi-native-io does not say of a table: what it holds, and whether it ends whole."""

import mmap
from pathlib import Path
from typing import Any

import numpy as np

from batchloom.io._kaldi_tables import Table

_BINARY = b"\0B"
_INT32_MARK = b"\x04"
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


def ends_whole(table: Table, kind: str, last_key: str | None, last_value: Any) -> bool:
    """The library accepts an archive that stops inside a key, or inside a line of text."""
    if table.entries is not None:
        starts = {entry.file: entry.offset for entry in table.entries}
        return all(_text_ends_whole(path, start, kind) for path, start in starts.items())
    if last_key is None:
        return False
    with (
        table.file.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        heading = last_key.encode() + b" " + _BINARY
        start = data.rfind(heading) + len(heading)
        if start < len(heading):
            return _text_ends_whole(table.file, 0, kind)
        return not data[start + _record_size(data[start : start + 3], kind, last_value) :].strip()


def _record_size(token: bytes, kind: str, value: Any) -> int:
    if kind in ("alignment", "posterior"):
        return 5 + 5 * len(value) + (10 * sum(map(len, value)) if kind == "posterior" else 0)
    fixed, per_column, per_value = _SIZES[token]
    return int(fixed + per_column * np.shape(value)[-1] + per_value * np.size(value))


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


def kind_of(table: Table) -> str:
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
