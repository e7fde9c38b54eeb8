"""Kaldi's text records. `start` is the byte after their key.

kaldi-native-io cannot read the `inf` and `nan` that Kaldi writes, nor a last line without its end.
"""

import re
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom.io._kaldi.values import Data, KaldiValue, Posterior, RecordError

MAX_RECORD_BYTES = 256 << 20

_LINE_END = re.compile(rb"[\r\n]")
_OPENING = re.compile(rb"\s*\[")
_CLOSING = re.compile(rb"\]")
_FRAME = re.compile(rb"\[([^][]*)\]")
_LONGEST_WORD_SHOWN = 40


def kind_at(data: Data, start: int) -> tuple[str | None, int]:
    """The record's kind; or None and its end, if it is too empty to tell."""
    line = _until(_LINE_END, data, start)
    end = start + len(line)
    if b"[" in line and b"]" not in line:
        return "matrix", end
    if not line.strip(b"[] \t"):
        return None, end
    return {0: "alignment", 1: "vector"}.get(line.count(b"]"), "posterior"), end


def parse(data: Data, start: int, kind: str) -> tuple[KaldiValue, int]:
    """The record's value and its end."""
    if kind in ("matrix", "vector"):
        return _bracketed(data, start, kind)
    line = _until(_LINE_END, data, start)
    end = start + len(line)
    if end == len(data) and not line.strip():
        raise RecordError("the file ends after a key", start)
    if kind == "alignment":
        return _integers(line.split(), start), end
    frames = [frame.split() for frame in _FRAME.findall(line)]
    if _FRAME.sub(b"", line).strip() or any(len(frame) % 2 for frame in frames):
        raise RecordError("each frame must read [ label weight ... ]", start)
    words = list(chain.from_iterable(frames))
    pairs = np.stack([_integers(words[::2], start), _floats(words[1::2], start)], axis=1)
    return Posterior(np.fromiter(map(len, frames), np.int64, len(frames)) // 2, pairs), end


def _until(ending: re.Pattern[bytes], data: Data, start: int) -> bytes:
    """Up to that byte, or the end of the file."""
    found = ending.search(data, start, start + MAX_RECORD_BYTES + 1)
    end = found.start() if found else len(data)
    if end - start > MAX_RECORD_BYTES:
        raise RecordError(f"a text record may have {MAX_RECORD_BYTES >> 20} MiB at most", start)
    return data[start:end]


def _bracketed(data: Data, start: int, kind: str) -> tuple[NDArray[np.float32], int]:
    opening = _OPENING.match(data, start)
    if opening is None:
        raise RecordError(f"a {kind} must begin with [", start)
    body = _until(_CLOSING, data, opening.end())
    end = opening.end() + len(body) + 1
    if end > len(data):
        raise RecordError(f"the {kind} has no closing ]", start)
    lines = body.replace(b";", b"\n").splitlines(keepends=True)
    rows = [words for words in map(bytes.split, lines) if words]
    width = len(rows[0]) if rows else 0
    if kind == "vector" and len(rows) > 1:
        raise RecordError("a vector must be on one line", start)
    try:
        values = _floats(list(chain.from_iterable(rows)), start)
        if any(len(words) != width for words in rows):
            raise RecordError("the rows differ in length", start)
    except RecordError:
        _blame_a_line(lines, width, opening.end())
        raise
    return values.reshape(len(rows), width) if kind == "matrix" else values, end


def _blame_a_line(lines: list[bytes], width: int, at: int) -> None:
    for line in lines:
        if (count := len(_floats(line.split(), at))) not in (0, width):
            raise RecordError(f"this row has {count} numbers, and the first has {width}", at)
        at += len(line)


def _floats(words: list[bytes], at: int) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        values = _converted(words, float, np.float64, at).astype(np.float32)
    if any(b"inf" not in words[place].lower() for place in np.flatnonzero(np.isinf(values))):
        raise RecordError("a number is too large for float32", at)
    return values


def _integers(words: list[bytes], at: int) -> NDArray[np.int32]:
    values = _converted(words, int, np.int64, at)
    narrow = values.astype(np.int32)
    if (narrow != values).any():
        raise RecordError(f"{values[narrow != values][0]} is too large for int32", at)
    return narrow


def _converted(words: list[bytes], number: type, dtype: type, at: int) -> NDArray[Any]:
    try:
        if b"_" not in b"".join(words):  # which Python allows between digits
            return np.fromiter(map(number, words), dtype, len(words))
    except (ValueError, OverflowError):
        pass
    word = next(word for word in words if not _fits(word, number, dtype))
    shown = word[:_LONGEST_WORD_SHOWN].decode(errors="replace")
    raise RecordError(f"{shown!r} is not {'a 32-bit integer' if number is int else 'a number'}", at)


def _fits(word: bytes, number: type, dtype: type) -> bool:
    try:
        dtype(number(word))
    except (ValueError, OverflowError):
        return False
    return b"_" not in word
