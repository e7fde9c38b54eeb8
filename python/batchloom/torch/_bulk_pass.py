"""One pass whose indices are drawn in bulk, and whose batches C++ makes with no Python frame."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from torch.autograd import profiler

from batchloom import _core
from batchloom._arrays.keepalive import ChangeCheck
from batchloom._batcher.iterator import AnyBatchSource
from batchloom.torch._bulk_draws import BulkDraws, can_resize_under_drop_last
from batchloom.torch._check import compared_draws
from batchloom.torch._fetchers import MapFetcher
from batchloom.torch._progress import Progress
from batchloom.torch._recognise.gatherer import pinned_batch
from batchloom.torch._row_numbers import Rows

PROFILE_NAME = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"

_NOT_PROFILING = ChangeCheck(partial(getattr, profiler, "_is_profiler_enabled", False), False)


class BulkPass:
    """Called whenever its iterator needs a source of batches. It gives None at its end."""

    def __init__(
        self, fetcher: MapFetcher, batch_sampler: Any, draws: BulkDraws, progress: Progress
    ) -> None:
        self._fetcher, self._sampler, self._draws = fetcher, batch_sampler, draws
        self._progress, self._step = progress, 0
        self._pieces: Iterator[Rows] | None = None
        self._pending: Rows = np.empty(0, np.int64)  # as of `_step`
        self._exhausted = False
        self._size, self._drop_last, self._resizable = 0, False, True
        self._stopped: list[None] = []  # a list, whose length C++ reads cheaply

    def __call__(self) -> AnyBatchSource | None:
        run = self._next_run()
        if not len(run):
            return None
        proof = self._fetcher.proof
        if proof is None or self._fetcher.is_checked or _NOT_PROFILING.read():
            return map(self._in_python, [run[: self._size]])
        until = [_NOT_PROFILING, ChangeCheck(partial(len, self._stopped), 0)]
        if self._resizable:
            until.append(ChangeCheck.of(partial(getattr, self._sampler, "batch_size")))
        size = min(self._size, len(run))
        return _core.GatherSource(
            proof.gatherer, run, size, self._draws.listed, tuple(until), self._in_python
        )

    def stop(self) -> None:
        """Ends the source that is open."""
        self._stopped.append(None)

    def _next_run(self) -> Rows:
        """As many batches as can be delivered before torch's sampler would draw again."""
        if self._pieces is None:
            self._pieces = self._start()
        step = self._progress.cursor.step
        self._pending, self._step = self._pending[(step - self._step) * self._size :], step
        if self._resizable:
            self._size = self._sampler.batch_size
        pieces, count = [self._pending] if len(self._pending) else [], len(self._pending)
        while count < self._size and not self._exhausted:
            if (rows := next(self._pieces, None)) is None:
                self._exhausted = True
            else:
                pieces.append(rows)
                count += len(rows)
        if pieces:
            self._pending = np.concatenate(pieces) if len(pieces) > 1 else pieces[0]
        whole = count if self._exhausted and not self._drop_last else count - count % self._size
        return self._pending[:whole]

    def _start(self) -> Iterator[Rows]:
        self._size, self._drop_last = self._sampler.batch_size, self._sampler.drop_last
        self._resizable = not self._drop_last or can_resize_under_drop_last()
        pieces, verdict = self._draws.of_a_pass(), self._fetcher.path.verdict
        if verdict is not None and self._fetcher.is_checked:
            pieces = compared_draws(pieces, self._sampler, self._draws.as_indices, verdict)
        return self._progress.draws(pieces, self._size, self._draws.as_indices)

    def _in_python(self, draws: Rows) -> Any:
        if not _NOT_PROFILING.read():
            return self._fetch(draws)
        with profiler.record_function(PROFILE_NAME):
            return self._fetch(draws)

    def _fetch(self, draws: Rows) -> Any:
        batch = self._fetcher.fetch(self._draws.as_indices(draws))
        return pinned_batch(batch) if self._fetcher.job.pinned else batch
