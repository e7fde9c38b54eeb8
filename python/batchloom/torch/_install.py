"""Our plumbing for torch's own DataLoader class, and for torchdata's."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from torch.utils import data
from torch.utils.data.dataloader import _BaseDataLoaderIter

from batchloom._util.origins import is_defined_in
from batchloom.torch._fast_path import is_disabled
from batchloom.torch._fetchers import is_torchs
from batchloom.torch._iterators import WorkerIterator, fetcher_like, iterator_without_workers
from batchloom.torch._progress import Progress
from batchloom.torch._worker_start import StartedBy, WorkerStart

_TORCHDATA = "torchdata.stateful_dataloader.stateful_dataloader"

_Method = Callable[..., Any]
_patched: list[tuple[type, str, _Method]] = []  # a class, a name, and what we have put there


def install() -> None:
    """Speeds up every torch DataLoader in this process, from its next pass on.

    That includes loaders that exist already, and those that libraries make. They give the same
    batches as before, and gain no methods. Calling it again does nothing.
    """
    if not _patched:
        _patch(data.DataLoader, "_get_iterator", _get_iterator)
        _BaseDataLoaderIter.__init_subclass__ = classmethod(_adopt)  # type: ignore[assignment]
        _adopt_all(_BaseDataLoaderIter)


def uninstall() -> None:
    """Undoes `install`. A pass that is under way, and persistent workers, go on as they began."""
    if _patched:
        del _BaseDataLoaderIter.__init_subclass__
    while _patched:
        kind, name, ours = _patched.pop()
        # If another library has wrapped ours in turn, ours stays, and only passes calls on.
        if vars(kind)[name] is ours:
            setattr(kind, name, vars(ours)["__wrapped__"])


def _patch(kind: type, name: str, method: _Method) -> None:
    """Replaces a class's method by `method`, which is given the original as its first argument."""
    original = vars(kind)[name]

    @wraps(original)
    def ours(*arguments: Any, **options: Any) -> Any:
        if (kind, name, ours) not in _patched or is_disabled():
            return original(*arguments, **options)
        return method(original, *arguments, **options)

    setattr(kind, name, ours)
    _patched.append((kind, name, ours))


def _get_iterator(original: _Method, loader: Any) -> Any:
    if not is_defined_in(original, "torch"):  # another library's, which must still run
        return original(loader)
    if not loader.num_workers:
        return iterator_without_workers(loader, data.DataLoader, Progress)
    loader.check_worker_number_rationality()
    return WorkerIterator(loader, WorkerStart(loader))


def _adopt_all(base: type) -> None:
    kind: type
    for kind in base.__subclasses__():
        _adopt(kind)
        _adopt_all(kind)


def _adopt(kind: type) -> None:
    """torchdata's iterators are copies of torch's, with the same places to reach in."""
    if kind.__module__ == _TORCHDATA and kind.__name__ in _TORCHDATAS:
        _patch(kind, "__init__", _TORCHDATAS[kind.__name__])


def _start_without_workers(original: _Method, iterator: Any, loader: Any, *rest: Any) -> None:
    original(iterator, loader, *rest)
    if is_torchs(iterator._dataset_fetcher):
        iterator._dataset_fetcher = fetcher_like(iterator._dataset_fetcher, loader)


def _start_workers(original: _Method, iterator: Any, loader: Any, *rest: Any) -> None:
    original(iterator, StartedBy(loader, WorkerStart(loader)), *rest)


_TORCHDATAS = {
    "_StatefulSingleProcessDataLoaderIter": _start_without_workers,
    "_StatefulMultiProcessingDataLoaderIter": _start_workers,
}
