"""From indices to a DataLoader's batch."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch.utils.data._utils.pin_memory import pin_memory

from batchloom._batcher.batcher import Batcher
from batchloom._batcher.targets.torch import PINNED, TARGET
from batchloom._batcher.threads import Threads
from batchloom.torch._recognise.spec import DatasetSpec, Unsupported
from batchloom.torch._row_numbers import is_row_number

# Before each batch. Past the first, checking would cost more than gathering, and past the second
# more than torch's own path.
_MOST_CHECKS, _MOST_GUARDS = 256, 4096


class Recognised(NamedTuple):
    spec: DatasetSpec
    batcher: Batcher


def prepare(
    spec: DatasetSpec, threads: Threads, *, pinned: bool, pools_of: Batcher | None
) -> Recognised:
    # Threads keep the tensors that the dataset had when the pass began, as torch's workers do.
    checked = not threads.look_ahead and (spec.inferred or len(spec.checks) <= _MOST_CHECKS)
    if checked and len(spec.checks) > _MOST_GUARDS:
        raise Unsupported(f"{len(spec.checks):,} values would have to be checked for each batch")
    collate = spec.collate
    try:
        batcher = Batcher(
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
    return Recognised(spec, batcher)


class DatasetFetcher:
    """Makes a dataset's batches natively. It follows the dataset when that changes in mid-epoch,
    and goes over to torch's way if it then can no longer be gathered.

    Args:
        recognise: Describes the dataset as it is now, or raises Unsupported. None keeps `known`.
    """

    def __init__(
        self,
        loader: Any,
        known: Recognised | None,
        recognise: Callable[[], Recognised] | None,
        *,
        pinned: bool,
    ) -> None:
        self._dataset, self._collate, self._pinned = loader.dataset, loader.collate_fn, pinned
        self._known, self._recognise = known, recognise
        self._allowance: int | None = None

    def defer(self, samples: int) -> None:
        """Looks at the dataset again, but only once torch's way has given so many samples."""
        if self._recognise is not None:
            self._known, self._allowance = None, samples

    def current(self) -> Recognised | None:
        if self._known is not None and self._known.batcher.outdated():
            self._look_again()
        return self._known

    def fetch(self, indices: Any) -> Any:
        """One batch. What is not plain row numbers, such as slices, goes to the dataset."""
        if not hasattr(indices, "__getitem__") or isinstance(indices, dict):
            indices = list(indices)
        if self._allowance is not None:
            self._allowance -= len(indices)
            if self._allowance < 0:
                self._look_again()
        if len(indices) and is_row_number(next(iter(indices))) and (known := self.current()):
            covers = known.spec.covers
            if covers is None or covers(indices):
                return known.batcher.take(indices)
        batch = torchs_batch(self._dataset, self._collate, indices)
        return _pinned(batch) if self._pinned else batch

    def _look_again(self) -> None:
        try:
            self._known = self._recognise() if self._recognise else self._known
        except Unsupported:
            self._known = None
        self._allowance = None


def torchs_batch(dataset: Any, collate: Callable[[Any], Any], indices: Any) -> Any:
    fetch_all = getattr(dataset, "__getitems__", None)
    return collate(fetch_all(indices) if fetch_all else [dataset[each] for each in indices])


def _pinned(batch: Any) -> Any:
    return pin_memory(batch)  # type: ignore[no-untyped-call]
