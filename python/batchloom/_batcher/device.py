"""Batches on their way to a device, one step ahead of the caller."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

from batchloom._batcher.batcher import Batch
from batchloom._batcher.targets.target import Target, Transfer


class SplitTransform(ABC):
    """A transform with a first half that reads values, which on a device would stall the caller."""

    @abstractmethod
    def on_host(self, batch: Batch) -> Batch:
        """The half that runs before a batch is moved, and so perhaps one step ahead."""

    @abstractmethod
    def on_device(self, batch: Batch) -> Any:
        """The half that runs when the caller asks for the batch."""

    def __call__(self, batch: Batch) -> Any:
        return self.on_device(self.on_host(batch))


class MovedAhead:
    """A source for a `BatchIterator`, which counts only the batches that come out of it.

    It ends early if the batch ahead fails. The iterator then opens another source at that batch, so
    the error comes in its turn.
    """

    reopens = True

    def __init__(
        self,
        batches: Iterator[Batch],
        target: Target,
        transfer: Transfer,
        before: Callable[[Batch], Batch] | None,
        after: Callable[[Batch], Any] | None,
    ) -> None:
        self._batches, self._target, self._transfer = batches, target, transfer
        self._before, self._after = before, after
        self._ahead: Callable[[], Batch] | None = None
        self._begun = False

    def __iter__(self) -> "MovedAhead":
        return self

    def __next__(self) -> Any:
        arriving = self._ahead if self._begun else self._send()
        if arriving is None:
            raise StopIteration
        self._begun, self._ahead = True, None
        try:
            self._ahead = self._send()
        except Exception:  # the end too
            self._batches = iter(())
        return arriving() if self._after is None else self._after(arriving())

    def _send(self) -> Callable[[], Batch]:
        with self._target.working_ahead():
            batch = next(self._batches)
            return self._transfer(batch if self._before is None else self._before(batch))
