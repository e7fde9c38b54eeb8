"""What `read` and the commands make of URLs."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from batchloom._remote.shard import Opening, RemoteShard, begin, finish
from batchloom._remote.store import File, Store
from batchloom._stored.folder import is_url
from batchloom._util.checks import naming
from batchloom._util.paths import alternatives
from batchloom._util.terminal import format_bytes
from batchloom.columns import ChunkedColumn, Concat, Dense, Objects, as_chunked
from batchloom.io._cache import Cache, folder_of
from batchloom.io._errors import NOTHING_TO_PAIR
from batchloom.io._remote.column import columns_of
from batchloom.io._remote.find import Choose, files_at, is_pattern, sharded_format
from batchloom.io._remote.listing import Listing
from batchloom.io._remote.readers import each_opened
from batchloom.io._remote.saved import saved_index
from batchloom.io._remote.shard_set import ShardSet
from batchloom.io._sharded import reading_index
from batchloom.io._source import Asked, Columns, Note, Options, chosen
from batchloom.io._values import Mixed, all_rows

_kept: list[Opening] = []  # whose files columns may read by path at any time


class RemoteFiles:
    """The files at some URLs. Saved sets, Parquet and tars are a table that is read in shards."""

    progress: float | None = None

    def __init__(
        self,
        given: Sequence[object],
        options: Options,
        choose: Choose,
        cache: Cache | None,
        storage_options: Any,
    ) -> None:
        if not all(map(is_url, given)):
            raise ValueError("the paths are partly URLs and partly local; read each kind by itself")
        self._store, self._cache = Store(storage_options), cache
        folder_of(cache)  # so that a bad one is refused now
        self._urls = [self._store.admit(url) for each in given for url in alternatives(str(each))]
        self._saved = self._saved_sets()
        self._files: list[File] = []
        self.notes: list[Note] = []
        self.listing: Listing | None = None
        if not self._saved:
            self._files, partitioned, self.notes = files_at(
                self._store, self._urls, choose, options.format
            )
            if format_ := sharded_format([file.url for file in self._files], options.format):
                self.listing = Listing(
                    self._files, format_ == "tar", partitioned, self._store, cache
                )
        if options.on and self.is_sharded:
            raise ValueError(NOTHING_TO_PAIR)

    @property
    def is_sharded(self) -> bool:
        return bool(self._saved or self.listing)

    @cached_property
    def names(self) -> list[str]:
        return self._sets(None)[0][2]

    def read(self, columns: Asked) -> Columns:
        tables = [columns_of(*each, self._store, self._cache) for each in self._sets(columns)]
        if any(each.keys() != tables[0].keys() for each in tables):
            raise ValueError("the saved sets have different columns; choose those that all have")
        return {n: Concat(t[n] for t in tables) if tables[1:] else c for n, c in tables[0].items()}

    def chunks(self, columns: Asked) -> Iterator[Columns]:
        """A shard at a time, as local columns."""
        shards = self._shards(columns)
        for number, table in enumerate(each_opened(shards)):
            self.progress = number / len(shards)
            yield {name: _plain(column) for name, column in table.items()}

    def first_shard(self, columns: Asked) -> Columns:
        """The first shard alone, as local columns."""
        shard = self._shards(columns)[0]
        self.notes.append(Note(f"only the first shard is read, {shard.url}", routine=True))
        return {name: _own(column) for name, column in _opened_for_good(shard).items()}

    def local_copies(self) -> list[str]:
        """Fetches files that are read whole, and gives the paths that stand for the URLs."""
        fixed = (url.replace("?", "*").partition("*")[0] for url in self._urls)
        base = os.path.commonprefix(list(fixed)).rpartition("/")[0]  # noqa: RUF071
        files = {file.url[len(base) + 1 :]: file for file in self._files}
        shard = RemoteShard(base, files, str, self._store, folder_of(self._cache))
        if shard.size > shard.cache.max_bytes:
            raise ValueError(
                f"the {format_bytes(shard.size)} in {base} do not fit the cache, and only saved "
                "sets, Parquet and tars are read a shard at a time; raise the cache's max_bytes"
            )
        folder = _opened_for_good(shard)
        return [folder + url[len(base) :] for url in self._urls]

    def _saved_sets(self) -> list[tuple[str, Any]]:
        found: list[tuple[str, Any]] = []
        for url in self._urls:
            is_file = is_pattern(url) or sharded_format([url], None)
            if is_file or (text := self._index_at(url)) is None:
                if found:
                    raise ValueError(f"{url} is not a saved data set, but {found[0][0]} is")
                break
            with reading_index(url, text) as index:
                found.append((url, index))
        return found

    def _index_at(self, url: str) -> bytes | None:
        try:
            return saved_index(self._store, url)
        except PermissionError:  # which is what lies below a file, to one who may read only that
            if self._store.info(url):
                return None
            raise

    def _sets(self, columns: Asked) -> list[tuple[str, Any, list[str]]]:
        """For each set of shards: its base URL, its index and the names to read."""
        sets = [(self.listing.base, self.listing.index(columns))] if self.listing else self._saved
        with naming(sets[0][0]):
            return [(base, index, chosen(list(index["columns"]), columns)) for base, index in sets]

    def _shards(self, columns: Asked) -> list[RemoteShard]:
        sets = [ShardSet(*each, self._store, self._cache) for each in self._sets(columns)]
        return [shard for each in sets for shard in each.shards]


def _opened_for_good(shard: RemoteShard) -> Any:
    openings = begin([shard])
    found = finish(openings)[0]
    _kept.extend(openings)
    return found


def _own(column: ChunkedColumn) -> Any:
    """An open shard's column as the local readers give it."""
    own = [each.values if type(each) is Dense else each for each in column.chunks]
    return ChunkedColumn(column.chunks) if own[1:] else own[0]


def _plain(column: Any) -> Any:
    """Python's values as a list, which is how `chunks` gives them."""
    if not isinstance(as_chunked(column).chunks[0], Objects):
        return _own(column)
    values = all_rows(column)
    return values if {type(each) for each in values} <= {str, bytes, type(None)} else Mixed(values)
