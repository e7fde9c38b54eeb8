"""A DataLoader's iterators, with those attributes of torch's that programs and libraries use."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from torch.utils.data.dataloader import _BaseDataLoaderIter

from batchloom import _core
from batchloom._batcher.iterator import BatchIterator, Source
from batchloom.torch._bulk_draws import Runs, bulk_draws, prefetched
from batchloom.torch._check import Checker
from batchloom.torch._fast_path import FastPath
from batchloom.torch._fetcher import DatasetFetcher, Recognised
from batchloom.torch._passes import BulkPass, Pass
from batchloom.torch._recognise.spec import Workers
from batchloom.torch._resume import Progress, without_restart
from batchloom.torch._row_numbers import Rows

BeginPass = Callable[[_core.Cursor | None], Progress]


class FastIterator(BatchIterator, _BaseDataLoaderIter):
    """On the C++ path. It touches the samplers and the generator in the order that torch does."""

    _workers = ()  # there are no processes

    def __init__(
        self, loader: Any, fetcher: DatasetFetcher, known: Recognised | None, begin_pass: BeginPass
    ) -> None:
        self._fetcher, self._begin_pass = fetcher, begin_pass
        progress = begin_pass(None)
        # In a list, since a method as the opener would leave the iterator to the cycle collector.
        self._pass: list[Pass] = []
        self._cursor = progress.cursor
        BatchIterator.__init__(self, partial(_open, self._pass), self._cursor)
        # Torch's own code starts the sampler, draws the base seed and gives its warnings.
        _BaseDataLoaderIter.__init__(self, loader)
        if loader.num_workers:
            _BaseDataLoaderIter._reset(self, loader, True)
        self._batch_sampler, self._prefetch_factor = loader.batch_sampler, loader.prefetch_factor
        self._shutdown = False
        kind = "MultiProcessing" if loader.num_workers else "SingleProcess"
        self._profile_name = f"enumerate(DataLoader)#_{kind}DataLoaderIter.__next__"

        base_seed, verdict = int(self._base_seed), FastPath.of(loader).verdict
        checker = Checker(loader, base_seed, verdict) if verdict and verdict.left else None
        self._emulated: Workers | None = None
        if known is not None and known.spec.start_workers:
            self._emulated = known.spec.start_workers(loader, known.batcher.take, base_seed)
        self._pass.append(self._new_pass(progress, checker))

    @property
    def _num_yielded(self) -> int:
        return self._cursor.step

    @_num_yielded.setter
    def _num_yielded(self, count: int) -> None:
        """The cursor counts, and a new pass has already put it back."""

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        """Begins another pass. Workers keep the dataset as they first saw it."""
        self._shutdown_workers()
        self._fetcher.defer(0)
        progress = self._begin_pass(self._cursor)
        _BaseDataLoaderIter._reset(self, loader, first_iter)
        self._pass.append(self._new_pass(progress, None))
        self._shutdown = False

    def _shutdown_workers(self) -> None:
        """Ends the pass."""
        self._shutdown = True
        while self._pass:
            self._pass.pop().stop()

    def _new_pass(self, progress: Progress, checker: Checker | None) -> Pass:
        sampler, event = self._batch_sampler, self._profile_name
        prefetch = self._num_workers * (self._prefetch_factor or 0)
        if self._emulated is None and (draws := bulk_draws(sampler)) is not None:
            draws = checker.compared_draws(draws, sampler.sampler) if checker else draws
            start = partial(_start_runs, sampler, draws, progress, prefetch)
            bulk = BulkPass(self._fetcher, start, sampler, progress.cursor, event, checker)
            if prefetch:
                bulk.started()
            return bulk
        index_batches = without_restart(self._sampler_iter)
        if checker is not None:
            index_batches = map(checker.note, index_batches)
        if self._emulated is not None:
            return Pass(self._emulated(index_batches), event, checker)
        return Pass(map(self._fetcher.fetch, prefetched(index_batches, prefetch)), event, checker)


class CountingIterator(BatchIterator):
    """Counts the batches of torch's own iterator, and has all of its attributes."""

    def __init__(self, torchs: Any, cursor: _core.Cursor, begin_pass: BeginPass) -> None:
        self._torchs, self._cursor, self._begin_pass = torchs, cursor, begin_pass
        self._unopened = [torchs]
        super().__init__(partial(_pop, self._unopened), cursor)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_torchs"), name)

    def __len__(self) -> int:
        return len(self._torchs)

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        self._begin_pass(self._cursor)
        self._torchs._reset(loader, first_iter)
        self._unopened[:] = [self._torchs]


def fast_iterator(
    loader: Any, begin_pass: BeginPass, *, pinned: bool, opted_in: bool
) -> FastIterator | None:
    """Begins a pass on the C++ path, or gives None if it has to be on torch's."""
    persistent = loader.persistent_workers and loader.num_workers > 0
    # As torch does, it keeps persistent workers in `_iterator`, which Lightning clears.
    if persistent and isinstance(kept := loader._iterator, FastIterator):
        kept._reset(loader)
        return kept
    if persistent and loader._iterator is not None:
        return None
    found = FastPath.of(loader).fetcher(loader, pinned=pinned, opted_in=opted_in)
    if found is None:
        return None
    iterator = FastIterator(loader, *found, begin_pass)
    if persistent:
        loader._iterator = iterator
    return iterator


def _start_runs(sampler: Any, draws: Iterator[Rows], progress: Progress, prefetch: int) -> Runs:
    size = sampler.batch_size
    return Runs(progress.draws(draws, size), size, sampler.drop_last, prefetch)


def _open(current: list[Pass]) -> Source | None:
    return current[0]() if current else None


def _pop(sources: list[Any]) -> Source | None:
    return sources.pop() if sources else None
