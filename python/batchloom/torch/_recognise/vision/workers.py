"""Torch's worker processes, as far as their samples can tell."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import Context, ContextVar
from functools import partial
from itertools import cycle
from typing import Any

import torch

# What `torch.rand` would draw from, in the process that would make the batch at hand.
GENERATOR = ContextVar("GENERATOR", default=torch.default_generator)


class WorkerTeam:
    """Worker n has a generator seeded with the base seed plus n. In each pass they take the batches
    in turns, from worker 0 on, and together stay a fixed number of batches ahead."""

    def __init__(
        self, loader: Any, fetch: Callable[[Any], Any], base_seed: int, *, threads: bool
    ) -> None:
        self._fetch = fetch
        self._depth = loader.num_workers * loader.prefetch_factor
        self._contexts = [Context() for _ in range(loader.num_workers)]
        for number, context in enumerate(self._contexts):
            context.run(GENERATOR.set, torch.Generator().manual_seed(base_seed + number))
        self._results: deque[Callable[[], Any]] = deque()  # of the batches that were handed out
        self._orders: Iterator[tuple[Any, Context]] = iter(())

    def begin_pass(self, index_batches: Iterator[Any]) -> Iterator[Any]:
        # Persistent workers make the batches that a `break` has left, and draw for them.
        while self._results:
            with suppress(Exception):
                self._results.popleft()()
        self._orders = zip(index_batches, cycle(self._contexts))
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
            indices, context = order
            self._results.append(partial(context.run, self._fetch, list(indices)))
