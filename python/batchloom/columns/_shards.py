"""The shards of a table, from those of its columns."""

from collections.abc import Hashable, Mapping

import numpy as np

from batchloom._arrays.borrowed import BorrowedArray
from batchloom._schema.shards import Shard, Shards
from batchloom._schema.sizes import Counts
from batchloom.columns._chunked import ChunkedColumn
from batchloom.columns._column import Column


class _ColumnShards:
    """One column's shards. `rows` maps the table's rows to stored ones, if they differ."""

    def __init__(self, column: ChunkedColumn, rows: Counts | None) -> None:
        self.shards = [each for chunk in column.chunks for each in _shards_of(chunk)]
        self.sizes = np.array([each.rows for each in self.shards], np.int64)
        self.ends, self.rows = self.sizes.cumsum(), rows
        remote = any(each.source is not None for each in self.shards)
        # A column with an order of its own may be a side table.
        self.claim = len(self.shards) > 1, remote, column.order is None, len(self.shards)

    def shard_of(self, rows: Counts) -> Counts:
        return self.ends.searchsorted(rows if self.rows is None else self.rows[rows], "right")


class TableShards:
    """A table is cut as one of its columns is: a remote one, or else the one with most shards."""

    def __init__(
        self, columns: Mapping[str, ChunkedColumn], stored: Mapping[str, Counts | None], rows: int
    ) -> None:
        self._columns = [_ColumnShards(column, stored[name]) for name, column in columns.items()]
        self._leading, self._rows = max(self._columns, key=lambda each: each.claim), rows

    def grouping(self) -> Counts | None:
        """The table's rows shard after shard, or None if they lie so."""
        if self._leading.rows is None:
            return None
        shards = self._leading.shard_of(np.arange(self._rows))
        return shards.argsort(kind="stable") if (shards[1:] < shards[:-1]).any() else None

    def shards(self) -> Shards:
        """The table's shards. Its rows must lie shard after shard."""
        leading, count = self._leading, len(self._leading.shards)
        rows = leading.sizes
        if leading.rows is not None:
            rows = np.bincount(leading.shard_of(np.arange(self._rows)), minlength=count)
        local = np.zeros(count)
        sources: list[dict[Hashable, None]] = [{} for _ in range(count)]
        source_bytes, counted = {}, set()
        for column in self._columns:
            for ours, theirs, shared in self._overlaps(rows.cumsum(), column):
                own = column.shards[theirs]
                if own.source is not None:
                    sources[ours][own.source], source_bytes[own.source] = None, own.bytes
                elif own.memory is None or (ours, own.memory) not in counted:
                    counted.add((ours, own.memory))
                    local[ours] += own.bytes * min(shared / own.rows, 1)
        return Shards(rows, local.round().astype(np.int64), list(map(tuple, sources)), source_bytes)

    def _overlaps(self, ends: Counts, column: _ColumnShards) -> list[list[int]]:
        """Each shard of the table and of the column that share rows, and how many."""
        starts = np.arange(self._rows) if column.rows is not None else np.r_[0, ends, column.ends]
        starts = np.unique(starts[starts < self._rows]) if column.rows is None else starts
        width = len(column.shards)
        pairs = ends.searchsorted(starts, "right") * width + column.shard_of(starts)
        pairs, which = np.unique(pairs, return_inverse=True)
        shared = np.bincount(which, np.diff(starts, append=self._rows)).astype(np.int64)
        found: list[list[int]] = np.c_[pairs // width, pairs % width, shared].tolist()
        return found


def _shards_of(chunk: Column) -> list[Shard]:
    """The shards that a column describes, or else one that holds all its arrays."""
    own, sizes = chunk._describe(), {}
    if shards := list(own.shards):
        return shards
    for role, array in own.arrays.items():
        if isinstance(array, BorrowedArray) and len(array):
            cut = own.arrays[own.cut_by[role]] if role in own.cut_by else None
            first, end = (0, len(array)) if cut is None else cut.ends()
            sizes[id(array), first, end] = array.values.nbytes // len(array) * (end - first)
    return [Shard(len(chunk), sum(sizes.values()), memory=tuple(sizes) or None)]
