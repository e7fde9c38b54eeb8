"""What the calling process or a worker does for one batch of a table's Map columns."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchloom import _core
from batchloom._util.seeds import GlobalGenerators, new_rng
from batchloom.columns._map.rows import MapRows

_FOR_COLLATE = 0  # the purpose of a batch's seed; transform.py has the other


class Task(NamedTuple):
    """One batch to make."""

    selection: _core.Selection
    rows: list[list[int]]  # of each column
    seeds: NDArray[np.uint64]  # one for each entry, and a last for `collate`

    @classmethod
    def of(cls, selection: _core.Selection, rows: list[list[int]], seeds: Any) -> "Task":
        return cls(selection, rows, np.vstack([seeds, selection.batch_seed(_FOR_COLLATE)]))


class Collated(NamedTuple):
    """What a user's `collate` has returned."""

    batch: Any


class MapJob:
    """Makes a task's rows, each under its own seed, and gives one value for each column."""

    def __init__(self, columns: Sequence[MapRows]) -> None:
        self._columns = columns
        # By column, the rows of the last batch whose lanes may go on in the next.
        self._in_lanes: list[dict[int, Any]] = [{} for _ in columns]

    def __call__(self, task: Task) -> list[Any]:
        while True:
            generators = GlobalGenerators()
            with generators.borrowed():
                made = [self._batch(at, task, generators) for at in range(len(self._columns))]
            if generators.complete:
                return made
            self._in_lanes = [{} for _ in self._columns]  # a row has drawn from torch unseeded

    def _batch(self, at: int, task: Task, generators: GlobalGenerators) -> Any:
        column, rows, samples = (
            self._columns[at],
            task.rows[at],
            self._samples(at, task, generators),
        )
        if column.collate is None:
            return column.stacked(samples, rows, task.selection)
        listed = list(samples)
        generators.seed(task.seeds[-1])
        return Collated(column.collated(listed, rows))

    def _samples(self, at: int, task: Task, generators: GlobalGenerators) -> Iterator[Any]:
        """Each entry's row. Entries with one seed are windows of a row, or filler, and share it."""
        column, names, in_lanes = (
            self._columns[at],
            task.seeds[:-1, 0].tolist(),
            task.selection.in_lanes,
        )
        last_entries = {name: entry for entry, name in enumerate(names)}
        kept = {name: row for name, row in self._in_lanes[at].items() if name in last_entries}
        for entry, (name, row, seed) in enumerate(
            zip(names, task.rows[at], task.seeds, strict=False)
        ):
            if name not in kept:
                generators.seed(seed)
                kept[name] = column.make(row, new_rng(seed))
            yield kept[name] if in_lanes or entry < last_entries[name] else kept.pop(name)
        self._in_lanes[at] = kept
