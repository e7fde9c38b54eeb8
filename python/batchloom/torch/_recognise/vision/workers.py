"""Torch's worker processes, as far as their samples can tell."""

import weakref
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context, ContextVar
from functools import partial
from itertools import cycle
from typing import Any

import torch

from batchloom._batcher.targets.torch import can_pin

# What `torch.rand` would draw from, in the process that would make the batch at hand.
GENERATOR = ContextVar("GENERATOR", default=torch.default_generator)


class WorkerTeam:
    """Worker n has a generator seeded with the base seed plus n. In each pass they take the batches
    in turns, from worker 0 on, and together stay a fixed number of batches ahead.

    Args:
        threads: Whether each worker has one. Otherwise a batch is made when it is asked for.
    """

    def __init__(
        self, loader: Any, fetch: Callable[[Any], Any], base_seed: int, *, threads: bool
    ) -> None:
        self._fetch = fetch
        self._depth = loader.num_workers * loader.prefetch_factor
        start = _on_this_device() if loader.pin_memory and can_pin() else None
        self._workers = [
            _Worker(
                base_seed + number, ThreadPoolExecutor(1, "batchloom", start) if threads else None
            )
            for number in range(loader.num_workers)
        ]
        self._results: deque[Callable[[], Any]] = deque()  # of the batches that were handed out
        self._orders: Iterator[tuple[Any, _Worker]] = iter(())

    def begin_pass(self, index_batches: Iterator[Any]) -> Iterator[Any]:
        # Persistent workers make the batches that a `break` has left, and draw for them.
        while self._results:
            with suppress(Exception):
                self._results.popleft()()
        self._orders = zip(index_batches, cycle(self._workers))
        for _ in range(self._depth):
            self._hand_out()
        return self

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        if not self._results:
            raise StopIteration
        self._hand_out()
        return self._results.popleft()()

    def _hand_out(self) -> None:
        if (order := next(self._orders, None)) is not None:
            indices, worker = order
            self._results.append(worker.begin(partial(self._fetch, list(indices))))


class _Worker:
    def __init__(self, seed: int, thread: ThreadPoolExecutor | None) -> None:
        self._context, self._thread = Context(), thread
        self._context.run(GENERATOR.set, torch.Generator().manual_seed(seed))
        if thread:
            weakref.finalize(self, thread.shutdown, wait=False, cancel_futures=True)

    def begin(self, task: Callable[[], Any]) -> Callable[[], Any]:
        """Returns a function that gives the result. Tasks run in the order in which they came."""
        if self._thread:
            with suppress(RuntimeError):  # it takes no task once the main thread has returned
                return self._thread.submit(self._context.run, task).result
        return partial(self._context.run, task)


def _on_this_device() -> Callable[[], None]:
    """A new thread would pin memory through the first GPU, and take some of its memory."""
    if hasattr(torch, "accelerator"):
        return partial(torch.accelerator.set_device_index, torch.accelerator.current_device_index())
    return partial(torch.cuda.set_device, torch.cuda.current_device())
