from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from itertools import chain, compress
from typing import Any, TypeVar

import torch
from torch.utils import data

from batchloom._batcher.targets import can_pin, warn_unless_can_pin
from batchloom._batcher.threads import Threads
from batchloom._util.cores import available_threads
from batchloom.torch._bulk_draws import bulk_draws, is_row_number, prefetched, runs_of_batches
from batchloom.torch._gatherer import Gatherer
from batchloom.torch._recognise.datasets import DatasetSpec, Unsupported, signature, spec_for
from batchloom.torch._resume import PassProgress, ResumeState

_Sample = TypeVar("_Sample")


class DataLoader(data.DataLoader[_Sample]):
    """Torch's DataLoader, with the same arguments, batches and use of the random generator.

    It gathers in C++ from tensors, `TensorDataset`, `Subset`, `ConcatDataset` and `StackDataset`,
    nested in any way, and from any dataset with a method `__batchloom_columns__()`. That returns
    arrays or tensors, nested in tuples, lists or dicts as a sample's values are, or None to
    decline. `num_workers` above 0 then means threads that look ahead, not processes.

    Anything else takes torch's own path. `explain()` says which runs, and why.
    """

    _latest: tuple[object, Gatherer] | None = None  # to use again, or at least its pools
    _workers_seeded = False

    def __iter__(self) -> Any:
        progress = self._resume.begin_pass()
        try:
            gatherer = self._gatherer(self.num_workers)
        except Unsupported:
            return _Counted(super().__iter__(), progress, self)
        return _Counted(self._gather(gatherer, progress), progress, self)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if name not in ("_latest", "_resume", "_cores")
        }

    def explain(self) -> str:
        """Which path the next pass takes, and why."""
        try:
            self._gatherer(self.num_workers)
        except Unsupported as reason:
            return f"torch's own path: {reason}"
        unused = (
            "; worker_init_fn is not called" if self.worker_init_fn and self.num_workers else ""
        )
        if bulk_draws(self.batch_sampler) is None:
            return f"C++ gather, of indices that a Python sampler gives a batch at a time{unused}"
        ahead = ", on threads that look ahead if batches are large" if self.num_workers else ""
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
            self._gatherer(self.num_workers)
        except Unsupported as reason:
            raise TypeError(f"this loader does not gather in C++: {reason}") from None
        return data.DataLoader(
            _GatheringDataset(self),
            batch_sampler=self.batch_sampler,
            collate_fn=_unchanged,
            generator=self.generator,
            pin_memory=self.pin_memory,
        )

    @cached_property
    def _resume(self) -> ResumeState:
        return ResumeState(self.sampler if self.batch_sampler is None else self.batch_sampler)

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

    def _spec_reader(self) -> Callable[[], DatasetSpec]:
        """It does not refer to the loader, which would then be freed only by the collector."""
        if self.collate_fn is not data.default_collate:
            raise Unsupported("collate_fn is not the default")
        return partial(spec_for, self.dataset, in_workers=self.num_workers > 0)

    def _gatherer(self, workers: int) -> Gatherer:
        if isinstance(self.dataset, data.IterableDataset):
            raise Unsupported("the dataset is iterable")
        if self.batch_sampler is None:
            raise Unsupported("batch_size is None, so there are no batches to gather")
        if self.timeout and not self.num_workers:
            raise Unsupported("torch refuses a timeout without workers")
        # Without workers the caller may change the data between two batches.
        limit = min(workers + 1, max(self._cores, 2)) if workers else self._cores
        threads = Threads(limit, look_ahead=workers > 0)
        pinned = self.pin_memory and can_pin()
        settings = (threads, pinned, self.collate_fn, signature(self.dataset))
        if self._latest is None or self._latest[0] != settings or threads.look_ahead:
            pools_of = self._latest[1].batcher if self._latest else None
            self._latest = (
                settings,
                Gatherer(self._spec_reader(), threads, pinned=pinned, pools_of=pools_of),
            )
        return self._latest[1]

    def _fetch(self, gatherer: Gatherer, indices: Any) -> Any:
        """One batch. What is not plain row numbers, such as slices, goes to the dataset."""
        if not hasattr(indices, "__getitem__") or isinstance(indices, dict):
            indices = list(indices)
        if len(indices) and is_row_number(indices[0]):
            return gatherer.take(indices)
        return self.collate_fn([self.dataset[index] for index in indices])

    def _gather(self, gatherer: Gatherer, progress: PassProgress) -> Iterator[Any]:
        """Touches the samplers and the generator in the order that torch's iterators do."""
        sampler: Any = self.batch_sampler
        index_batches = iter(sampler)
        if not (self.persistent_workers and self._workers_seeded):
            if self.pin_memory:
                warn_unless_can_pin()
            torch.empty((), dtype=torch.int64).random_(generator=self.generator)  # the base seed
            self._workers_seeded = True
            index_batches = iter(sampler) if self.num_workers else index_batches
        prefetch = self.num_workers * (self.prefetch_factor or 0)

        draws = bulk_draws(sampler)
        if draws is None:
            return map(
                partial(self._fetch, gatherer),
                prefetched(progress.batches(index_batches), prefetch),
            )
        size = sampler.batch_size
        runs = runs_of_batches(progress.draws(draws, size), size, sampler.drop_last, prefetch)
        return chain.from_iterable(gatherer.run(rows, size) for rows in runs)


class _Counted(compress):  # type: ignore[type-arg]
    """A pass on either path, which counts its batches."""

    _loader: DataLoader[Any]

    def __new__(
        cls, batches: Iterator[Any], progress: PassProgress, loader: DataLoader[Any]
    ) -> Any:
        counted: Any = super().__new__(cls, batches, progress.ticks)
        counted._loader = loader
        return counted

    def __len__(self) -> int:
        return len(self._loader)


class _GatheringDataset(data.Dataset[Any]):
    """Gives a whole batch where torch expects a list of samples."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        self._loader = loader

    def __reduce__(self) -> tuple[Any, ...]:
        return _GatheringDataset, (self._loader,)

    def __len__(self) -> int:
        dataset: Any = self._loader.dataset
        return len(dataset)

    def __getitem__(self, index: int) -> Any:
        return self._loader.dataset[index]

    def __getitems__(self, indices: list[int]) -> Any:
        return self._loader._fetch(self._gatherer, indices)

    @cached_property
    def _gatherer(self) -> Gatherer:
        return self._loader._gatherer(workers=0)


def _unchanged(batch: Any) -> Any:
    return batch
