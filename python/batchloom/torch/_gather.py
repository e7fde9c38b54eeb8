"""A DataLoader's pass on the C++ path."""

from collections.abc import Callable, Iterator
from typing import Any

from torch.utils.data._utils.pin_memory import pin_memory

from batchloom import _core
from batchloom._batcher.batcher import Batcher
from batchloom._batcher.iterator import Source
from batchloom._batcher.targets.torch import PINNED, TARGET
from batchloom._batcher.threads import Threads
from batchloom.torch._bulk_draws import Rows, is_row_number
from batchloom.torch._recognise.spec import DatasetSpec, Unsupported

_MOST_CHECKS = 256  # before each batch; past that, checking would cost more than gathering


def batcher_for(
    spec: DatasetSpec, threads: Threads, *, pinned: bool, pools_of: Batcher | None
) -> Batcher:
    # Threads keep the tensors that the dataset had when the pass began, as torch's workers do.
    checked = not threads.look_ahead and (spec.inferred or len(spec.checks) <= _MOST_CHECKS)
    collate = spec.collate
    try:
        return Batcher(
            spec.table,
            PINNED if pinned else TARGET,
            spec.generated,
            threads=threads._replace(look_ahead=threads.look_ahead or spec.private),
            as_list=not spec.by_name,
            # What `collate` adds to the gathered tensors is not pinned yet.
            transform=(lambda batch: _pinned(collate(batch))) if pinned and collate else collate,
            checks=spec.checks if checked else (),
            pools_of=pools_of,
        )
    except TypeError as error:
        raise Unsupported(str(error)) from error


class DatasetFetcher:
    """Makes a dataset's batches natively. It follows the dataset when that changes in mid-epoch,
    and goes over to torch's way if it then can no longer be gathered.

    Args:
        recognise: Gives a batcher for the dataset as it is now, or raises Unsupported.
    """

    def __init__(self, loader: Any, recognise: Callable[[], Batcher], *, pinned: bool) -> None:
        self._dataset, self._collate, self._pinned = loader.dataset, loader.collate_fn, pinned
        self._recognise = recognise
        self._batcher: Batcher | None = recognise()

    def batcher(self) -> Batcher | None:
        if self._batcher is not None and self._batcher.outdated():
            try:
                self._batcher = self._recognise()
            except Unsupported:
                self._batcher = None
        return self._batcher

    def fetch(self, indices: Any) -> Any:
        """One batch. What is not plain row numbers, such as slices, goes to the dataset."""
        if not hasattr(indices, "__getitem__") or isinstance(indices, dict):
            indices = list(indices)
        if len(indices) and is_row_number(indices[0]) and (batcher := self.batcher()):
            return batcher.take(indices)
        fetch_all = getattr(self._dataset, "__getitems__", None)
        samples = fetch_all(indices) if fetch_all else [self._dataset[each] for each in indices]
        return _pinned(self._collate(samples)) if self._pinned else self._collate(samples)


class BulkSources:
    """Opens the sources of a pass whose rows are drawn in bulk, one for each run of batches."""

    def __init__(
        self, fetcher: DatasetFetcher, runs: Iterator[Rows], batch_size: int, cursor: _core.Cursor
    ) -> None:
        self._fetcher, self._runs, self._size, self._cursor = fetcher, runs, batch_size, cursor
        self._rows: Rows | None = None
        self._first_step = 0  # of the run

    def __call__(self) -> Source | None:
        size = self._size
        while self._rows is None or self._done() * size >= len(self._rows):
            self._rows, self._first_step = next(self._runs, None), self._cursor.step
            if self._rows is None:
                return None
        rows, batcher = self._rows, self._fetcher.batcher()
        if batcher and len(rows) > size and 0 <= rows.min() <= rows.max() < batcher.table.rows:
            return batcher.source(_core.Epoch(_core.Listed(rows, size)), self._done())
        starts = range(self._done() * size, len(rows), size)
        return map(self._fetcher.fetch, (rows[first : first + size].tolist() for first in starts))

    def _done(self) -> int:
        return self._cursor.step - self._first_step


def _pinned(batch: Any) -> Any:
    return pin_memory(batch)  # type: ignore[no-untyped-call]
