"""The Map columns of a pass: their rows are seeded, made here or by workers, and handed over."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from batchloom import _core
from batchloom._batcher.batcher import Batch, Batcher
from batchloom._batcher.map_job import Collated, MapJob, Task
from batchloom._batcher.targets.target import Target
from batchloom._measure.meter import Meter
from batchloom._schema.fields import Field
from batchloom._schema.sizes import Counts
from batchloom._util.checks import naming
from batchloom._util.seeds import FOR_COLLATE
from batchloom._workers.processes import TASKS_AHEAD, ResultLostError, WorkerDiedError, Workers
from batchloom.columns import WHOLE, MapRows, Stacked, Table
from batchloom.plans import Traits


class MapColumns:
    """A table's Map columns, and which of their rows each row of the table is."""

    def __init__(self, table: Table, traits: Traits, *, static: bool) -> None:
        self._table = table
        stored = table.stored_rows()
        self._row_maps = [stored[name] for name in table.maps]
        # The lines of a stream are cut from one augmentation of each row, wherever they fall.
        repeats = traits.weighs_parts or traits.weighs_rows or traits.repeats_rows
        self._repeats = repeats and not traits.reads_offsets
        for column in table.maps.values():
            with naming(f"column {column.name!r}"):
                _require_fit(column, traits, static=static)

    def begin(
        self, epoch: _core.Epoch, seed: int, number: int, workers: int, meter: Meter | None
    ) -> "MapPass":
        """A pass over the epoch that has this number."""
        job = MapJob(list(self._table.maps.values()), meter)
        return MapPass(job, partial(self._task, epoch, seed, number), epoch, workers)

    def _task(self, epoch: _core.Epoch, seed: int, number: int, step: int) -> Task:
        selection = _core.Selection(epoch, step)
        rows, source = selection.rows, self._table.source_rows
        turns = None if self._turns is None else self._turns[rows]
        seeded = rows if source is None else source[rows]
        seeds = selection.row_seeds(seed, number, seeded, turns, self._repeats)
        own = [(rows if each is None else each[rows]).tolist() for each in self._row_maps]
        return Task(selection, own, np.vstack([seeds, selection.batch_seed(FOR_COLLATE)]))

    @cached_property
    def _turns(self) -> Counts | None:
        """For each row of a subset, how often its source row has come before. None if none has."""
        if (source := self._table.source_rows) is None:
            return None
        order = source.argsort(kind="stable")
        rising = source[order]
        turns = np.empty_like(order)
        turns[order] = np.arange(len(order)) - np.searchsorted(rising, rising)
        return turns if turns.any() else None


def _require_fit(column: MapRows, traits: Traits, *, static: bool) -> None:
    if column.collate is not None:
        if column.ragged and not traits.whole_rows:
            raise ValueError(
                "collate gets whole rows, but the plan may cut or pack them; leave out collate, or "
                "use a plan of whole rows"
            )
    elif static and (unknown := column.lengths.keys() - column.ragged.keys()):
        raise ValueError(
            f"static=True cannot fix the shape of {min(unknown)!r}; give Map its lengths"
        )


class MapPass:
    """Makes the Map columns' share of each batch of one pass.

    Its workers start with the first batch and end with the last, so each pass sees the items and
    the function as they are then, just as it would without workers.
    """

    def __init__(
        self, job: MapJob, task: Callable[[int], Task], epoch: _core.Epoch, workers: int
    ) -> None:
        self._job, self._task, self._epoch, self._count = job, task, epoch, workers
        self._workers: Workers | None = None

    def batches(
        self, batcher: Batcher, first_step: int, transform: Callable[[Any], Any] | None
    ) -> "MapBatches":
        """Whole batches from this step on. `batcher` makes the other columns' keys."""
        return MapBatches(self, batcher, self._epoch, first_step, transform)

    def start(self, step: int) -> Workers | None:
        """Its workers, if it has any, for the steps from this one on."""
        if self._count and (self._workers is None or not self._workers.usable):
            self._count = min(self._count, self._epoch.steps - step)
            self._workers = Workers(self._job, self._count, self._job.meter)
        return self._workers

    def make(self, step: int, end: int) -> list[Any]:
        """One value for each column. Workers go on to the later steps before `end`."""
        if (workers := self.start(step)) is None:
            return self._job(self._task(step))
        try:
            self._submit(workers, range(step, min(step + self._count * TASKS_AHEAD + 1, end)))
            made: list[Any] = workers.result(step)
        except ResultLostError:  # a later batch has ended the worker, and will say so in its turn
            made = self._job(self._task(step))
        except WorkerDiedError as error:
            raise RuntimeError(
                f"{error} before it had made the rows {self._task(step).rows[0]!s:.200}; run with "
                "workers=0 to see whether a row crashes, and check for a lack of memory"
            ) from None
        finally:
            if step + 1 == self._epoch.steps:
                workers.close()
        return made

    def _submit(self, workers: Workers, steps: range) -> None:
        for step in (each for each in steps if each not in workers):
            try:
                task = self._task(step)
            except Exception:
                if step == steps.start:
                    raise
                return  # it will fail again in its turn
            workers.submit(step, task)


class MapBatches:
    """A source for a `BatchIterator`: the native columns' batches, joined by the Maps' keys."""

    reopens = True

    def __init__(
        self,
        maps: MapPass,
        batcher: Batcher,
        epoch: _core.Epoch,
        first_step: int,
        transform: Callable[[Any], Any] | None,
    ) -> None:
        self._maps, self._batcher, self._transform = maps, batcher, transform
        self._end = batcher.end(epoch)
        self._steps = iter(range(first_step, self._end))
        self._native = batcher.batches(epoch, first_step) if batcher.fields else None
        self._hand_over = _HandOver(batcher.target)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        # First, so that no thread runs as workers fork.
        made = self._maps.make(next(self._steps), self._end)
        batch = self._joined(made, {} if self._native is None else next(self._native))
        return batch if self._transform is None else self._transform(batch)

    def _joined(self, made: list[Any], native: Batch) -> Any:
        """The Maps' values and the native batch as one, with keys in the order of the columns."""
        table = self._batcher.table
        values = {
            name: self._hand_over(name, value) for name, value in zip(table.maps, made, strict=True)
        }
        if list(table.columns) == [WHOLE]:
            value = values[WHOLE]
            if not native:
                return value
            if not isinstance(value, Mapping):
                raise TypeError(
                    f"the Map's batch is a {type(value).__name__}, which has no room for the key "
                    f"{next(iter(native))!r}; return a dict, or give the Map a name, as in "
                    "{'sample': Map(...)}"
                )
        batch: Batch = {}
        for name, keys in self._batcher.keys:
            own = {key: native[key] for key in keys}
            if name is not None and name in values:
                own = values[name] if isinstance(values[name], Mapping) else {name: values[name]}
            for key, value in own.items():
                if key in batch:
                    raise ValueError(f"the batch would have two keys {key!r}; rename the Map's")
                batch[key] = value
        return batch


class _HandOver:
    """Turns a Map's share of a batch into the target's arrays."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._exporters: dict[Field, _core.Exporter] = {}

    def __call__(self, name: str, made: Any) -> Any:
        if isinstance(made, Collated):
            return self._target.collated(made.batch)
        if isinstance(made, dict):
            return {key: self._array(key, value) for key, value in made.items()}
        return tuple(self._array(f"{name}[{at}]", value) for at, value in enumerate(made))

    def _array(self, key: object, value: Any) -> Any:
        if not isinstance(value, Stacked):
            return value
        field = Field(str(key), value.dtype, value.values.ndim)
        if field not in self._exporters:
            with naming(f"column {key!r}"):
                self._exporters[field] = self._target.exporter(field)
        return self._exporters[field].adopt(value.values)
