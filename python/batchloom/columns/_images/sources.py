"""What a user may give as the source of `Images`."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchloom._arrays import borrow
from batchloom._arrays.borrowed import BorrowedArray
from batchloom._arrays.dtype import DType
from batchloom._arrays.libraries import refuse_dataset
from batchloom._util.paths import expanded
from batchloom.columns._arrow.files import watching
from batchloom.columns._chunked import ChunkedColumn
from batchloom.columns._column import Column
from batchloom.columns._concat import Concat, as_chunked
from batchloom.columns._images.encoded import Encoded, JoinedImages, ListedImages
from batchloom.columns._images.shards import Shards
from batchloom.columns._objects import Objects
from batchloom.columns._ragged import Ragged

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst")
_MAX_CHANNELS = 16
_LONGEST_PATH = 4096
_NOT_A_PATH = re.compile(rb"\0|\AP[1-6]\s")  # only a small Netpbm file can do without a zero


class Source(NamedTuple):
    """An array of pixels, or else runs of encoded images."""

    pixels: BorrowedArray | None = None
    encoded: tuple[Encoded, ...] = ()
    labels: NDArray[np.int64] | None = None


def as_source(given: Any) -> Source:
    if isinstance(given, Source):
        return given
    if isinstance(given, (Column, Concat, ChunkedColumn)):
        chunks = as_chunked(given).chunks
        return Source(encoded=tuple(run for chunk in chunks for run in _from_column(chunk)))
    refuse_dataset(given)
    if _is_shard(given):
        given = [given]
    if isinstance(given, (str, bytes, os.PathLike)) or not isinstance(given, Iterable):
        raise TypeError(
            f"expected a list of files or of bytes, or an array, not {given!r:.60}; "
            "for a folder, use Images.from_folder"
        )
    if (arrays := _arrow_chunks(given)) is not None:
        with watching(arrays):
            return Source(encoded=tuple(map(_from_arrow, arrays)))
    if getattr(given, "ndim", 1) == 1:
        given = list(given)
        if given and all(map(_is_shard, given)):
            shards = Shards(each for pattern in given for each in expanded(os.fsdecode(pattern)))
            return Source(encoded=shards.images(), labels=shards.labels())
        if not given or any(map(_is_listed, given)):
            return Source(encoded=(_from_list(given),))
    return Source(_as_pixels(given))


def _is_shard(path: object) -> bool:
    return isinstance(path, (str, os.PathLike)) and os.fsdecode(path).lower().endswith(TAR_SUFFIXES)


def _is_listed(item: Any) -> bool:
    return isinstance(item, (str, os.PathLike, bytes, bytearray, memoryview, Mapping))


def _from_list(items: list[Any]) -> ListedImages:
    # Bytes may be paths, as everywhere in Python. If any cannot be, none is.
    bytes_are_images = any(
        isinstance(item, bytes) and (len(item) > _LONGEST_PATH or _NOT_A_PATH.search(item))
        for item in items
    )
    listed: list[str | bytes] = []
    for row, item in enumerate(items):
        own: Any
        if isinstance(item, Mapping):  # as Hugging Face's data sets store an image
            data = item.get("bytes")
            own = item.get("path") if data is None else data
            is_image = isinstance(data, bytes)
        else:
            own, is_image = item, bytes_are_images and isinstance(item, bytes)
        if is_image or isinstance(own, (bytearray, memoryview)):
            listed.append(bytes(own))
        elif isinstance(own, (str, bytes, os.PathLike)):
            listed.append(_checked_path(own))
        else:
            raise TypeError(f"row {row:,} holds {item!r:.60}, not a path or an image's bytes")
    return ListedImages(listed)


def _checked_path(item: Any) -> str:
    path = os.fsdecode(item)
    if len(path) > _LONGEST_PATH:
        raise ValueError(
            f"{path[:40]!r}... is too long for a path; if it is an image in base64, decode it"
        )
    if "\0" in path:
        raise ValueError(f"the path {path!r:.200} holds a null character")
    return path


def _from_column(column: Any) -> Iterator[Encoded]:
    """Such as `from_arrow` and `load` give. Bytes stay where they lie if the rows are in order."""
    for piece in column._pieces():
        if not isinstance(piece, (Ragged, Objects)):
            raise TypeError(f"encoded images must be a Ragged or Objects of bytes, not {piece!r}")
    if column._row_order() is not None:
        rows = (column[row] for row in range(len(column)))
        yield _from_list([each.data if _is_bytes(each) else each for each in rows])
        return
    for piece in column._pieces():
        if isinstance(piece, Ragged):
            yield JoinedImages({"values": piece.values, "offsets": piece._offsets.array})
            continue
        for run in piece._runs:
            if isinstance(run, tuple) or run.is_text.array().any():
                own = Objects._of_run(run)
                yield _from_list([own[row] for row in range(len(own))])
            else:
                yield JoinedImages({"values": run.values.values, "offsets": run.offsets.array})


def _is_bytes(row: object) -> bool:
    return isinstance(row, np.ndarray) and row.dtype == np.uint8 and row.ndim == 1


def _arrow_chunks(given: Any) -> list[Any] | None:
    arrow, datasets = sys.modules.get("pyarrow"), sys.modules.get("datasets")
    if type(given) is getattr(datasets, "Column", None) and hasattr(given.source, "with_format"):
        given = given.source.with_format("arrow")[given.column_name]  # not decoded by Pillow
    if arrow is None or not isinstance(given, (arrow.Array, arrow.ChunkedArray)):
        return None
    return list(getattr(given, "chunks", [given]))


def _from_arrow(chunk: Any) -> Encoded:
    types, data = sys.modules["pyarrow"].types, chunk
    if types.is_struct(chunk.type) and (field := chunk.type.get_field_index("bytes")) >= 0:
        data = chunk.flatten()[field]
    wide = types.is_large_binary(data.type)
    if not (wide or types.is_binary(data.type)) or data.null_count or not len(data):
        return _from_list(chunk.to_pylist())
    _, offsets, values = (memoryview(each or b"").toreadonly() for each in data.buffers())
    own = np.frombuffer(offsets, np.int64 if wide else np.int32, data.offset + len(data) + 1)
    return JoinedImages({"values": np.frombuffer(values, np.uint8), "offsets": own[data.offset :]})


def _as_pixels(given: Any) -> BorrowedArray:
    pixels = borrow(given)
    if pixels.dtype != DType(np.dtype(np.uint8)):
        raise TypeError(f"an array of images must be uint8, not {pixels.dtype}")
    if len(pixels.shape) == 3:
        pixels = borrow(pixels.values[..., None])
    if len(pixels.shape) != 4 or 0 in pixels.shape[1:] or pixels.shape[3] > _MAX_CHANNELS:
        raise ValueError(
            f"the shape must be (images, height, width, at most {_MAX_CHANNELS} channels), "
            f"not {pixels.shape}; if channels come first, pass a transposed view"
        )
    return pixels
