"""Kaldi's binary records. `start` is the byte after their mark.

kaldi-native-io would take any memory that a header asks for, end a damaged archive as if it were
whole, and write to stderr. So it only decodes compressed matrices, once they are known to be whole.
"""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom.io._kaldi.values import Data, KaldiValue, Posterior, RecordError

MARK = b"\0B"

# Each number outside a matrix or vector follows a byte with its size.
_SIZE = 4
_INTEGER = np.dtype([("size", "u1"), ("value", "<i4")])
_PAIR = np.dtype([("label", _INTEGER), ("size", "u1"), ("weight", "<f4")])
_ONE_PAIR = np.dtype([("count", _INTEGER), ("pair", _PAIR)])
_PLAIN: dict[bytes, tuple[str, np.dtype[Any]]] = {
    b"FM ": ("matrix", np.dtype("<f4")),
    b"DM ": ("matrix", np.dtype("<f8")),
    b"FV ": ("vector", np.dtype("<f4")),
    b"DV ": ("vector", np.dtype("<f8")),
}
# The bytes before the shape, for each column, and for each value.
_COMPRESSED = {b"CM ": (11, 8, 1), b"CM2": (12, 0, 2), b"CM3": (12, 0, 1)}
_CUT_SHORT = "the record runs past the end of the file"


def kind_at(data: Data, start: int) -> tuple[str | None, int]:
    """The record's kind; or None and its end, if it is too empty to tell."""
    if data[start : start + 1] != bytes([_SIZE]):
        return _PLAIN.get(data[start : start + 3], ("matrix",))[0], start
    frames = int.from_bytes(data[start + 1 : start + 5], "little")
    end = start + 5 + 5 * frames
    if frames == 0:
        return None, end
    # An alignment has one number a frame, and a posterior has more.
    return "posterior" if data[end : end + 1] == bytes([_SIZE]) else "alignment", end


def parse(
    data: Data, start: int, kind: str, decompress: Callable[[], NDArray[Any]]
) -> tuple[KaldiValue, int]:
    """The record's value and its end."""
    if kind == "posterior":
        return _posterior(data, start)
    if kind == "alignment":
        numbers = _items(data, start + 5, _INTEGER, _count(data, start))
        if (numbers["size"] != _SIZE).any():
            raise RecordError("the record is not a list of 32-bit integers")
        return numbers["value"].astype(np.int32), start + 5 + numbers.nbytes
    token = data[start : start + 3]
    if kind == "matrix" and token in _COMPRESSED:
        return _compressed(data, start, decompress)
    found, dtype = _PLAIN.get(token, (None, None))
    if found != kind or dtype is None:
        raise RecordError(f"the record is of the type {token!r}" if token[2:] else _CUT_SHORT)
    if kind == "vector":
        values = _items(data, start + 8, dtype, _count(data, start + 3))
        return values.copy(), start + 8 + values.nbytes
    rows, columns = _count(data, start + 3), _count(data, start + 8)
    _check_shape(rows, columns)
    values = _items(data, start + 13, dtype, rows * columns)
    return values.reshape(rows, columns).copy(), start + 13 + values.nbytes


def _count(data: Data, start: int) -> int:
    if start + 5 > len(data):
        raise RecordError(_CUT_SHORT)
    size, count = struct.unpack_from("<Bi", data, start)
    if size != _SIZE or count < 0:
        raise RecordError("a size in the record is damaged")
    return int(count)


def _items(data: Data, start: int, dtype: np.dtype[Any], count: int) -> NDArray[Any]:
    if start + count * dtype.itemsize > len(data):
        raise RecordError(_CUT_SHORT)
    return np.frombuffer(data, dtype, count, start)


def _check_shape(rows: int, columns: int, least_rows: int = 0) -> None:
    if rows < least_rows or columns < 0 or (rows and not columns):
        raise RecordError(f"a matrix cannot have {rows:,} rows of {columns:,} numbers")


def _compressed(
    data: Data, start: int, decompress: Callable[[], NDArray[Any]]
) -> tuple[NDArray[Any], int]:
    skipped, per_column, per_value = _COMPRESSED[data[start : start + 3]]
    rows, columns = _items(data, start + skipped, np.dtype("<i4"), 2).tolist()
    if rows or columns:  # of an empty one, both are zero
        _check_shape(rows, columns, least_rows=1)
    end = start + skipped + 8 + per_column * columns + per_value * rows * columns
    if end > len(data):
        raise RecordError(_CUT_SHORT)
    if data[start + skipped - 9] != ord(" "):
        raise RecordError("the record's type is damaged")
    return decompress() if rows else np.empty((0, 0), np.float32), end


def _posterior(data: Data, start: int) -> tuple[Posterior, int]:
    frames, start = _count(data, start), start + 5
    end = start + frames * _ONE_PAIR.itemsize  # if each frame has one pair, as is usual
    single = _items(data, start, _ONE_PAIR, frames) if end <= len(data) else None
    if single is not None and (single["count"] == np.array((_SIZE, 1), _INTEGER)).all():
        counts, pairs = np.ones(frames, np.int64), single["pair"]
    else:
        end, encoded = start, []
        for _ in range(frames):
            size = _count(data, end) * _PAIR.itemsize
            encoded.append(data[end + 5 : end + 5 + size])
            end += 5 + size
        if end > len(data):
            raise RecordError(_CUT_SHORT)
        counts = np.fromiter(map(len, encoded), np.int64, frames) // _PAIR.itemsize
        pairs = np.frombuffer(b"".join(encoded), _PAIR)
    if (pairs["size"] != _SIZE).any() or (pairs["label"]["size"] != _SIZE).any():
        raise RecordError("the record is not a list of labels and 32-bit weights")
    with np.errstate(invalid="ignore"):  # a weight may be a signalling NaN
        return Posterior(counts, np.stack([pairs["label"]["value"], pairs["weight"]], 1)), end
