"""A column whose rows lie in remote shards."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn, SupportsIndex

import numpy as np

from batchloom._remote.shard import Opening
from batchloom._remote.store import Store
from batchloom._schema.description import Description
from batchloom._schema.fields import Kernel, Resident
from batchloom._schema.shards import Shard
from batchloom._schema.sizes import Counts, GraphSizes, Sequences
from batchloom.columns import (
    Audio,
    ChunkedColumn,
    Column,
    Rows,
    Take,
    as_chunked,
    checked_row,
    joined,
    resampled_length,
    restored,
    rows_by_chunk,
)
from batchloom.io._cache import Cache
from batchloom.io._outline import blank_row, sizes_of
from batchloom.io._remote.shard_set import ShardSet
from batchloom.io._sharded import in_parts


class RemoteColumn(Column):
    """A column of `load` or `io.read` for a URL. A loader fetches its shards as it needs them.

    Its batches are those of the column that was stored, and `replace` takes that column's options.
    A pickle of it holds the URL and the index, but no `storage_options` and no login.

    Example:
        >>> bl.save("memory://notes", {"words": bl.Ragged.from_list([[4, 8], [15]])})
        >>> words = bl.load("memory://notes", cache=bl.io.Cache("cache", max_bytes=2**20))["words"]
        >>> next(iter(bl.Loader({"words": words.replace(pad_value=-1)}, bl.Sequential(2))))["words"]
        array([[ 4,  8],
               [15, -1]])
    """

    __slots__ = ("_changes", "_first_row", "_latest", "_name", "_run", "_set", "_starts")
    _KIND = "remote"

    def __init__(self, shards: ShardSet, name: str, run: range, changes: dict[str, Any]) -> None:
        self._set, self._name, self._run, self._changes = shards, name, run, changes
        self._starts = shards.starts[run.start : run.stop + 1] - shards.starts[run.start]
        self._first_row: Column | None = None
        self._latest: tuple[int, ChunkedColumn, Opening] | None = None

    @property
    def lengths(self) -> Counts:
        """The length of each row, if the rows are sequences."""
        return as_chunked(self).lengths

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, row: SupportsIndex) -> Any:
        """One row as it is stored. It fetches that row's shard."""
        number = checked_row(row, self)
        at = int(self._starts.searchsorted(number, "right")) - 1
        return self._shard(self._run[at])[number - self._starts[at]]

    def __array__(self, *arguments: object, **options: object) -> NoReturn:
        raise TypeError(f"{self!r} is not in memory; give it to a Loader, or save a local copy")

    def __repr__(self) -> str:
        return f"RemoteColumn({self._name!r} of {self._set.base}, {len(self):,} rows)"

    def replace(self, **options: Any) -> "RemoteColumn":
        """The same rows, with these options of the stored column changed."""
        if options.get("durations") is not None:
            raise TypeError(f"{self!r} takes no durations, since it has its recordings' lengths")
        column = type(self)(self._set, self._name, self._run, {**self._changes, **options})
        vars(column).update(vars(self))
        column._model()  # so that a bad option is refused now
        return column

    def _shard(self, number: int) -> ChunkedColumn:
        """Its rows in a shard, which stays open until another is asked for."""
        if self._latest is None or self._latest[0] != number:
            self._latest = None  # first, to make room
            columns, opening = self._set.opened(number)
            self._latest = number, self._changed(columns), opening
        return self._latest[1]

    def _model(self) -> Column:
        """One row in the column's form, which tells the keys of a batch before any is fetched."""
        if self._first_row is None:
            row = blank_row(self._set.index["columns"][self._name], self._changes)
            row = self._set.first_row(self._name) if row is None else row
            self._first_row = row.replace(**self._changes)
        return self._first_row

    def _changed(self, columns: Mapping[str, ChunkedColumn]) -> ChunkedColumn:
        """This column of an open shard."""

        def change(chunk: Column) -> Column:
            own = chunk._describe()
            return restored(own._replace(options={**own.options, **self._changes}))

        return columns[self._name].map(change) if self._changes else columns[self._name]

    def _describe(self) -> Description:
        place = {"set": (self._set.state,), "name": self._name, "run": self._run}
        entries, remote = self._set.entries, self._set.shards
        shards = (Shard(entries[at]["rows"], remote[at].size, remote[at]) for at in self._run)
        return Description(self._KIND, self._changes, place, shards=shards)

    def _restore(self, options: dict[str, Any], arrays: dict[str, Any]) -> None:
        shards = ShardSet.from_state(*arrays["set"])
        RemoteColumn.__init__(self, shards, arrays["name"], arrays["run"], options)

    def _traits(self) -> dict[str, object]:
        model = self._model()
        return {"kind": type(model)._kernels.__qualname__.partition(".")[0], **model._traits()}

    def _sizes(self, chunks: Sequence["RemoteColumn"]) -> Sequences | GraphSizes | None:
        def counts() -> tuple[Counts, Counts]:
            nodes, edges = joined([chunk._stored_sizes() for chunk in chunks]).T.copy()
            return nodes, edges

        found = as_chunked(self._model()).sizes()
        if isinstance(found, Sequences):
            return _RemoteSequences(found, chunks)
        return found and found._replace(counts=counts)

    def _stored_sizes(self) -> Counts:
        first = self._set.starts[self._run.start]
        return self._set.sizes(self._name)[first : first + len(self)]

    def _as_lengths(self, sizes: Any) -> Counts:
        if isinstance(model := self._model(), Audio):
            sizes = resampled_length(sizes[:, 0], sizes[:, 1], model.sample_rate)
        return np.asarray(sizes, np.int64)

    def _kernels(
        self, name: str, chunks: Sequence["RemoteColumn"], ragged_before: int
    ) -> list[Kernel]:
        model = self._model()
        places: dict[object, list[tuple[int, RemoteColumn]]] = {}  # of each shard: its first row
        first = 0
        for chunk in chunks:
            for at, start in zip(chunk._run, chunk._starts.tolist(), strict=False):
                places.setdefault(chunk._set.shards[at], []).append((first + start, chunk))
            first += len(chunk)

        def resident(number: int, opened: Mapping[Any, Any]) -> Resident:
            # The model comes first, so that all shards must agree with it, as in a sample rate.
            held, runs, rows = [model], [(-1, 0, 0)], len(model)
            found = [(*place, opened[shard]) for shard in opened for place in places.get(shard, ())]
            for start, chunk, columns in sorted(found, key=lambda each: each[0]):
                if count := len(column := chunk._changed(columns)):
                    held += column.chunks
                    runs.append((start, start + count, rows))
                    rows += count
            return Resident(model._kernels(name, held, ragged_before)[number], runs)

        return [
            kernel._replace(resident=partial(resident, number), largest=kernel.largest and _refuse)
            for number, kernel in enumerate(model._kernels(name, [model], ragged_before))
        ]

    def _saved(self, rows: Rows) -> Iterator[Description]:
        shares = rows_by_chunk(list(map(range, np.diff(self._starts))), rows)
        wanted = [(at, own) for at, own in zip(self._run, shares, strict=True) if len(own)]
        if not wanted:
            yield from self._model()._saved(np.empty(0, np.int64))
        for number, own in wanted:
            column = self._shard(number)
            yield from (
                column if isinstance(own, range) else as_chunked(Take(column, own))
            ).stored()


RemoteColumn.__module__ = "batchloom.io"  # as pickles name it


class _RemoteSequences(Sequences):
    at_hand = False

    def __init__(self, model: Sequences, chunks: Sequence[RemoteColumn]) -> None:
        def lengths() -> Counts:
            return joined([chunk._as_lengths(chunk._stored_sizes()) for chunk in chunks])

        options = model.pad_multiple, model.time_major, model.shift, model.pad_left
        super().__init__(lengths, *options)
        self._places = [(chunk, at) for chunk in chunks for at in chunk._run]
        self._ends = np.concatenate([np.diff(chunk._starts) for chunk in chunks]).cumsum()
        self._source = [(c._set, c._name, c._run, c._changes.get("sample_rate")) for c in chunks]

    def lengths_between(self, first: int, end: int) -> Counts:
        if (place := self._shard_of(first, end)) is None:
            return self.lengths[first:end]
        chunk, number = place
        columns, _opening = chunk._set.opened(number)
        return chunk._as_lengths(sizes_of(columns[chunk._name]))

    def frames_between(self, first: int, end: int) -> int:
        if place := self._shard_of(first, end):
            chunk, number = place
            if (frames := chunk._set.entries[number]["frames"].get(chunk._name)) is not None:
                return int(frames)
        return int(self.lengths[first:end].sum()) if end > first else 0

    def _shard_of(self, first: int, end: int) -> tuple[RemoteColumn, int] | None:
        """The shard that has just these rows, if there is one."""
        at = int(self._ends.searchsorted(first, "right"))
        start = self._ends[at - 1] if at else 0
        is_shard = at < len(self._ends) and (start, self._ends[at]) == (first, end)
        return self._places[at] if is_shard else None


def columns_of(
    base: str, index: Any, names: list[str], store: Store, cache: Cache | None
) -> dict[str, Any]:
    shards = ShardSet(base, index, names, store, cache)
    columns = in_parts(index, lambda name, run: RemoteColumn(shards, name, run, {}))
    return {name: columns[name] for name in names}


def model_of(column: Column) -> Column:
    """A local column in the same form."""
    return column._model() if isinstance(column, RemoteColumn) else column


def _refuse(entries: int) -> NoReturn:
    raise TypeError("only its rows can tell the shapes of remote graphs; give them pad_to")
