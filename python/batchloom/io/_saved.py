"""`save` and `load`: of a folder or a URL, whole or in shards."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from batchloom._arrays.libraries import refuse_dataset
from batchloom._stored.folder import draft_of, is_url, local_folder
from batchloom._stored.manifest import INDEX
from batchloom._util.checks import flag, optional_integer
from batchloom.columns import from_arrow, is_arrow_table
from batchloom.io._cache import Cache
from batchloom.io._data_set import read_folder, write_chunks

_REMOTE_SHARD_BYTES = 64 << 20


def save(
    folder: str | os.PathLike[str],
    data: Mapping[str, Any] | Iterable[Mapping[str, Any]],
    *,
    overwrite: bool = False,
    shard_bytes: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> None:
    """Writes columns as .npy files, for `load` to map. The set appears whole or not at all.

    Of several processes that save to one folder at once, all but one get a FileExistsError.

    Args:
        folder: Where the data set goes: a folder, or a URL such as `s3://bucket/corpus`.
        data: Columns by name, or a table that `from_arrow` takes. For data larger than memory, an
            iterable of those, whose rows are appended.
        overwrite: Whether to replace a data set that was saved there before.
        shard_bytes: About the size of the shards that the rows are cut into, for `ByShard`. By
            default 64 MiB at a URL, and a folder is not cut.
        storage_options: For a URL, what fsspec passes to its file system.

    Example:
        >>> bl.save("corpus", {"words": bl.Ragged.from_list([[4, 8], [15]]), "label": [0, 1]})
        >>> bl.load("corpus")["words"][0].tolist()
        [4, 8]
    """
    if is_arrow_table(data):
        data = from_arrow(data)
    refuse_dataset(data)
    if not isinstance(data, Iterable) or (hasattr(data, "shape") and not hasattr(data, "items")):
        raise TypeError(f"data must map names to columns, not be a {type(data).__name__}")
    chunks: Iterable[Any] = [data] if hasattr(data, "items") else data
    save_chunks(folder, chunks, flag("overwrite", overwrite), shard_bytes, storage_options)


def save_chunks(
    folder: str | os.PathLike[str],
    chunks: Iterable[Any],
    overwrite: bool,
    shard_bytes: int | None,
    storage_options: Mapping[str, Any] | None = None,
    watch: Callable[[Path], None] = lambda _: None,
) -> None:
    """Saves tables end to end. `watch` is told the local folder that is being written."""
    shard_bytes = optional_integer("shard_bytes", shard_bytes, minimum=1)
    if is_url(folder):
        from batchloom.io._remote.upload import upload

        shard_bytes = shard_bytes or _REMOTE_SHARD_BYTES
        upload(str(folder), chunks, shard_bytes, overwrite, storage_options, watch)
        return
    with draft_of(local_folder(folder), overwrite=overwrite) as draft:
        watch(draft)
        if shard_bytes is None:
            write_chunks(draft, chunks)
        else:
            from batchloom.io._sharded import write_shards

            write_shards(draft, chunks, shard_bytes)


def load(
    folder: str | os.PathLike[str],
    *,
    cache: Cache | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """The columns that `save` wrote, mapped read-only, so that processes share their pages.

    Nothing is unpickled. A file that is short, or differs from the manifest, raises OSError.
    While another process overwrites the folder, the result is one whole save, or an OSError.

    Args:
        folder: A folder, or a URL. Of that only the index is read now, and a loader fetches the
            shards as it needs them.
        cache: Where the shards of a URL are kept.
        storage_options: For a URL, what fsspec passes to its file system.
    """
    if is_url(folder):
        from batchloom.io._remote.saved import load_url

        return load_url(str(folder), cache, storage_options)
    if (local_folder(folder) / INDEX).exists():
        from batchloom.io._sharded import read_shards

        return read_shards(local_folder(folder))
    return read_folder(folder)
