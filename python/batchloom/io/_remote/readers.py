"""The local reader of each format that is read a shard at a time."""

import base64
import json
import tempfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from batchloom._listing.tar import Member, Sample, list_samples
from batchloom._remote.shard import NOTE, SHARDS_AT_ONCE, Opening, RemoteShard, begin, finish
from batchloom._util.optional import require
from batchloom._util.terminal import StatusLine, format_bar
from batchloom.io._data_set import read_folder
from batchloom.io._formats.arrow import ParquetFile
from batchloom.io._formats.shards import TarShards
from batchloom.io._outline import Summary, compact, summary_of
from batchloom.io._source import Asked, Columns, Options
from batchloom.io._tables import Shards
from batchloom.io._values import ColumnType, as_column

Reader = Callable[[Path, Mapping[str, Any]], Columns]  # of a shard's folder and its index entry


def reader_for(index: Mapping[str, Any], names: list[str]) -> Reader:
    if "parquet" in index:
        return ParquetReader(index["parquet"], names)
    if "tar" in index:
        return lambda folder, _: read_tar(folder, lambda _: names)
    return lambda folder, _: {n: each for n, each in read_folder(folder).items() if n in names}


def read_tar(folder: Path, choose: Callable[[list[str]], list[str]]) -> Columns:
    """The columns that `choose` names, given those that this tar has."""
    path = _tar_in(folder)
    source = _CachedTar(path, path.name, Options())
    return {name: as_column(each) for name, each in source.read(choose(source.names)).items()}


def list_tar(folder: Path) -> bytes:
    """Where its samples lie, which takes most of the time of opening it, and so is kept."""
    return zlib.compress(json.dumps(list_samples(str(_tar_in(folder)))).encode(), 1)


def _tar_in(folder: Path) -> Path:
    return next(each for each in folder.iterdir() if each.name.lower().endswith(".tar"))


class _CachedTar(TarShards):
    def samples_of(self, tar: str) -> list[Sample]:
        if not (note := self.path.with_name(NOTE)).exists():
            return list_samples(tar)
        stored = json.loads(zlib.decompress(note.read_bytes()))
        return [Sample(key, {n: Member(*m) for n, m in own.items()}) for key, own in stored]


class ParquetReader:
    """Reads each file in the types that hold the values of all, as local shards are read.

    Args:
        common: Every `schema` among the files, and the columns that have `missing` values.
    """

    def __init__(self, common: Mapping[str, Any], names: Asked) -> None:
        self._common, self._names = common, names

    def __call__(self, folder: Path, entry: Mapping[str, Any]) -> Columns:
        (path,) = folder.iterdir()
        return self._table([path], self.blank[1], entry.get("partition", {})).read(self._names)

    @cached_property
    def blank(self) -> tuple[Columns, dict[str, ColumnType]]:
        """Columns of no rows, and their types."""
        arrow = require("pyarrow", "reading Parquet", "arrow")
        parquet = require("pyarrow.parquet", "reading Parquet", "arrow")
        known = {name: ColumnType() for name in self._common["missing"]}
        for each in known.values():
            each.missing = True
        with tempfile.TemporaryDirectory(prefix="batchloom-") as scratch:
            paths = [Path(scratch, f"{at}.parquet") for at in range(len(self._common["schemas"]))]
            for path, text in zip(paths, self._common["schemas"], strict=True):
                schema = arrow.ipc.read_schema(arrow.py_buffer(base64.b64decode(text)))
                parquet.write_table(schema.empty_table(), path)
            table = self._table(paths, known, self._common["partition"])
            return table.read(self._names), table.types

    def _table(
        self, paths: list[Path], known: dict[str, ColumnType], partition: Mapping[str, Any]
    ) -> Shards:
        files = [ParquetFile(path, self._common["label"], Options()) for path in paths]
        return Shards(files, partitioned=False, known=known, constants=partition)


def each_opened(shards: Sequence[RemoteShard]) -> Iterator[Any]:
    """What each shard's reader makes of it, to be used until the next is asked for."""
    ahead: list[Opening] = []
    for number, shard in enumerate(shards):
        current = begin([shard])
        ahead[:] = begin(shards[number + 1 : number + SHARDS_AT_ONCE], ahead=True)
        yield finish(current)[0]
        del current


def summaries_of(shards: Sequence[RemoteShard]) -> list[Summary]:
    summaries = []
    with StatusLine(delay=1) as status:
        for columns in each_opened(shards):
            summaries.append(compact(summary_of(columns)))
            status.show(
                f"{format_bar(len(summaries) / len(shards))}  listing {len(shards):,} shards"
            )
    return summaries
