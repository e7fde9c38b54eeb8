"""Batches on their way to a device, one step ahead of the caller."""

from collections.abc import Callable, Iterator
from typing import Any

from batchloom._batcher.batcher import Batch
from batchloom._batcher.targets.target import Transfer


class MovedAhead:
    """A source for a `BatchIterator`, which counts only the batches that come out of it.

    It ends early if the batch ahead fails. The iterator then opens another source at that batch, so
    the error comes in its turn.
    """

    reopens = True

    def __init__(
        self, batches: Iterator[Batch], transfer: Transfer, transform: Callable[[Any], Any] | None
    ) -> None:
        self._batches, self._transfer, self._transform = batches, transfer, transform
        self._ahead: Callable[[], Batch] | None = None
        self._begun = False

    def __iter__(self) -> "MovedAhead":
        return self

    def __next__(self) -> Any:
        arriving = self._ahead if self._begun else self._transfer(next(self._batches))
        if arriving is None:
            raise StopIteration
        self._begun, self._ahead = True, None
        try:
            self._ahead = self._transfer(next(self._batches))
        except Exception:  # the end too
            self._batches = iter(())
        return arriving() if self._transform is None else self._transform(arriving())
