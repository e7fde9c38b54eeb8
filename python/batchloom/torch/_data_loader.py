from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from operator import itemgetter, methodcaller
from typing import Any, TypeVar

import torch
from torch.utils import data

from batchloom import _core
from batchloom._batcher.batcher import Batcher
from batchloom._batcher.iterator import BatchIterator, Source
from batchloom._batcher.targets.torch import can_pin, warn_of_no_pinning
from batchloom._batcher.threads import Threads
from batchloom._util.cores import available_threads
from batchloom.torch._bulk_draws import bulk_draws, prefetched, runs_of_batches
from batchloom.torch._gather import BulkSources, DatasetFetcher, batcher_for
from batchloom.torch._recognise import spec_of
from batchloom.torch._recognise.datasets import signature
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._resume import PassProgress, ResumeState

_Sample = TypeVar("_Sample")
_NOT_PICKLED = ("_latest", "_cores", "_unpickled")


class DataLoader(data.DataLoader[_Sample]):
    """Torch's DataLoader, with the same arguments, batches and use of the random generator.

    It gathers in C++ from tensors, `TensorDataset`, `Subset`, `ConcatDataset` and `StackDataset`,
    nested in any way, and from any dataset with a method `__batchloom_columns__()`. That returns
    arrays or tensors, nested in tuples, lists or dicts as a sample's values are, or None to
    decline. `num_workers` above 0 then means threads that look ahead, not processes.

    Anything else takes torch's own path. `explain()` says which runs, and why.
    """

    _latest: tuple[object, Batcher] | None = None  # to use again, or at least its pools
    _workers_seeded = False

    def __iter__(self) -> Any:
        progress = self._resume.begin_pass()
        try:
            fetcher = self._fetcher(self.num_workers, pinned=self.pin_memory and can_pin())
        except Unsupported:
            return _Iterator(_once(super().__iter__()), progress.cursor, self)
        return _Iterator(self._sources(fetcher, progress), progress.cursor, self)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in _NOT_PICKLED}
        return {**state, "_resume": self._resume.portable()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        position = vars(self).pop("_resume", None)  # which the first release did not keep
        if position is not None:
            vars(self)["_unpickled"] = position

    def explain(self) -> str:
        """Which path the next pass takes, and why."""
        try:
            batcher = self._batcher(self.num_workers, pinned=False)
        except Unsupported as reason:
            return f"torch's own path: {reason}"
        unused = (
            "; worker_init_fn is not called" if self.worker_init_fn and self.num_workers else ""
        )
        if bulk_draws(self.batch_sampler) is None:
            return f"C++ gather, of indices that a Python sampler gives a batch at a time{unused}"
        ahead = ""
        if self.num_workers and batcher.looks_ahead:
            ahead = ", on threads that look ahead if batches are large"
        elif self.num_workers:
            ahead = ", only when asked, since a tensor is pinned or this torch may move it"
        return f"C++ gather, of indices drawn in bulk{ahead}{unused}"

    def state_dict(self) -> dict[str, Any]:
        """The position after the last delivered batch. An iterable dataset has none."""
        if isinstance(self.dataset, data.IterableDataset):
            return {}
        return self._resume.state_dict(self._length())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from `state`, without loading the batches before it."""
        if not isinstance(self.dataset, data.IterableDataset):
            self._resume.load_state_dict(state, self._length())

    def as_stock(self) -> data.DataLoader[Any]:
        """A plain torch DataLoader whose dataset gathers in C++.

        For `Accelerator.prepare` and others that rebuild a loader from its parts.
        """
        try:
            self._batcher(self.num_workers, pinned=False)
        except Unsupported as reason:
            raise TypeError(f"this loader does not gather in C++: {reason}") from None
        return data.DataLoader(
            _GatheringDataset(self),
            batch_sampler=self.batch_sampler,
            collate_fn=itemgetter(0),
            generator=self.generator,
            pin_memory=self.pin_memory,
        )

    @cached_property
    def _resume(self) -> ResumeState:
        # Not in __setstate__, when a sampler that refers to the loader may not be whole yet.
        sampler = self.sampler if self.batch_sampler is None else self.batch_sampler
        return ResumeState(sampler, vars(self).pop("_unpickled", None))

    @cached_property
    def _cores(self) -> int:
        return available_threads()

    @property
    def _index_sampler(self) -> Any:
        return self._resume

    def _length(self) -> int | None:
        try:
            return len(self)
        except TypeError:
            return None

    def _fetcher(self, workers: int, *, pinned: bool) -> DatasetFetcher:
        return DatasetFetcher(self, partial(self._batcher, workers, pinned=pinned), pinned=pinned)

    def _batcher(self, workers: int, *, pinned: bool) -> Batcher:
        if isinstance(self.dataset, data.IterableDataset):
            raise Unsupported("the dataset is iterable")
        if self.batch_sampler is None:
            raise Unsupported("batch_size is None, so there are no batches to gather")
        if self.timeout and not self.num_workers:
            raise Unsupported("torch refuses a timeout without workers")
        # Without workers the caller may change the data between two batches.
        limit = min(workers + 1, max(self._cores, 2)) if workers else self._cores
        threads = Threads(limit, look_ahead=workers > 0)
        settings = (threads, pinned, self.collate_fn, signature(self.dataset))
        known, latest = self._latest or (None, None)
        if latest is None or known != settings or threads.look_ahead or latest.outdated():
            latest = batcher_for(spec_of(self), threads, pinned=pinned, pools_of=latest)
            self._latest = settings, latest
        return latest

    def _sources(
        self, fetcher: DatasetFetcher, progress: PassProgress
    ) -> Callable[[], Source | None]:
        """Touches the samplers and the generator in the order that torch's iterators do."""
        sampler: Any = self.batch_sampler
        index_batches = iter(sampler)
        if not (self.persistent_workers and self._workers_seeded):
            if self.pin_memory and not can_pin():
                warn_of_no_pinning()
            torch.empty((), dtype=torch.int64).random_(generator=self.generator)  # the base seed
            self._workers_seeded = True
            index_batches = iter(sampler) if self.num_workers else index_batches
        prefetch = self.num_workers * (self.prefetch_factor or 0)

        draws = bulk_draws(sampler)
        if draws is None:
            return _once(map(fetcher.fetch, prefetched(progress.batches(index_batches), prefetch)))
        size = sampler.batch_size
        runs = runs_of_batches(progress.draws(draws, size), size, sampler.drop_last, prefetch)
        return BulkSources(fetcher, runs, size, progress.cursor)


class _Iterator(BatchIterator):
    """A pass on either path."""

    def __init__(
        self, sources: Callable[[], Source | None], cursor: _core.Cursor, loader: DataLoader[Any]
    ) -> None:
        super().__init__(sources, cursor)
        self._loader = loader

    def __len__(self) -> int:
        return len(self._loader)


def _once(batches: Iterator[Any]) -> Callable[[], Source | None]:
    return partial(next, iter([batches]), None)


class _GatheringDataset(data.Dataset[Any]):
    """Where torch expects a list of samples, it gives a list that holds the whole batch."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        self._loader = loader

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (_Call(methodcaller("as_stock"), self._loader), "dataset")

    def __len__(self) -> int:
        dataset: Any = self._loader.dataset
        return len(dataset)

    def __getitem__(self, index: int) -> Any:
        return self._loader.dataset[index]

    def __getitems__(self, indices: list[int]) -> Any:
        return [self._fetcher.fetch(indices)]

    @cached_property
    def _fetcher(self) -> DatasetFetcher:
        return self._loader._fetcher(workers=0, pinned=self._loader.pin_memory and can_pin())


class _Call:
    """It is unpickled as the result of a call, so that the pickle names only what is public."""

    def __init__(self, function: Callable[..., Any], *arguments: object) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


_unchanged = itemgetter(0)  # as the first release's pickles name that collate_fn
