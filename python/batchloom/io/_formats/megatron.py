"""Megatron's token files: a .bin with all tokens end to end, and an .idx that says where."""

import os
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchloom._arrays.mapped_file import map_file
from batchloom._arrays.offsets import borrow_byte_positions
from batchloom.columns import Ragged
from batchloom.io._source import Columns, Source

_MAGIC = b"MMIDIDX\0\0"
_HEADER = struct.Struct("<9sQBQQ")  # magic, version, dtype code, sequences, documents + 1
# Megatron's releases and forks disagree on what 6 and 7 are, and no tokenizer gives floats.
_DTYPES = {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2"}
_CHECKED_AT_EACH_END = 1 << 12


class _Index(NamedTuple):
    dtype: np.dtype[Any]
    lengths: NDArray[np.int32]
    positions: NDArray[np.int64]  # in bytes


def read_megatron(prefix: str | os.PathLike[str]) -> dict[str, Ragged]:
    """`{"tokens": ...}`, from `prefix.bin` and `prefix.idx`. Both are mapped, not copied.

    A row is one of the index's sequences, as in Megatron's `GPTDataset`. That is a document, unless
    the files were made with `--split-sentences`. For labels and a wider dtype, use `replace`.
    A file that is cut, foreign, or not the other's partner raises an OSError that names it.
    """
    stem = str(Path(prefix).expanduser())
    if stem.endswith((".bin", ".idx")) and not Path(f"{stem}.idx").exists():
        stem = stem[: -len(".idx")]
    index_path, tokens_path = Path(f"{stem}.idx"), Path(f"{stem}.bin")
    index = _read_index(index_path)
    item = index.dtype.itemsize
    size = int(index.positions[-1]) + int(index.lengths[-1]) * item if len(index.lengths) else 0
    with tokens_path.open("rb") as file:
        found = os.fstat(file.fileno()).st_size
        if found != size:
            cut = "is cut short, or " * (found < size)
            raise OSError(
                f"{tokens_path} {cut}does not belong to {index_path}: it has {found:,} bytes, "
                f"and the index describes {size:,}"
            )
        tokens = _map(file, tokens_path, index.dtype, size // item, 0)
    offsets: Any = borrow_byte_positions(index.positions, item, len(tokens))
    try:
        return {"tokens": Ragged(tokens, offsets)}
    except ValueError as error:
        raise OSError(f"{index_path} is damaged: {error}") from None


class MegatronSource(Source):
    def open(self) -> list[str]:
        return ["tokens"]

    def read(self, names: Sequence[str]) -> Columns:
        return dict(read_megatron(self.path))


def _read_index(path: Path) -> _Index:
    with path.open("rb") as file:
        dtype, sequences, documents = _read_header(file, path)
        size = _HEADER.size + 12 * sequences + 8 * documents
        found = os.fstat(file.fileno()).st_size
        if found not in (size, size + sequences):  # a multimodal index ends in a byte for each
            state = "cut short" if found < size else "damaged"
            raise OSError(
                f"{path} is {state}: it has {found:,} bytes, but its {sequences:,} sequences "
                f"take {size:,}"
            )
        lengths = _map(file, path, np.dtype("<i4"), sequences, _HEADER.size)
        positions = _map(file, path, np.dtype("<i8"), sequences, _HEADER.size + 4 * sequences)
    index = _Index(dtype, lengths, positions)
    _require_end_to_end(index, path)
    return index


def _read_header(file: BinaryIO, path: Path) -> tuple[np.dtype[Any], int, int]:
    header = file.read(_HEADER.size)
    if not _MAGIC.startswith(header[: len(_MAGIC)]):
        raise OSError(
            f"{path} is not a Megatron index: it begins with {header[:9]!r}, not {_MAGIC!r}"
        )
    if len(header) < _HEADER.size:
        raise OSError(f"{path} is cut short: it has {len(header)} bytes, fewer than a header")
    _, version, code, sequences, documents = _HEADER.unpack(header)
    if version != 1:
        raise OSError(f"{path} is of version {version}, and only version 1 can be read")
    if code not in _DTYPES:
        raise OSError(f"{path} has the dtype code {code}, but tokens have one of {list(_DTYPES)}")
    return np.dtype(_DTYPES[code]), sequences, documents


def _require_end_to_end(index: _Index, path: Path) -> None:
    """Refuses gaps at both ends of the index. Other positions are checked as they are used."""
    count = len(index.lengths)
    if count and (index.positions[0] != 0 or index.lengths[-1] < 0):
        raise OSError(f"{path} is damaged: its first position is not 0, or a length is negative")
    for first in (0, max(count - _CHECKED_AT_EACH_END, 0)):
        positions = index.positions[first : first + _CHECKED_AT_EACH_END]
        lengths = index.lengths[first : first + len(positions) - 1].astype(np.int64)
        wrong = np.flatnonzero(np.diff(positions) != lengths * index.dtype.itemsize)
        if wrong.size:
            at = int(wrong[0])
            raise OSError(
                f"{path} is damaged: sequence {first + at} has {lengths[at]:,} tokens of "
                f"{index.dtype.name}, but lies from byte {positions[at]:,} to {positions[at + 1]:,}"
            )


def _map(file: BinaryIO, path: Path, dtype: np.dtype[Any], count: int, start: int) -> NDArray[Any]:
    return map_file(file, os.path.realpath(path), dtype, (count,), start)
