"""Batches whose rows a plan chooses, and which the trainer's own collator makes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils import data

from batchloom import _core
from batchloom._sampler.position import EpochRun
from batchloom._sampler.ranks import RankInfo, Ranks
from batchloom._sampler.report import Report, make_report
from batchloom._sampler.sampler import Sampler
from batchloom._sampler.state import load_state, state_of
from batchloom._schema.sizes import DataSizes
from batchloom._util.seeds import (
    FOR_COLLATE,
    GlobalGenerators,
    Seed,
    seed_from,
    with_global_generators,
)
from batchloom._util.terminal import StatusLine
from batchloom.plans import Plan, traits_of
from batchloom.transformers._batches import Inputs
from batchloom.transformers._budgets import Budgets
from batchloom.transformers._inputs import Batch

_MEASURED_AT_ONCE = 256  # rows


class _Task(NamedTuple):
    rows: Sequence[int]
    seed: Seed  # of the global generators
    filler: bool = False


class _Work(data.Dataset[Any]):
    """Fetches a task's rows and calls a function on them, with the global generators seeded.

    A collator that masks at random then repeats itself on any number of workers, and on resuming.
    """

    def __init__(self, dataset: Any, function: Callable[[list[Any]], Any]) -> None:
        self._dataset, self._function = dataset, function

    def __getitem__(self, task: _Task) -> tuple[_Task, Any]:
        return task, with_global_generators(partial(self._result, task))

    def _result(self, task: _Task, generators: GlobalGenerators) -> Any:
        generators.seed(task.seed)
        fetch = getattr(self._dataset, "__getitems__", None)
        rows = fetch(list(task.rows)) if fetch else [self._dataset[row] for row in task.rows]
        # Collators often take keys out of their rows, and each row is collated more than once.
        return self._function([dict(row) if type(row) is dict else row for row in rows])

    def loader(self, tasks: Any, **options: Any) -> data.DataLoader[Any]:
        own = torch.Generator()  # or each pass would draw from the global one
        return data.DataLoader(self, None, sampler=tasks, collate_fn=list, generator=own, **options)


class _Steps:
    """The tasks of the pass that is under way."""

    run: EpochRun

    def __iter__(self) -> Iterator[_Task]:
        run = self.run
        for step in range(run.cursor.step, run.epoch.steps):
            rows, filler = run.epoch.rows(step, run.rank)
            yield _Task(rows, _core.Selection(run.epoch, step).batch_seed(FOR_COLLATE), filler)


class CollatedLoader:
    """A loader of `Inputs` that a collator makes. Its position is kept as a `Loader`'s is.

    Args:
        dataset: One that gives a row for a number, or a tuple of them to mix.
        main_input: The key of a batch that budgets apply to, unless the plan names others.
        count_targets: From a batch and its number of rows, to what its loss is the mean over.
        options: Those of torch's `DataLoader`.
    """

    def __init__(
        self,
        dataset: Any,
        collator: Callable[[list[Any]], Batch],
        plan: Plan,
        *,
        seed: int,
        ranks: RankInfo,
        main_input: str,
        count_targets: Callable[[Batch, int], int],
        options: Mapping[str, Any],
    ) -> None:
        parts = dataset if isinstance(dataset, tuple) else None
        joined: Any = data.ConcatDataset(parts) if parts else dataset
        self.rows = len(joined)
        sizes = DataSizes(self.rows)
        if parts:
            sizes.part_sizes["parts"] = list(map(len, parts))
        work, self._budgets = _Work(joined, collator), None
        if traits_of(plan).needs_lengths and self.rows:
            self._budgets = Budgets(plan, collator, work[_Task([0], seed_from(0))][1], main_input)
            shapes = _measured(_Work(joined, self._budgets.shapes_of), self.rows, options)
            self._sampler = self._budgets.sampler(shapes, sizes, seed, Ranks(*ranks))
        else:
            self._sampler = Sampler(plan, sizes, seed, Ranks(*ranks))
        self._main_input, self._count_targets = main_input, count_targets
        self._steps = _Steps()
        self._loader = work.loader(self._steps, **options)

    def __len__(self) -> int:
        return self._sampler.steps(self._sampler.ranks.world_size)

    def __iter__(self) -> Iterator[Inputs]:
        self._sampler.begin(run := EpochRun())
        self._steps.run = run
        for task, batch in self._loader:
            run.cursor.advance()
            if self._budgets:
                self._budgets.require_kept(batch)
            inputs = Inputs(batch)
            inputs.repeats = task.filler
            if not task.filler:
                inputs.samples, inputs.tokens = len(task.rows), _tokens(batch, self._main_input)
                inputs.targets = self._count_targets(batch, inputs.samples)
            yield inputs

    def seek(self, epoch: int, step: int) -> None:
        self._sampler.seek(epoch, step)

    def state_dict(self) -> dict[str, Any]:
        return state_of(self._sampler)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        load_state(self._sampler, state)

    def report(self) -> Report:
        return make_report(self._sampler)


def _measured(work: _Work, rows: int, options: Mapping[str, Any]) -> Any:
    """What `work` gives for all rows, joined."""
    firsts = range(0, rows, _MEASURED_AT_ONCE)
    tasks = [_Task(range(rows)[at : at + _MEASURED_AT_ONCE], seed_from(at)) for at in firsts]
    found = []
    with StatusLine(delay=1) as status:
        for task, shapes in work.loader(tasks, **{**options, "pin_memory": False}):
            status.show(f"measuring the collator's sequences: {task.rows[0]:,} of {rows:,} rows")
            found.append(shapes)
    return np.concatenate(found)


def _tokens(batch: Batch, main_input: str) -> int:
    if "attention_mask" in batch:
        return int(batch["attention_mask"].sum())
    return int(batch[main_input].numel()) if torch.is_tensor(batch.get(main_input)) else 0
