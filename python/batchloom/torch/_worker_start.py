"""The parent's side of starting workers: a `worker_init_fn` that brings our plumbing along."""

import multiprocessing
import sys
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from multiprocessing.context import get_spawning_popen
from operator import getitem
from typing import Any

import torch

from batchloom._util.callers import locals_of_caller
from batchloom._workers.channel import WithChannels
from batchloom._workers.generators import States
from batchloom._workers.inbox import Inbox
from batchloom.torch._fast_path import FastPath, Job
from batchloom.torch._worker import Orders, Receipt, Worker

_ITERATORS = ("torch.utils.data.dataloader", "torchdata.stateful_dataloader.stateful_dataloader")


class Notes:
    """What the workers have told. With pinning, torch's thread writes it.

    Attributes:
        latest: By worker, its generators after the last batch that has arrived.
        waiting: By worker, its generators after so many batches, until the iterator takes those.
    """

    def __init__(self, path: FastPath, generators: Sequence[States]) -> None:
        self._path = path
        self.latest = list(generators)
        self.waiting: list[deque[tuple[int, States]]] = [deque() for _ in generators]

    def read(self, batch: Any, note: Receipt) -> None:
        if note.explanation is not None:
            self._path.explanation = note.explanation
        if note.expected is not None and self._path.verdict is not None:
            self._path.verdict.judge(batch, note.expected)
        if note.generators:
            self.latest[note.worker] = {**self.latest[note.worker], **note.generators}
            self.waiting[note.worker].append((note.batches, self.latest[note.worker]))


class WorkerStart:
    """Calls a loader's own `worker_init_fn`, and then takes the worker over.

    Args:
        generators: See `Orders`.
    """

    def __init__(self, loader: Any, generators: Sequence[States] | None = None) -> None:
        self._users: Callable[[int], object] | None = loader.worker_init_fn
        self._path, job, may_prove = FastPath.of(loader), Job.of(loader), True
        if _forks(loader):  # each worker then inherits the proof, and need only check it
            may_prove = self._path.proof_for_a_pass(job) is not None or self._users is not None
            self._path.explanation = self._path.describe(job)
            if self._path.proof is None:
                self._path.fusion.prepare()
        self.notes, meter = Notes(self._path, generators or ()), self._path.meter
        self.inbox = Inbox(self.notes.read, meter=meter)
        check = self._path.verdict.batches if self._path.verdict else 0
        sizes = loader.num_workers, loader.prefetch_factor or 0
        self._orders = Orders(self.inbox.address, *sizes, check, generators, may_prove, meter)

    def __call__(self, number: int) -> None:
        _start(self._users, self._orders, self._path, number)

    def __reduce__(self) -> tuple[Any, ...]:
        """Only a worker that is being started can reach the inbox. Others get the user's own."""
        if get_spawning_popen() is None or locals_of_caller(_ITERATORS, "__init__") is None:
            return getitem, ([self._users], 0)
        return partial, (_start, self._users, self._orders, None)


class StartedBy:
    """A loader, as its iterator sees it while that starts the workers."""

    def __init__(self, loader: Any, start: WorkerStart) -> None:
        self.loader, self.worker_init_fn = loader, start
        context = loader.multiprocessing_context or torch.multiprocessing
        if sys.platform == "linux" and context.Queue.__module__ == "multiprocessing.context":
            self.multiprocessing_context = WithChannels(context)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)


def _start(
    users: Callable[[int], object] | None, orders: Orders, path: FastPath | None, number: int
) -> None:
    if users is not None:
        users(number)
    Worker(number, orders, path or FastPath()).take_over()


def _forks(loader: Any) -> bool:
    context = loader.multiprocessing_context or multiprocessing
    chosen = context.get_start_method(allow_none=True)
    return bool((chosen or multiprocessing.get_all_start_methods()[0]) == "fork")
