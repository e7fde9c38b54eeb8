"""The index of Parquet files or of tars, which have none of their own. It is made once."""

import base64
import io
import json
import os
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from batchloom._remote.shard import digest
from batchloom._remote.store import File, Store
from batchloom._remote.threads import in_parallel
from batchloom._stored.manifest import INDEX_VERSION
from batchloom._util.optional import require
from batchloom.io._cache import Cache, folder_of
from batchloom.io._errors import reading
from batchloom.io._formats.arrow import refuse_encrypted
from batchloom.io._formats.shards import medium_of
from batchloom.io._outline import Summary, index_of, packed, summary_of
from batchloom.io._remote.readers import ParquetReader, read_tar, summaries_of
from batchloom.io._remote.shard_set import shard_at, sizes_key
from batchloom.io._sharded import reading_index
from batchloom.io._source import Asked, chosen
from batchloom.io._tables import is_asked_for, partition_columns

_TAIL_BYTES = 1 << 16


class Listing:
    """Indexes files of one format. If `partitioned`, folders such as year=2024 are columns."""

    def __init__(
        self,
        files: Sequence[File],
        is_tar: bool,
        partitioned: bool,
        store: Store,
        cache: Cache | None,
    ) -> None:
        self._files, self._is_tar, self._store = files, is_tar, store
        self._cache = folder_of(cache)
        self.base = os.path.commonprefix([file.url for file in files]).rpartition("/")[0]  # noqa: RUF071
        self._paths = [file.url[len(self.base) + 1 :] for file in files]
        self._places: list[dict[str, Any]] = [
            {"folder": path.rpartition("/")[0], "files": {path.rpartition("/")[2]: list(file[1:])}}
            for path, file in zip(self._paths, files, strict=True)
        ]
        self._partitioned = partitioned and not is_tar

    def index(self, columns: Asked) -> Any:
        """The index that lies beside the shards, or else the cache's, which may be made now."""
        for asked in dict.fromkeys([None, columns and tuple(columns)]):
            url = f"{self.base}/{self._name(asked)}.json"
            with suppress(PermissionError):  # as a store says "missing" to those who cannot list it
                if text := self._store.read_if_there(url):
                    with reading_index(url, text) as index:
                        self._require_unchanged(index)
                        return index

        def make() -> bytes:
            index, summaries = self._make(columns, thorough=False)
            if summaries:
                key = sizes_key(list(index["columns"]), self._shards(read_tar))
                self._cache.note(key, partial(packed, summaries))
            return json.dumps(index).encode()

        key = digest("index", self._name(columns), self.base, self._places, INDEX_VERSION)
        return json.loads(self._cache.note(key, make))

    def store(self, columns: Asked) -> tuple[str, Any]:
        """Reads every shard, and writes the index beside them. Returns its URL too."""
        index, summaries = self._make(columns, thorough=True)
        sizes, name = packed(summaries), self._name(columns)
        index["sizes"] = [f"{name}.npz", len(sizes), f"crc32:{zlib.crc32(sizes):08x}"]
        self._store.write(f"{self.base}/{name}.npz", sizes)
        self._store.write(url := f"{self.base}/{name}.json", json.dumps(index).encode())
        return url, index

    def _name(self, columns: Asked) -> str:
        return f".listing-{digest(self._paths, list(columns or ()), self._partitioned)[:16]}"

    def _require_unchanged(self, index: Any) -> None:
        for file, place, entry in zip(self._files, self._places, index["shards"], strict=True):
            if place["files"] != entry["files"]:
                raise OSError(
                    f"{file.url} has changed since it was listed; run `batchloom list` again"
                )

    def _shards(self, read: Any) -> list[Any]:
        return [
            shard_at(self.base, place, partial(read, entry=place), self._store, self._cache)
            for place in self._places
        ]

    def _make(self, columns: Asked, *, thorough: bool) -> tuple[dict[str, Any], list[Summary]]:
        """A new index, and each shard's summary if the shards had to be fetched."""
        if self._is_tar:
            summaries = self._summaries_of_tars(columns)
            return {**index_of(summaries, self._places), "tar": {}}, summaries
        footers = in_parallel(self._footer, self._files)
        reader = ParquetReader(common := self._common(footers), columns)
        blank = summary_of(reader.blank[0])
        frames: Any = [{name: _frames_in(each, name) for name in blank.frames} for each in footers]
        summaries = []
        if thorough or any(None in each.values() for each in frames):
            summaries = summaries_of(self._shards(reader))
        told = [
            blank._replace(rows=f.num_rows, frames=n) for f, n in zip(footers, frames, strict=True)
        ]
        return {**index_of(summaries or told, self._places), "parquet": common}, summaries

    def _summaries_of_tars(self, columns: Asked) -> list[Summary]:
        def wanted(names: list[str]) -> list[str]:
            media = set(map(medium_of, columns or ())) - {None}
            asked = [n for n in names if is_asked_for(n, columns) or medium_of(n) in media]
            return asked or names[:1]

        found = summaries_of(self._shards(lambda folder, entry: read_tar(folder, wanted)))
        # As in one tar, images of several formats are one column if each sample has one.
        renamed: dict[str, str] = {}
        for medium in set(filter(None, (medium_of(n) for each in found for n in each.outlines))):
            own = [[name for name in each.outlines if medium_of(name) == medium] for each in found]
            if max(map(len, own)) == 1 and len({*chain.from_iterable(own)}) > 1:
                renamed |= dict.fromkeys(chain.from_iterable(own), medium)
        outlines = {renamed.get(n, n): o for each in found for n, o in each.outlines.items()}
        outlines = {name: outlines[name] for name in chosen(list(outlines), columns)}
        summaries = []
        for file, each in zip(self._files, found, strict=True):
            own_outlines = {renamed.get(name, name): o for name, o in each.outlines.items()}
            for name, outline in outlines.items():
                # A sample may lack a text, which is then None.
                if own_outlines.get(name, outline["kind"] == "strings" and outline) != outline:
                    raise ValueError(
                        f"the column {name!r} of {file.url} is absent, or unlike that of other "
                        "shards; leave it out with columns=[...] or --columns"
                    )
            sizes = {renamed.get(n, n): s for n, s in each.sizes.items()}
            sizes = {name: sizes[name] for name in outlines if name in sizes}
            summaries.append(each._replace(outlines=outlines, sizes=sizes))
        return summaries

    def _footer(self, file: File) -> Any:
        parquet = require("pyarrow.parquet", f"reading {file.url}", "arrow")
        tail = self._store.read(file, max(file.size - _TAIL_BYTES, 0), file.size)
        size = int.from_bytes(tail[-8:-4], "little") + 8
        if len(tail) < size <= file.size and tail.endswith(b"PAR1"):
            tail = self._store.read(file, file.size - size, file.size)
        with reading(file.url):
            footer = parquet.read_metadata(io.BytesIO(tail))
            refuse_encrypted(footer, tail)
        return footer

    def _common(self, footers: list[Any]) -> dict[str, Any]:
        """What a `ParquetReader` must know of all files."""
        schemas: dict[str, Any] = {}
        missing: set[str] = set()
        present = []
        for footer in footers:
            schema = footer.schema.to_arrow_schema()
            schemas.setdefault(schema.remove_metadata().to_string(), schema)
            leaves = [footer.schema.column(at) for at in range(footer.num_columns)]
            flat = [leaf.path for leaf in leaves if not leaf.max_repetition_level]
            missing.update(
                name for name in flat if any(s and s.null_count for _, s in _told(footer, name))
            )
            present.append(set(flat))
        missing |= set.union(*present) - set.intersection(*present)
        paths = [Path("/", file.url.partition("://")[2]) for file in self._files]
        constants = partition_columns(paths) if self._partitioned else {}
        for at, place in enumerate(self._places if constants else ()):
            place["partition"] = {n: np.asarray(each, object)[at] for n, each in constants.items()}
        return {
            "label": self.base,
            "schemas": [base64.b64encode(each.serialize()).decode() for each in schemas.values()],
            "missing": sorted(missing),
            "partition": self._places[0].get("partition", {}),
        }


def _told(footer: Any, path: str) -> list[tuple[int, Any]]:
    """A leaf's count of values in each row group, and its statistics if they count nulls."""
    groups = map(footer.row_group, range(footer.num_row_groups))
    chunks = (group.column(at) for group in groups for at in range(group.num_columns))
    own = ((each.num_values, each.statistics) for each in chunks if each.path_in_schema == path)
    return [(count, told if told and told.has_null_count else None) for count, told in own]


def _frames_in(footer: Any, name: str) -> int | None:
    """The values of a column of plain lists, if the footer tells. It counts [] as a null."""
    leaves = map(footer.schema.column, range(footer.num_columns))
    own = [leaf for leaf in leaves if leaf.path.startswith(f"{name}.")]
    if len(own) != 1 or own[0].max_repetition_level != 1:
        return None
    told = _told(footer, own[0].path)
    return sum(n - s.null_count for n, s in told) if all(s for _, s in told) else None
