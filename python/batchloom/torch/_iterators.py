"""A DataLoader's iterators. Each is one of torch's, with the attributes that programs use."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch.autograd import profiler
from torch.utils import data
from torch.utils.data.dataloader import (
    _BaseDataLoaderIter,
    _MultiProcessingDataLoaderIter,
    _SingleProcessDataLoaderIter,
)

from batchloom import _core
from batchloom._batcher.iterator import AnyBatchSource, BatchIterator
from batchloom._batcher.targets.torch import can_pin
from batchloom.torch._bulk_draws import BulkDraws, bulk_draws, quick_batches
from batchloom.torch._bulk_pass import PROFILE_NAME, BulkPass
from batchloom.torch._fast_path import FastPath, Job, is_disabled
from batchloom.torch._fetchers import Fetcher, IterableFetcher, MapFetcher, is_torchs
from batchloom.torch._progress import Progress
from batchloom.torch._worker_start import StartedBy, WorkerStart

BeginPass = Callable[[_core.Cursor | None], Progress]


class _Lean(_BaseDataLoaderIter):
    """Comes between torch's iterators and their base class, and spares them some work."""

    def __init__(self, loader: Any) -> None:
        super().__init__(loader)
        self._draw_quickly()

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        super()._reset(loader, first_iter)
        self._draw_quickly()

    def _draw_quickly(self) -> None:
        if (quick := quick_batches(self._index_sampler)) is not None and not is_disabled():
            self._sampler_iter = quick

    def __next__(self) -> Any:
        """Without torch's event for the profiler, which costs as much as a small batch."""
        usual = self._IterableDataset_len_called is None and self._sampler_iter is not None
        if not usual or profiler._is_profiler_enabled:
            return super().__next__()
        batch: Any = self._next_data()
        self._num_yielded += 1
        return batch


class BulkIterator(BatchIterator, _BaseDataLoaderIter):
    """Iterates over a proven dataset in C++, and touches torch's samplers as torch would."""

    def __init__(
        self, loader: Any, fetcher: MapFetcher, draws: BulkDraws, begin_pass: BeginPass
    ) -> None:
        self._dataset_fetcher, self._draws, self._begin_pass = fetcher, draws, begin_pass
        progress = begin_pass(None)
        self._cursor = progress.cursor
        # In a list, since a method as the opener would leave the iterator to the cycle collector.
        self._pass = [BulkPass(fetcher, loader.batch_sampler, draws, progress)]
        BatchIterator.__init__(self, partial(_open, self._pass), self._cursor)
        with progress.starting():  # torch's own code draws the base seed, and gives its warnings
            _BaseDataLoaderIter.__init__(self, loader)
        self._profile_name = PROFILE_NAME

    @property
    def _num_yielded(self) -> int:
        return self._cursor.step

    @_num_yielded.setter
    def _num_yielded(self, count: int) -> None:
        """The cursor counts, and a new pass has already put it back."""

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        self._pass[0].stop()
        progress = self._begin_pass(self._cursor)
        _BaseDataLoaderIter._reset(self, loader, first_iter)
        self._pass[0] = BulkPass(self._dataset_fetcher, loader.batch_sampler, self._draws, progress)


class PlainIterator(_SingleProcessDataLoaderIter, _Lean):
    """torch's iterator without workers, around our fetcher."""

    def __init__(self, loader: Any, fetcher: Fetcher | None, begin_pass: BeginPass) -> None:
        self._begin_pass, self._progress = begin_pass, begin_pass(None)
        self._drawn = 0
        with self._progress.starting():
            super().__init__(loader)
        self._profile_name = PROFILE_NAME
        if is_torchs(self._dataset_fetcher) and not is_disabled():
            self._dataset_fetcher = fetcher or fetcher_like(self._dataset_fetcher, loader)

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        self._progress, self._drawn = self._begin_pass(None), 0
        super()._reset(loader, first_iter)

    def _next_index(self) -> Any:
        indices = next(self._sampler_iter)
        self._drawn += 1
        return indices

    def _next_data(self) -> Any:
        try:
            batch = super()._next_data()  # type: ignore[no-untyped-call]
        except StopIteration:
            self._progress.ended = True
            raise
        except Exception:
            self._progress.cursor.step = self._drawn
            raise
        self._progress.cursor.step = self._drawn
        return batch


# Of each iterator with workers. In a cycle, the collector might close them before it stops those.
_QUEUES: dict[int, object] = {}


class WorkerIterator(_MultiProcessingDataLoaderIter, _Lean):
    """torch's iterator with workers, which `start` takes over."""

    _start, _shutdown = None, True  # for `__del__`, if `__init__` fails before there are workers

    def __init__(self, loader: Any, start: WorkerStart | None) -> None:
        self._start = start
        super().__init__(loader if start is None else StartedBy(loader, start))
        _QUEUES[id(self)] = self._index_queues, self._worker_result_queue
        self._profile_name = "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"

    def _shutdown_workers(self) -> None:
        super()._shutdown_workers()
        _QUEUES.pop(id(self), None)
        if self._start is not None and self._shutdown:
            self._start.inbox.close()


ADVANCING = (_BaseDataLoaderIter, _Lean, BulkIterator)  # the classes with a `__next__`


def iterator_without_workers(loader: Any, base: Any, begin_pass: BeginPass) -> Any:
    """`base` is the class whose way of drawing indices the loader has, unless it overrides it."""
    if is_disabled() or isinstance(loader.dataset, data.IterableDataset) or loader.timeout:
        return PlainIterator(loader, None, begin_pass)
    fetcher = map_fetcher(loader, Job.of(loader, pinned=pins(loader)))
    usual = type(loader)._index_sampler is base._index_sampler
    draws = bulk_draws(loader.batch_sampler) if fetcher.proof and usual else None
    if draws is None:
        return PlainIterator(loader, fetcher, begin_pass)
    fetcher.in_bulk = True
    fetcher.explain()
    return BulkIterator(loader, fetcher, draws, begin_pass)


def map_fetcher(loader: Any, job: Job) -> MapFetcher:
    """The fetcher of a map-style dataset, for a pass that begins now in this process."""
    path = FastPath.of(loader)
    fetcher = MapFetcher(path, job, path.proof_for_a_pass(job))
    fetcher.begin()
    return fetcher


def fetcher_like(torchs: Any, loader: Any) -> Fetcher:
    """A fetcher of ours that goes on where one of torch's stands."""
    job = Job(torchs.dataset, torchs.collate_fn, torchs.auto_collation, pinned=pins(loader))
    if not isinstance(job.dataset, data.IterableDataset):
        return map_fetcher(loader, job)
    fetcher = IterableFetcher(FastPath.of(loader), job, torchs)
    fetcher.begin()
    return fetcher


def pins(loader: Any) -> bool:
    return bool(loader.pin_memory) and can_pin()


def _open(current: list[BulkPass]) -> AnyBatchSource | None:
    return current[0]()
