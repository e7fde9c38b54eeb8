"""What the calling process or a worker does for one batch of a table's Map columns."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchloom import _core
from batchloom._measure.meter import Meter
from batchloom._measure.stages import COLLATING, LOADING
from batchloom._util.seeds import GlobalGenerators, new_rng, with_global_generators
from batchloom.columns import MapRows

_Kept = dict[int, Any]  # rows that have been made, by the first word of their seed


class Task(NamedTuple):
    """One batch to make."""

    selection: _core.Selection
    rows: list[list[int]]  # of each column
    seeds: NDArray[np.uint64]  # one for each entry, and a last for `collate`


class Collated(NamedTuple):
    """What a user's `collate` has returned."""

    batch: Any


class MapJob:
    """Makes a task's rows, each under its own seed, and gives one value for each column."""

    def __init__(self, columns: Sequence[MapRows], meter: Meter | None = None) -> None:
        self._columns, self.meter = columns, meter
        # By column, the rows of the last batch whose lanes may go on in the next.
        self._in_lanes: list[_Kept] = [{} for _ in columns]

    def __call__(self, task: Task) -> list[Any]:
        made, self._in_lanes = with_global_generators(partial(self._batches, task))
        return made

    def _batches(self, task: Task, generators: GlobalGenerators) -> tuple[list[Any], list[_Kept]]:
        """Each column's value, and the rows that it keeps."""
        made, kept = [], [dict(each) for each in self._in_lanes]
        for column, rows, own in zip(self._columns, task.rows, kept, strict=True):
            samples = _samples(column, rows, task, generators, own)
            collate: Callable[..., Any] = _collated
            if self.meter is not None:
                samples = map(self.meter.timed(LOADING, next), repeat(samples))
                collate = self.meter.timed(COLLATING, collate)
            made.append(collate(column, rows, task, generators, samples))
        return made, kept


def _collated(
    column: MapRows, rows: list[int], task: Task, generators: GlobalGenerators, samples: Any
) -> Any:
    if column.collate is None:
        return column.stacked(samples, rows, task.selection)
    listed = list(samples)
    generators.seed(task.seeds[-1])
    return Collated(column.collated(listed, rows))


def _samples(
    column: MapRows, rows: list[int], task: Task, generators: GlobalGenerators, kept: _Kept
) -> Iterator[Any]:
    """Each entry's row. Entries with one seed are windows of a row, or filler, and share it."""
    names, in_lanes = task.seeds[:-1, 0].tolist(), task.selection.in_lanes
    last_entries = {name: entry for entry, name in enumerate(names)}
    for name in kept.keys() - last_entries.keys():
        del kept[name]
    for entry, (name, row, seed) in enumerate(zip(names, rows, task.seeds, strict=False)):
        goes_on = in_lanes or entry < last_entries[name]
        if name not in kept:
            generators.seed(seed)
            sample = column.make(row, new_rng(seed))
            kept[name] = column.kept(sample) if goes_on else sample
        yield kept[name] if goes_on else kept.pop(name)
