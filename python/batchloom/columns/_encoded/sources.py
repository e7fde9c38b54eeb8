"""What a user may give as the files of a column: paths, bytes, another column, or tar shards."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from batchloom._arrays.libraries import refuse_dataset
from batchloom._listing.shards import TAR_SUFFIXES, Members, Shards
from batchloom._util.paths import expanded
from batchloom.columns._arrow.files import watching
from batchloom.columns._column import Column
from batchloom.columns._concat import as_chunked
from batchloom.columns._encoded.chunks import Encoded, JoinedFiles, ListedFiles, TarMembers
from batchloom.columns._objects import Objects
from batchloom.columns._ragged import Ragged
from batchloom.columns._view import View

_LONGEST_PATH = 4096
_NOT_A_PATH = re.compile(rb"\0|\AP[1-6]\s")  # only a small Netpbm file can do without a zero


def files_in(given: Any, if_folder: str) -> tuple[Encoded, ...] | Shards | Any:
    """The chunks of files that `given` holds, or the tars that it names, or else its values.

    Args:
        if_folder: What to do about a folder, for the error about a single path.
    """
    if isinstance(given, (Column, View)):
        return tuple(_from_column(as_chunked(given)))
    refuse_dataset(given)
    if _is_shard(given):
        given = [given]
    if isinstance(given, (str, bytes, os.PathLike)) or not isinstance(given, Iterable):
        raise TypeError(
            f"expected a list of files or of bytes, not {given!r:.60}; for a folder, {if_folder}"
        )
    if (arrays := _arrow_chunks(given)) is not None:
        with watching(arrays):
            return tuple(map(_from_arrow, arrays))
    if getattr(given, "ndim", 1) == 1:
        given = list(given)
        if given and all(map(_is_shard, given)):
            return Shards(each for pattern in given for each in expanded(os.fsdecode(pattern)))
        if not given or any(map(_is_listed, given)):
            return (_from_list(given),)
    return given


def tar_members(members: list[Members]) -> tuple[Encoded, ...]:
    return tuple(TarMembers(*each) for each in members)


def _is_shard(path: object) -> bool:
    return isinstance(path, (str, os.PathLike)) and os.fsdecode(path).lower().endswith(TAR_SUFFIXES)


def _is_listed(item: Any) -> bool:
    return isinstance(item, (str, os.PathLike, bytes, bytearray, memoryview, Mapping))


def _from_list(items: list[Any]) -> ListedFiles:
    # Bytes may be paths, as everywhere in Python. If any cannot be, none is.
    bytes_are_files = any(
        isinstance(item, bytes) and (len(item) > _LONGEST_PATH or _NOT_A_PATH.search(item))
        for item in items
    )
    listed: list[str | bytes] = []
    for row, item in enumerate(items):
        own: Any
        if isinstance(item, Mapping):  # as Hugging Face's data sets store a file
            data = item.get("bytes")
            own = item.get("path") if data is None else data
            is_file = isinstance(data, bytes)
        else:
            own, is_file = item, bytes_are_files and isinstance(item, bytes)
        if is_file or isinstance(own, (bytearray, memoryview)):
            listed.append(bytes(own))
        elif isinstance(own, (str, bytes, os.PathLike)):
            listed.append(_checked_path(own))
        else:
            raise TypeError(f"row {row:,} holds {item!r:.60}, not a path or a file's bytes")
    return ListedFiles(listed)


def _checked_path(item: Any) -> str:
    path = os.fsdecode(item)
    if len(path) > _LONGEST_PATH:
        raise ValueError(
            f"{path[:40]!r}... is too long for a path; if it is a file in base64, decode it"
        )
    if "\0" in path:
        raise ValueError(f"the path {path!r:.200} holds a null character")
    return path


def _from_column(column: Any) -> Iterator[Encoded]:
    """The files in a column of bytes or paths. Bytes stay where they lie if they are in order."""
    if not isinstance(first := column.chunks[0], (Ragged, Objects)):
        raise TypeError(f"encoded files must be a Ragged or Objects of bytes, not {first!r}")
    if column.order is not None:
        yield _from_list([each.data if _is_bytes(each) else each for each in column])
        return
    for chunk in column.chunks:
        if isinstance(chunk, Ragged):
            yield JoinedFiles({"values": chunk.values, "offsets": chunk._offsets.array})
        elif any(isinstance(c, tuple) or c.is_text.array().any() for c in chunk._chunks):
            yield _from_list(list(chunk))
        else:
            yield from (
                JoinedFiles({"values": c.values, "offsets": c.offsets}) for c in chunk._chunks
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
    own = own[data.offset :]
    # A slice shares the whole of its array's bytes, which a pickle must not take along.
    used = np.frombuffer(values, np.uint8)[own[0] : own[-1]]
    return JoinedFiles({"values": used, "offsets": own - own[0]})
