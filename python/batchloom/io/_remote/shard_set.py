"""The shards at some URLs, as their index describes them."""

import io
import os
import weakref
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from batchloom._remote.cache import CacheFolder
from batchloom._remote.shard import Opening, RemoteShard, begin, digest, finish
from batchloom._remote.store import File, Store
from batchloom._schema.sizes import Counts
from batchloom._util.checks import naming
from batchloom._util.terminal import format_bytes
from batchloom.columns import (
    ChunkedColumn,
    Column,
    Take,
    as_chunked,
    copy_rows,
    require_alike,
    restored,
)
from batchloom.io._cache import Cache, folder_of
from batchloom.io._outline import blank_row, packed, sizes_of
from batchloom.io._remote.readers import Reader, list_tar, reader_for, summaries_of

_living: "weakref.WeakValueDictionary[str, ShardSet]" = weakref.WeakValueDictionary()


class ShardSet:
    """Opens each shard, and checks it against the index.

    Args:
        base: The URL below which the index's folders lie.
        names: The columns to open.
    """

    def __init__(
        self,
        base: str,
        index: Mapping[str, Any],
        names: list[str],
        store: Store,
        cache: Cache | None,
    ) -> None:
        self.base, self.index, self.names, self._store = base, index, names, store
        self._cache = folder_of(cache)
        self.entries = index["shards"]
        self.starts = np.cumsum([0, *(entry["rows"] for entry in self.entries)])
        self._read: Reader = reader_for(index, names)
        self.shards = [
            shard_at(base, entry, partial(self._open, number), store, self._cache)
            for number, entry in enumerate(self.entries)
        ]
        self._sizes: dict[str, Counts] = {}
        self._blanks = {name: blank_row(index["columns"][name], {}) for name in names}
        self._first_rows: dict[str, Column] = {}
        # What a pickle holds, in which nothing is secret.
        self.state = {"base": base, "index": index, "names": names, "cache": cache}
        self.state["token"] = token = os.urandom(16).hex()
        _living[token] = self

    @staticmethod
    def from_state(state: dict[str, Any]) -> "ShardSet":
        """In the process that made it, the same set, which still has its credentials."""
        arguments = state["base"], state["index"], state["names"], Store(), state["cache"]
        return _living.get(state["token"]) or _living.setdefault(
            state["token"], ShardSet(*arguments)
        )

    def opened(self, number: int) -> tuple[dict[str, ChunkedColumn], Opening]:
        """A shard's columns, which may be used for as long as the opening lives."""
        openings = begin([self.shards[number]])
        return finish(openings)[0], openings[0]

    def first_row(self, name: str) -> Column:
        """A copy of a column's first row, as a column."""
        if name not in self._first_rows:
            columns, _opening = self.opened(int((np.diff(self.starts) > 0).argmax()))
            stored = list(as_chunked(Take(columns[name], slice(1))).stored())
            copy = next(copy_rows(stored, np.arange(min(self.starts[-1], 1))))
            self._first_rows[name] = restored(copy)
        return self._first_rows[name]

    def sizes(self, name: str) -> Counts:
        """The sizes of all rows of a column, as `sizes_of` gives them."""
        if name not in self._sizes:
            names = list(self.index["columns"]) if self.index.get("sizes") else self.names
            with np.load(io.BytesIO(self._packed_sizes)) as arrays:
                self._sizes[name] = arrays[str(names.index(name))].astype(np.int64)
        return self._sizes[name]

    @cached_property
    def _packed_sizes(self) -> bytes:
        if (stored := self.index.get("sizes")) is None:
            return self._cache.note(sizes_key(self.names, self.shards), self._measure)
        file = File(f"{self.base}/{stored[0]}", *stored[1:])
        shard = RemoteShard(
            file.url,
            {"sizes": file},
            lambda at: (at / "sizes").read_bytes(),
            self._store,
            self._cache,
        )
        found: bytes = finish(begin([shard]))[0]
        return found

    def _measure(self) -> bytes:
        if (size := sum(shard.size for shard in self.shards)) > self._cache.max_bytes:
            raise ValueError(
                f"the lengths of the rows in {self.base} are not stored, and finding them would "
                f"fetch {format_bytes(size)}; store them once with `batchloom list`"
            )
        return packed(summaries_of(self.shards))

    def _open(self, number: int, folder: Path) -> dict[str, ChunkedColumn]:
        """Its columns, provided that they are what the index says."""
        entry, columns = self.entries[number], {}
        for name, given in self._read(folder, entry).items():
            column = as_chunked(given)
            if column.order is not None:  # kernels read rows as they lie
                column = ChunkedColumn(list(map(restored, column.stored())))
            frames, sizes = entry["frames"].get(name), sizes_of(column)
            found = None if frames is None or sizes is None else sizes.sum()
            if (len(column), found) != (entry["rows"], frames):
                raise OSError(f"its column {name!r} has other rows than were listed")
            if (blank := self._blanks[name]) is not None:
                with naming(f"column {name!r}"):
                    require_alike(blank, column, "the other shards")
            columns[name] = column
        return columns


def sizes_key(names: list[str], shards: list[RemoteShard]) -> str:
    """The cache's key for the sizes of rows, if they are not stored beside the shards."""
    return digest("sizes", names, [shard.key for shard in shards])


def shard_at(
    base: str,
    place: Mapping[str, Any],
    read: Callable[[Path], Any],
    store: Store,
    cache: CacheFolder,
) -> RemoteShard:
    """The shard that an entry of an index names."""
    folder = f"{base}/{place['folder']}".rstrip("/")
    files = {name: File(f"{folder}/{name}", *entry) for name, entry in place["files"].items()}
    url = next(iter(files.values())).url if len(files) == 1 else folder
    annotate = list_tar if url.lower().endswith(".tar") and len(files) == 1 else None
    return RemoteShard(url, files, read, store, cache, annotate)
