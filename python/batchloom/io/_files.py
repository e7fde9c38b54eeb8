"""Any files and folders as one table."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from batchloom._stored.folder import is_url
from batchloom._util.checks import naming
from batchloom._util.paths import expanded, files_under
from batchloom.io._cache import Cache
from batchloom.io._combined import combine
from batchloom.io._detect import detect
from batchloom.io._errors import NOTHING_TO_PAIR
from batchloom.io._folders import Found, choose_among, contents_of
from batchloom.io._formats.shards import TarShards
from batchloom.io._manifest import Manifest
from batchloom.io._paired import NothingPairedError, Paired
from batchloom.io._source import Asked, Columns, Note, Options, Source, Table
from batchloom.io._tables import Shards
from batchloom.io._values import as_column

if TYPE_CHECKING:
    from batchloom.io._remote.table import RemoteFiles


class Files:
    """The sources at some paths, and what was guessed or left out in reading them."""

    def __init__(
        self,
        paths: Sequence[str | os.PathLike[str]],
        options: Options,
        cache: Cache | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        if not paths:
            raise ValueError("the list of paths is empty")
        self._options = options
        self._notes: list[Note] = []
        self._table: Table | None = None
        self._partitioned = False  # a file that is named may lie in runs/lr=0.1 by chance
        self.remote: RemoteFiles | None = None  # if they are read a shard at a time
        if any(map(is_url, paths)):
            from batchloom.io._remote import table

            remote = table.RemoteFiles(paths, options, self._choose, cache, storage_options)
            if remote.is_sharded:
                self.remote, self._notes, paths = remote, remote.notes, []
            else:
                self._notes, self._partitioned, paths = [], False, remote.local_copies()
        with ExitStack() as self._scratch:
            self._found = [each for path in paths for each in self._found_at(os.fsdecode(path))]
            self.sources = self._open()
            self._scratch = self._scratch.pop_all()

    def close(self) -> None:
        self._scratch.close()

    @property
    def names(self) -> list[str]:
        if self.remote:
            return self.remote.names
        return list(dict.fromkeys(name for source in self.sources for name in source.names))

    @property
    def notes(self) -> list[Note]:
        return [*self._notes, *(note for source in self.sources for note in source.notes)]

    def progress(self, written_bytes: int) -> float:
        """About the share of `chunks` that has been saved."""
        if self._table and self._table.progress is not None:
            return self._table.progress
        return min(written_bytes / max(self._stored_bytes, 1), 1)

    def read(self, columns: Asked = None) -> Columns:
        table = self._combined(columns).read(columns)
        return {name: as_column(each) for name, each in table.items()}

    def chunks(self, columns: Asked = None) -> Iterator[Columns]:
        """The rows of `read`, some at a time. Python's values come as lists."""
        return self._combined(columns).chunks(columns)

    @cached_property
    def _stored_bytes(self) -> int:
        paths = (path for source in self.sources for path in source.files)
        return sum(f.stat().st_size for p in paths for f in [p, *p.glob("*")] if f.is_file())

    def _combined(self, columns: Asked) -> Table:
        if columns is not None and not (columns and all(isinstance(n, str) for n in columns)):
            raise ValueError(f"columns must name at least one column, not be {columns!r:.60}")
        if self.remote:
            self._table = self.remote
            return self.remote
        try:
            self._table = combine(self.sources, columns, partitioned=self._partitioned)
        except NothingPairedError:
            optional = {each.path for each, _ in self._found if each.is_optional}
            tables = [each for each in self.sources if each.path in optional]
            if not tables or self._options.on:
                raise
            self._notes.append(Note(f"{tables[0].label} names no file, and is left out", False))
            self.sources = [each for each in self.sources if each not in tables]
            return self._combined(columns)
        if isinstance(self._table, Shards):
            files: Any = self.sources
            self._table = Manifest(self._table, files, self._options.on)
        elif self._options.on and not isinstance(self._table, Paired):
            raise ValueError(NOTHING_TO_PAIR)
        return self._table

    def _open(self) -> list[Source]:
        sources, tars = [], []
        for (path, kind, files, _), label in self._found:
            kind = kind or detect(path, self._options.format)
            if kind is TarShards:  # whose columns are decided together
                tars.append(path)
                continue
            with naming(label):
                sources.append(kind(path, label, self._options, files))
        return [
            *sources,
            *([TarShards(tars[0], str(tars[0]), self._options, tars)] if tars else []),
        ]

    def _found_at(self, given: str) -> list[tuple[Found, str]]:
        """What a path or a pattern stands for, each with its label."""
        paths = list(expanded(given))
        found: list[Found] = []
        if "*" in given and paths != [Path(given).expanduser()] and any(map(Path.is_file, paths)):
            inside = (files_under(each) if each.is_dir() else [str(each)] for each in paths)
            files = list(map(Path, dict.fromkeys(chain.from_iterable(inside))))
            top = Path(os.path.commonpath({each.parent for each in files}))
            found, notes = choose_among(files, top, self._options.format, are_named=True)
            self._notes += notes
            self._partitioned, paths = True, []
        for path in paths:
            if path.is_dir():
                contents, notes = contents_of(path, self._options.format)
                self._notes += notes
                self._partitioned, found = True, found + contents
            else:
                found.append(Found(self._copied(path) if path.is_fifo() else path))
        is_plain = len(found) == 1 and not (self._partitioned and found[0].path.is_file())
        return [(each, given if is_plain else str(each.path)) for each in found]

    def _choose(self, given: str) -> tuple[list[Path], list[Note]]:
        """The files that a folder or a pattern stands for, and what that leaves out."""
        self._notes = []
        return [found.path for found, _ in self._found_at(given)], self._notes

    def _copied(self, pipe: Path) -> Path:
        """A pipe's contents as a file, since text is read more than once and arrays are mapped."""
        folder = self._scratch.enter_context(tempfile.TemporaryDirectory(prefix="batchloom-"))
        with pipe.open("rb") as source, Path(folder, pipe.name).open("wb") as target:
            shutil.copyfileobj(source, target)
        return Path(folder, pipe.name)
