from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import numpy as np

from batchloom._arrays.libraries import refuse_dataset
from batchloom._schema.fields import Kernel
from batchloom._schema.shards import Shards
from batchloom._schema.sizes import Counts, DataSizes, Sequences
from batchloom._util.checks import naming
from batchloom.columns._chunked import ChunkedColumn, portable_column, restore_column
from batchloom.columns._concat import as_chunked
from batchloom.columns._map.column import Map
from batchloom.columns._map.rows import WHOLE, MapRows
from batchloom.columns._shards import TableShards
from batchloom.columns._view import View, chunks_of


class Table:
    """Named columns with equal row counts.

    A column may have a row map: row r of the table is then row `map[r]` of the column. That subsets
    any kind of column without a copy. The maps are trusted, and must not change. Columns usually
    share one, which is then applied once for each batch.
    """

    def __init__(self, data: Any, row_maps: Mapping[str, Counts | None] | None = None) -> None:
        if isinstance(data, (Map, View)) and isinstance(chunks_of(data)[0], Map):
            data = {WHOLE: data}
        if type(data) is not dict:  # which spares most programs this import
            from batchloom.columns._arrow import from_arrow, is_arrow_table

            data = from_arrow(data) if is_arrow_table(data) else data
        if not hasattr(data, "items"):
            refuse_dataset(data)
            raise TypeError(
                f"data must map names to columns, as in {{'x': x}}, not be a {type(data).__name__}"
            )
        self.columns: dict[str, ChunkedColumn] = {}
        names = []
        for name, column in data.items():
            if not isinstance(name, str):
                raise TypeError(f"a column's name must be a string, not {name!r:.60}")
            names.append(name)
            with naming(f"column {name!r}"):
                self.columns[name] = as_chunked(column)
        if not names:
            raise ValueError("data must hold at least one column")
        if len(names) != len(self.columns):  # a DataFrame allows it
            raise ValueError(f"two columns are called {Counter(names).most_common(1)[0][0]!r}")
        self.row_maps = {name: rows for name, rows in (row_maps or {}).items() if rows is not None}
        self.rows = self._row_count()
        self.source_rows: Counts | None = None  # for `index`, if this is a subset

    def __repr__(self) -> str:
        return repr(self.columns)

    def subset(self, rows: Counts) -> "Table":
        """A table of these rows, which the caller has checked and will not change."""
        rows = np.ascontiguousarray(rows, np.int64)
        composed = {
            id(old): old for old in (*self.row_maps.values(), self.source_rows) if old is not None
        }
        composed = {key: old[rows] for key, old in composed.items()}
        maps = {name: composed.get(id(self.row_maps.get(name)), rows) for name in self.columns}
        table = Table(self.columns, maps)
        table.source_rows = composed.get(id(self.source_rows), rows)
        return table

    def with_exact_lengths(self, limits: Mapping[str, int] | None) -> "Table":
        """The table without those estimates of lengths that would mislead a plan.

        Args:
            limits: By column, the longest row that the plan takes. None if it cuts or joins rows.
        """

        def exact(name: str) -> ChunkedColumn:
            if limits is None:
                return self.columns[name].replace(durations=None)
            return self.columns[name].map(lambda chunk: chunk._exact_near(limits[name]))

        names = [name for name, own in self.data_sizes.sequences.items() if own.estimated]
        columns = {name: exact(name) for name in names if limits is None or name in limits}
        table = Table({**self.columns, **columns}, self.row_maps)
        table.source_rows = self.source_rows
        return table

    def by_shard(self) -> "Table":
        """The table for `ByShard`, in which the rows of a shard lie together."""
        order = self._shards().grouping()
        return self if order is None else self.subset(order)

    @staticmethod
    def concat(tables: Sequence["Table"]) -> "Table":
        """The tables end to end. The caller has checked that their columns are alike."""
        columns, maps = {}, {}
        joined: dict[object, Counts] = {}
        for name in tables[0].columns:
            own = [table.columns[name] for table in tables]
            columns[name] = ChunkedColumn(own, has_parts=True)
            old = [table.row_maps.get(name) for table in tables]
            if any(rows is not None for rows in old):
                key = (*map(id, old), *map(len, own))
                maps[name] = joined[key] = joined[key] if key in joined else _join_maps(own, old)
        return Table(columns, maps)

    @cached_property
    def maps(self) -> dict[str, MapRows]:
        """Its Map columns, which have no kernels."""
        found, ragged = {}, 0
        for name, column in self.columns.items():
            chunks: Sequence[Any] = column.chunks
            if isinstance(chunks[0], Map):
                found[name] = MapRows(name, chunks, ragged)
            ragged += len(found[name].ragged) if name in found else column.is_ragged
        return found

    @cached_property
    def data_sizes(self) -> DataSizes:
        found = DataSizes(self.rows)
        found.subset = self.source_rows
        # Not through `self`, since a cycle would keep the columns' memory after the table has gone.
        found.find_shards = partial(_shards_of, self.columns, self.row_maps)
        for name, column in self.columns.items():
            sizes, rows = column.sizes(), self.row_maps.get(name)
            if sizes is not None and rows is not None:
                sizes = sizes.subset(rows)
            if isinstance(sizes, Sequences):
                found.sequences[name] = sizes
            elif sizes is not None:
                found.graphs[name] = sizes
            elif name in self.maps:
                found.sequences.update(self._map_sequences(name, found.sequences))
            if column.has_parts and (parts := _part_sizes(column, rows)) is not None:
                found.part_sizes[name] = parts
        return found

    def part_of(self, rows: Counts) -> Counts:
        """The part of each of these rows, in the first column that has parts."""
        column = next((each for each in self.columns.values() if each.has_parts), None)
        return np.zeros_like(rows) if column is None else _part_of(column, rows)

    def stored_rows(self) -> dict[str, Counts | None]:
        """The map that each column's kernels need: its row map, and then its own order."""
        composed: dict[tuple[int, int], Counts] = {}
        found = {}
        for name, column in self.columns.items():
            order, rows = column.order, self.row_maps.get(name)
            if order is not None and rows is not None:
                if (key := (id(order), id(rows))) not in composed:
                    composed[key] = order[rows]
                rows = composed[key]
            found[name] = order if rows is None else rows
        return found

    def kernels(self) -> dict[str, list[Kernel]]:
        """The kernels of each column."""
        kernels, ragged = {}, 0
        for name, column in self.columns.items():
            kernels[name] = column.kernels(name, ragged)
            ragged += len(self.maps[name].ragged) if name in self.maps else column.is_ragged
        return kernels

    def portable(self) -> dict[str, Any]:
        """What to pickle in the table's place."""
        return {
            "columns": {name: portable_column(column) for name, column in self.columns.items()},
            "concat": [name for name, column in self.columns.items() if column.has_parts],
            "row_maps": self.row_maps,
            "source_rows": self.source_rows,
        }

    @staticmethod
    def from_portable(state: Mapping[str, Any]) -> "Table":
        columns = {
            name: restore_column(parts, has_parts=name in state["concat"])
            for name, parts in state["columns"].items()
        }
        table = Table(columns, state["row_maps"])
        table.source_rows = state["source_rows"]
        return table

    def _shards(self) -> TableShards:
        return TableShards(self.columns, self.stored_rows(), self.rows)

    def _map_sequences(self, name: str, earlier: Container[str]) -> Iterator[tuple[str, Sequences]]:
        """Each key of a Map that has lengths is, to plans, a ragged column."""
        rows = self.stored_rows()[name]
        for key, lengths in self.maps[name].lengths.items():
            if key in earlier or (key != name and key in self.columns):
                raise ValueError(f"the batch would have two keys {key!r}; rename the Map's")
            if lengths is not None:
                yield key, Sequences(lengths) if rows is None else Sequences(lengths).subset(rows)

    def _row_count(self) -> int:
        counts = {name: len(self.row_maps.get(name, each)) for name, each in self.columns.items()}
        first, rows = next(iter(counts.items()))
        for name, count in counts.items():
            if count != rows:
                raise ValueError(
                    f"all columns need the same number of rows, but {first!r} has {rows:,} "
                    f"and {name!r} has {count:,}"
                )
        return rows


def _shards_of(columns: dict[str, ChunkedColumn], row_maps: dict[str, Counts]) -> Shards:
    return Table(columns, row_maps)._shards().shards()


def _part_of(column: ChunkedColumn, rows: Counts) -> Counts:
    return np.searchsorted(np.cumsum(column.part_sizes), rows, side="right")


def _part_sizes(column: ChunkedColumn, rows: Counts | None) -> list[int] | None:
    """A subset has parts only if it takes them one after another."""
    if rows is None:
        return column.part_sizes
    parts = _part_of(column, rows)
    if (parts[1:] < parts[:-1]).any():
        return None
    sizes: list[int] = np.bincount(parts, minlength=len(column.parts)).tolist()
    return sizes


def _join_maps(columns: list[ChunkedColumn], maps: list[Counts | None]) -> Counts:
    starts = accumulate(map(len, columns), initial=0)
    return np.concatenate(
        [
            start + (np.arange(len(column)) if rows is None else rows)
            for start, column, rows in zip(starts, columns, maps, strict=False)
        ]
    )
