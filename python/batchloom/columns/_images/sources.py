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
from batchloom._listing.shards import TAR_SUFFIXES, Members, Shards
from batchloom._util.paths import expanded
from batchloom.columns._arrow.files import watching
from batchloom.columns._column import Column
from batchloom.columns._concat import as_chunked
from batchloom.columns._images.encoded import Encoded, JoinedImages, ListedImages, TarMembers
from batchloom.columns._objects import Objects
from batchloom.columns._ragged import Ragged
from batchloom.columns._view import View

_MAX_CHANNELS = 16
_LONGEST_PATH = 4096
_NOT_A_PATH = re.compile(rb"\0|\AP[1-6]\s")  # only a small Netpbm file can do without a zero


class ImageSource(NamedTuple):
    """An array of pixels, or else chunks of encoded images."""

    pixels: BorrowedArray | None = None
    encoded: tuple[Encoded, ...] = ()
    labels: NDArray[np.int64] | None = None


def as_source(given: Any) -> ImageSource:
    if isinstance(given, ImageSource):
        return given
    if isinstance(given, (Column, View)):
        return ImageSource(encoded=tuple(_from_column(as_chunked(given))))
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
            return ImageSource(encoded=tuple(map(_from_arrow, arrays)))
    if getattr(given, "ndim", 1) == 1:
        given = list(given)
        if given and all(map(_is_shard, given)):
            shards = Shards(each for pattern in given for each in expanded(os.fsdecode(pattern)))
            return in_tars(labels=shards.labels(), members=shards.images())
        if not given or any(map(_is_listed, given)):
            return ImageSource(encoded=(_from_list(given),))
    return ImageSource(_as_pixels(given))


def in_tars(members: list[Members], labels: NDArray[np.int64] | None = None) -> ImageSource:
    return ImageSource(encoded=tuple(TarMembers(*each) for each in members), labels=labels)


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
    """The images in a column of bytes or paths. Bytes stay where they lie if they are in order."""
    if not isinstance(first := column.chunks[0], (Ragged, Objects)):
        raise TypeError(f"encoded images must be a Ragged or Objects of bytes, not {first!r}")
    if column.order is not None:
        yield _from_list([each.data if _is_bytes(each) else each for each in column])
        return
    for chunk in column.chunks:
        if isinstance(chunk, Ragged):
            yield JoinedImages({"values": chunk.values, "offsets": chunk._offsets.array})
        elif any(isinstance(c, tuple) or c.is_text.array().any() for c in chunk._chunks):
            yield _from_list(list(chunk))
        else:
            yield from (
                JoinedImages({"values": c.values, "offsets": c.offsets}) for c in chunk._chunks
            )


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
