"""A saved set in shards: a small saved set for each, and an index of them all."""

import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import accumulate, count, pairwise
from pathlib import Path
from typing import Any

from batchloom._remote.cache import write_through
from batchloom._remote.shard import checksum
from batchloom._stored.folder import flush
from batchloom._stored.manifest import INDEX, INDEX_VERSION
from batchloom._stored.read import reading_json
from batchloom._stored.write import DataSetWriter
from batchloom.columns import Concat, Table, Take
from batchloom.io._data_set import alike_tables, append, read_folder
from batchloom.io._outline import Summary, compact, index_of, packed, summary_of

_NEAR_ENOUGH = 1 / 16  # of a shard's bytes


def write_shards(
    folder: Path,
    chunks: Iterable[Any],
    shard_bytes: int,
    finished: Callable[[Path], None] = flush,
) -> None:
    """Fills an empty folder. `finished` gets each shard's folder, and then the file of sizes."""
    save = f"{int(time.time())}-{os.urandom(4).hex()}"  # so that no two saves share a name
    paths = (folder / f"shard-{save}-{number:06}" for number in count())
    parts: list[_Part] = []
    for number, table in enumerate(alike_tables(chunks)):
        by_part, has_parts = _by_part(table)
        parts = parts or [_Part(paths, shard_bytes, finished) for _ in by_part]
        for part, (columns, starts, rows) in zip(parts, by_part, strict=True):
            part.add(columns, starts, rows, number)
    for part in parts:
        part.close_shard()
    summaries = [summary for part in parts for summary in part.summaries]
    index = index_of(summaries, [place for part in parts for place in part.places])
    sizes = folder / f"shard-{save}-sizes.npz"
    write_through(sizes, packed(summaries), 0)
    index["sizes"] = [sizes.name, *_entry_of(sizes)]
    index["parts"] = [len(part.places) for part in parts] if has_parts else None
    finished(sizes)
    write_through(folder / INDEX, json.dumps(index).encode(), 0)


def read_shards(folder: Path) -> dict[str, Any]:
    """Each column is a `Concat` of its shards, or of the parts that it was saved with."""
    with reading_index(str(folder / INDEX), (folder / INDEX).read_bytes()) as index:
        shards = []
        for entry in index["shards"]:
            if Path(entry["folder"]).name != entry["folder"] or entry["folder"] == "..":
                raise ValueError(f"the shard {entry['folder']!r:.80} is not inside the folder")
            shards.append(read_folder(folder / entry["folder"]))
            if {len(each) for each in shards[-1].values()} != {entry["rows"]}:
                raise OSError(f"{folder / entry['folder']} has other rows than {INDEX} says")
        return in_parts(index, lambda name, own: Concat(shards[at][name] for at in own))


def in_parts(index: Any, column_of: Callable[[str, range], Any]) -> dict[str, Any]:
    """The columns of an index, from a function that makes one of a run of shards."""
    ends = accumulate(index.get("parts") or [len(index["shards"])], initial=0)
    runs = [range(*each) for each in pairwise(ends)]
    parts = {name: [column_of(name, run) for run in runs] for name in index["columns"]}
    return {name: Concat(own) if index.get("parts") else own[0] for name, own in parts.items()}


def reading_index(label: str, text: bytes) -> AbstractContextManager[Any]:
    return reading_json(label, text, INDEX_VERSION, ["columns", "shards"])


def _by_part(table: Table) -> tuple[list[tuple[dict[str, Any], dict[str, int], int]], bool]:
    """For each part its columns, the row of each at which it starts, and its count of rows."""
    sizes = {name: each.part_sizes for name, each in table.columns.items() if each.has_parts}
    if len(set(map(tuple, sizes.values()))) > 1:
        raise ValueError(
            f"a shard has the same rows of every column, but the parts of {', '.join(sizes)} "
            "differ in size; cut them alike"
        )
    counts, columns = next(iter(sizes.values()), [table.rows]), table.columns
    parts = [
        (
            {name: each.parts[at] if name in sizes else each for name, each in columns.items()},
            {name: 0 if name in sizes else start for name in columns},
            rows,
        )
        for at, (start, rows) in enumerate(zip(accumulate(counts, initial=0), counts, strict=False))
    ]
    return parts, bool(sizes)


class _Part:
    """Cuts one part's rows into shards. A row's bytes are known only once it has been written."""

    def __init__(
        self, paths: Iterator[Path], shard_bytes: int, finished: Callable[[Path], None]
    ) -> None:
        self._paths, self._shard_bytes, self._finished = paths, shard_bytes, finished
        self._writer: DataSetWriter | None = None
        self._rows = self._rows_before = self._bytes_before = 0
        self.summaries: list[Summary] = []
        self.places: list[dict[str, Any]] = []

    def add(self, columns: dict[str, Any], starts: dict[str, int], rows: int, number: int) -> None:
        done = 0
        while done < rows or not (self._writer or self.places):  # an empty part has a shard too
            if self._writer is None:
                self._path = next(self._paths)
                self._path.mkdir()
                self._writer, self._rows = DataSetWriter(self._path), 0
            step = min(self._rows_to_add(self._writer.bytes), rows - done)
            own = {
                name: Take(column, range(starts[name] + done, starts[name] + done + step))
                for name, column in columns.items()
            }
            append(self._writer, Table(own), number)
            done, self._rows = done + step, self._rows + step
            if self._writer.bytes >= self._shard_bytes * (1 - _NEAR_ENOUGH):
                self.close_shard()

    def close_shard(self) -> None:
        if self._writer is None:
            return
        self._writer.finish(self._rows)
        self._rows_before, self._bytes_before = self._rows, self._writer.bytes
        self._writer = None
        self.summaries.append(compact(summary_of(read_folder(self._path))))
        files = {each.name: _entry_of(each) for each in sorted(self._path.iterdir())}
        self.places.append({"folder": self._path.name, "files": files})
        self._finished(self._path)

    def _rows_to_add(self, written: int) -> int:
        """Enough for half of the room that is left, judged by the rows that came last."""
        rows, size = self._rows + self._rows_before, written + self._bytes_before
        room = max((self._shard_bytes - written) / 2, self._shard_bytes * _NEAR_ENOUGH)
        return max(min(int(room * rows / max(size, 1)), 4 * rows), 1)


def _entry_of(path: Path) -> list[Any]:
    return [path.stat().st_size, checksum(path)]
