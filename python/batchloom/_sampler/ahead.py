"""Planning the next epoch during this one, so that no rank stalls between them."""

from collections.abc import Sequence
from typing import NamedTuple

from batchloom import _core
from batchloom._sampler.position import StepsAtWorldSize


class EpochRequest(NamedTuple):
    """The arguments of `_core.Epoch`."""

    plan: _core.Plan
    seed: int
    number: int
    rank: int
    ranks: int
    earlier: Sequence[StepsAtWorldSize]
    by_class: bool
    fixed_shapes: Sequence[tuple[int, int, list[int]]]
    hosts: int


class EpochsAhead:
    """The epoch in progress, and a guess at the next. A wrong guess costs only the work."""

    def __init__(self) -> None:
        self._current: tuple[EpochRequest, _core.Epoch] | None = None
        self._next: tuple[EpochRequest, _core.EpochAhead] | None = None

    def get(self, request: EpochRequest) -> _core.Epoch:
        if self._current and self._current[0] == request:
            return self._current[1]
        if self._next and self._next[0] == request and (epoch := self._next[1].wait()):
            return epoch
        return _core.Epoch(*request)

    def begin(self, request: EpochRequest, following: EpochRequest) -> _core.Epoch:
        """Gets an epoch, and starts on `following`, unless the caller is repeating one epoch."""
        if self._current and self._current[0] == request:
            return self._current[1]
        if self._next and self._next[0] != request:
            self._next = None  # which stops it
        epoch = self.get(request)
        self._current, self._next = (request, epoch), (following, _core.EpochAhead(*following))
        return epoch
