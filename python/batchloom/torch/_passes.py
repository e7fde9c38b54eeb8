"""Where the batches of one pass on the C++ path come from.

A pass is called whenever its iterator needs a source, and gives None at its end.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import repeat, starmap
from typing import Any

from torch.autograd import profiler

from batchloom import _core
from batchloom._arrays.keepalive import ChangeCheck
from batchloom._batcher.iterator import Source
from batchloom.torch._bulk_draws import Runs
from batchloom.torch._check import Checker
from batchloom.torch._fetcher import DatasetFetcher
from batchloom.torch._row_numbers import Rows

_NOT_PROFILING = ChangeCheck(partial(getattr, profiler, "_is_profiler_enabled", False), False)


class Pass:
    """Batches that Python makes one by one.

    Args:
        event: What torch's profiler shall call the making of one.
    """

    def __init__(self, batches: Iterator[Any] | None, event: str, checker: Checker | None) -> None:
        self._batches, self._event, self._checker = batches, event, checker
        self._stopped: list[None] = []  # a list, whose length C++ reads cheaply

    def __call__(self) -> Source | None:
        batches, self._batches = self._batches, None
        if batches is None:
            return None
        make = partial(_make, self._stopped, self._event, self._checker)
        return starmap(make, repeat((batches.__next__,)))

    def stop(self) -> None:
        """Ends the source that is open."""
        self._stopped.append(None)


class BulkPass(Pass):
    """Rows that are drawn in bulk. C++ makes a whole run of batches, unless one needs Python.

    Args:
        start: Makes the draws that torch makes as it starts the batch sampler.
    """

    def __init__(
        self,
        fetcher: DatasetFetcher,
        start: Callable[[], Runs],
        batch_sampler: Any,
        cursor: _core.Cursor,
        event: str,
        checker: Checker | None,
    ) -> None:
        super().__init__(None, event, checker)
        self._fetcher, self._sampler, self._cursor = fetcher, batch_sampler, cursor
        self._start = start
        self._runs: Runs | None = None
        self._rows: Rows | None = None  # of the run
        self._first_step = 0
        self._bounds: tuple[int, int] | None = None
        self._resized = False

    def started(self) -> Runs:
        self._runs = self._runs or self._start()
        return self._runs

    def __call__(self) -> Source | None:
        runs = self.started()
        size, done = runs.batch_size, self._cursor.step - self._first_step
        if not self._resized and self._sampler.batch_size != size and runs.resizable:
            self._resized = True
            rest = runs.next() if self._rows is None else self._rows[done * size :]
            self._batches = map(self._fetch, runs.cut_anew(rest, self._sampler))
        if self._resized:
            return super().__call__()
        if self._rows is None or done * size >= len(self._rows):
            self._rows, self._first_step, done = runs.next(), self._cursor.step, 0
            self._bounds = None
            if not len(self._rows):
                return None
        if (source := self._native(self._rows, runs, done)) is not None:
            return source
        fetch = partial(self._fetch, self._rows[done * size : (done + 1) * size].tolist())
        return map(partial(_make, self._stopped, self._event, self._checker), [fetch])

    def _native(self, rows: Rows, runs: Runs, done: int) -> Source | None:
        size = runs.batch_size
        if len(rows) <= size or _NOT_PROFILING.read() or (self._checker and self._checker.active):
            return None
        if (known := self._fetcher.current()) is None:
            return None
        self._bounds = self._bounds or (int(rows.min()), int(rows.max()))
        if self._bounds[0] < 0 or self._bounds[1] >= known.batcher.table.rows:
            return None
        until = [_NOT_PROFILING, ChangeCheck.of(partial(len, self._stopped))]
        if runs.resizable:
            until.append(ChangeCheck.of(partial(getattr, self._sampler, "batch_size")))
        return known.batcher.source(_core.Epoch(_core.Listed(rows, size)), done, until=until)

    def _fetch(self, indices: list[int]) -> Any:
        return self._fetcher.fetch(self._checker.note(indices) if self._checker else indices)


def _make(
    stopped: list[None], event: str, checker: Checker | None, batch: Callable[[], Any]
) -> Any:
    if stopped:
        raise StopIteration
    if checker is not None and checker.active:
        batch = partial(checker.compare, batch)
    if not _NOT_PROFILING.read():
        return batch()
    with profiler.record_function(event):
        return batch()
