from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from operator import itemgetter, methodcaller
from typing import Any, TypeVar

from torch.utils import data

from batchloom._batcher.targets.torch import can_pin
from batchloom.torch._fast_path import ATTRIBUTE, FastPath
from batchloom.torch._fetcher import DatasetFetcher, Recognised
from batchloom.torch._iterator import CountingIterator, FastIterator, fast_iterator
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._resume import ResumeState

_Sample = TypeVar("_Sample")
_NOT_PICKLED = (ATTRIBUTE, "_unpickled")


class DataLoader(data.DataLoader[_Sample]):
    """Torch's DataLoader, with the same arguments, batches and use of the random generator.

    It gathers in C++ from tensors, `TensorDataset`, `Subset`, `ConcatDataset` and `StackDataset`,
    nested in any way, from datasets whose samples it can prove to be pieces of arrays, from many of
    torchvision's and Hugging Face's, and from any dataset with a method `__batchloom_columns__()`.
    `num_workers` above 0 then means threads that look ahead, not processes.

    Anything else takes torch's own path. `explain()` says which runs, and why.

    Example:
        >>> import torch
        >>> from batchloom.torch import DataLoader
        >>> loader = DataLoader(torch.arange(5), batch_size=3)
        >>> list(loader)
        [tensor([0, 1, 2]), tensor([3, 4])]
        >>> loader.explain().startswith("C++ gather")
        True
    """

    def __iter__(self) -> Any:
        """Starts a pass, on the path that `explain` names."""
        begin_pass = self._resume.begin_pass
        pinned = self.pin_memory and can_pin()
        if (fast := fast_iterator(self, begin_pass, pinned=pinned, opted_in=True)) is not None:
            return fast
        cursor = begin_pass().cursor
        return CountingIterator(super().__iter__(), cursor, begin_pass)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in _NOT_PICKLED}
        if isinstance(self._iterator, FastIterator):
            state["_iterator"] = None
        return {**state, "_resume": self._resume.portable()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        position = vars(self).pop("_resume", None)  # which the first release did not keep
        if position is not None:
            vars(self)["_unpickled"] = position

    def explain(self) -> str:
        """Which path the next pass takes, and why."""
        if not self.persistent_workers or self._iterator is None:  # or else the workers remain
            with suppress(Unsupported):
                self._recognise(self.num_workers, pinned=False)
        return str(FastPath.of(self).explanation)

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
            known = self._recognise(self.num_workers, pinned=False)
        except Unsupported as reason:
            raise TypeError(f"this loader does not gather in C++: {reason}") from None
        if known.spec.start_workers:
            raise TypeError(
                "a plain DataLoader would not make the random draws of this one's workers; "
                "call batchloom.torch.install() and use the loader itself"
            )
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

    @property
    def _index_sampler(self) -> Any:
        return self._resume

    def _length(self) -> int | None:
        try:
            return len(self)
        except TypeError:
            return None

    def _recognise(self, workers: int, *, pinned: bool) -> Recognised:
        return FastPath.of(self).recognise(self, workers, pinned=pinned, opted_in=True)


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
        pinned = self._loader.pin_memory and can_pin()
        fetcher = DatasetFetcher(
            self._loader, None, partial(self._recognise, pinned=pinned), pinned=pinned
        )
        fetcher.defer(0)
        return fetcher

    def _recognise(self, *, pinned: bool) -> Recognised:
        known = self._loader._recognise(0, pinned=pinned)
        if known.spec.start_workers:
            raise Unsupported("the dataset has begun to make random draws")
        return known


class _Call:
    """It is unpickled as the result of a call, so that the pickle names only what is public."""

    def __init__(self, function: Callable[..., Any], *arguments: object) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


_unchanged = itemgetter(0)  # as the first release's pickles name that collate_fn
