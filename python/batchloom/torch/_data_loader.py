from collections.abc import Callable, Mapping
from functools import cached_property
from operator import itemgetter, methodcaller
from typing import Any, TypeVar

from torch.utils import data

from batchloom._stored import migrate
from batchloom.torch._bulk_draws import bulk_draws
from batchloom.torch._fast_path import ATTRIBUTE, FastPath, Job, is_disabled
from batchloom.torch._fetchers import MapFetcher
from batchloom.torch._iterators import iterator_without_workers, map_fetcher, pins
from batchloom.torch._resumable_workers import ResumableWorkers
from batchloom.torch._resume import ResumeState
from batchloom.torch._worker_start import WorkerStart

_Sample = TypeVar("_Sample")
_NOT_PICKLED = (ATTRIBUTE, "_unpickled", "_resume_state")
_KEPT_BY_STOCK = (
    *("batch_sampler", "generator", "pin_memory", "num_workers", "timeout", "worker_init_fn"),
    *("multiprocessing_context", "prefetch_factor", "persistent_workers", "in_order"),
)


class DataLoader(data.DataLoader[_Sample]):
    """Torch's DataLoader, with the same arguments, batches and use of the random generator.

    It gathers whole batches in C++ from tensors, `TensorDataset`, `Subset`, `ConcatDataset` and
    `StackDataset`, from datasets whose samples it can prove to be pieces of arrays, from many of
    torchvision's and Hugging Face's, and from any dataset with a method `__batchloom_columns__()`.

    Any other dataset runs its own code. C++ then does the work of `default_collate`, and batches
    leave the worker processes through shared buffers that are used again. `explain()` says what
    each stage does, and why.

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
        """Starts a pass, in the way that `explain` names."""
        if self._iterator is not None and self._resume.has_workers_to_restore():
            persistent: Any = self._iterator
            persistent._shutdown_workers()
            self._iterator = None
        return super().__iter__()

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in _NOT_PICKLED}
        return {**state, "_iterator": None, "_resume": self._resume.portable()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        vars(self)["_unpickled"] = vars(self).pop("_resume", None)

    def explain(self) -> str:
        """What each stage of the next pass does, and why.

        A worker looks at the dataset again after `worker_init_fn`, and may find otherwise.
        """
        path, job = FastPath.of(self), Job.of(self)
        if self._iterator is not None and path.explanation:  # persistent workers remain
            return path.explanation
        path.prove(job)
        return path.describe(job, in_bulk=bulk_draws(self.batch_sampler) is not None)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last delivered batch, with the workers' random generators."""
        return self._resume.state_dict(self._length())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from `state`, without loading the batches before it.

        An iterable dataset can go on only from the end of a pass.
        """
        iterable = isinstance(self.dataset, data.IterableDataset)
        if not (iterable and migrate.lacks_position(state)):
            self._resume.load_state_dict(state, self._length(), iterable=iterable)

    def as_stock(self) -> data.DataLoader[Any]:
        """A plain torch DataLoader that gathers in C++.

        For `Accelerator.prepare` and others that rebuild a loader from its parts.
        """
        path, job = FastPath.of(self), Job.of(self)
        path.prove(job)
        if not path.describe(job).startswith("C++ gather") and not is_disabled():
            raise TypeError(f"this loader does not gather in C++: {path.refusal}")
        options = {name: getattr(self, name) for name in _KEPT_BY_STOCK if hasattr(self, name)}
        stock = data.DataLoader(_GatheringDataset(self), collate_fn=itemgetter(0), **options)
        if self.num_workers and not is_disabled():
            stock.worker_init_fn = WorkerStart(stock)
        return stock

    def _get_iterator(self) -> Any:
        if not self.num_workers:
            return iterator_without_workers(self, DataLoader, self._resume.begin_pass)
        self.check_worker_number_rationality()
        resume = self._resume
        return ResumableWorkers(self, resume.begin_pass, resume.samplers.rank())

    @property
    def _resume(self) -> ResumeState:
        # Not made in __setstate__, when a sampler that refers to the loader may not be whole yet.
        state: ResumeState | None = vars(self).get("_resume_state")
        if state is None:
            state = vars(self)["_resume_state"] = ResumeState(vars(self).pop("_unpickled", None))
        state.samplers.follow(super()._index_sampler, self.generator)
        return state

    @property
    def _index_sampler(self) -> Any:
        state: ResumeState | None = vars(self).get("_resume_state")
        followed = state is not None and state.outermost is super()._index_sampler
        return state if followed else self._resume

    def _length(self) -> int | None:
        # Asking for an iterable's makes torch hold it to that length.
        if isinstance(self.dataset, data.IterableDataset) and not self._IterableDataset_len_called:
            return None
        try:
            return len(self)
        except TypeError:
            return None


class _GatheringDataset(data.Dataset[Any]):
    """Where torch expects a list of samples, it gives a list that holds the whole batch.

    Its other attributes are the dataset's, for a `worker_init_fn` that reads or sets them.
    """

    def __init__(self, loader: DataLoader[Any]) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(vars(self)["_loader"].dataset, name)

    def __setattr__(self, name: str, value: object) -> None:
        if name == "_loader":
            vars(self)[name] = value
        else:
            setattr(self._loader.dataset, name, value)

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
    def _fetcher(self) -> MapFetcher:
        pinned = not self._loader.num_workers and pins(self._loader)
        return map_fetcher(self._loader, Job.of(self._loader, pinned=pinned))


class _Call:
    """It is unpickled as the result of a call, so that the pickle names only what is public."""

    def __init__(self, function: Callable[..., Any], *arguments: object) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


_unchanged = itemgetter(0)  # as the pickles of release 0.1 name that collate_fn
