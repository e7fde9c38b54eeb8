"""Where a loader is in its run of epochs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from batchloom import _core


class StepsAtWorldSize(NamedTuple):
    """Steps of an epoch that were taken at one world size."""

    world_size: int
    steps: int


class Start(NamedTuple):
    epoch: int
    earlier: list[StepsAtWorldSize]
    cursor: _core.Cursor  # for the pass to advance


class Position:
    """The position after the last delivered batch, and where the next pass begins.

    The two differ after a `break`: the position stays where the pass stopped, so that a checkpoint
    resumes there, but the next pass in this process is a new epoch.
    """

    def __init__(
        self, epoch: int = 0, stages: Sequence[StepsAtWorldSize] = (), begun: bool = False
    ) -> None:
        self.restore(epoch, stages)
        self._begun = begun

    def __reduce__(self) -> tuple[Any, ...]:
        epoch, stages = self.current
        return Position, (epoch, stages, self._begun and epoch == self._epoch)

    @property
    def current(self) -> tuple[int, list[StepsAtWorldSize]]:
        """The epoch and what has been taken of it. Its end is the start of the next."""
        if self._cursor.finished:
            return self._epoch + 1, []
        latest = StepsAtWorldSize(self._world_size, self._cursor.step)
        return self._epoch, [stage for stage in (*self._earlier, latest) if stage.steps]

    def restore(self, epoch: int, stages: Sequence[StepsAtWorldSize] = ()) -> None:
        # A new cursor: a pass that is still running keeps the old one, and no longer counts.
        self._epoch, self._earlier, self._begun = epoch, list(stages), False
        self._world_size, self._cursor = 1, _core.Cursor(0)

    def set_epoch(self, epoch: int) -> None:
        if self._begun or epoch != self._epoch:
            self.restore(epoch)

    def forget_abandoned_pass(self) -> None:
        """Moves to where the next pass will begin."""
        if self._begun:
            self.restore(self._epoch + 1)

    def begin_pass(self, world_size: int) -> Start:
        self.forget_abandoned_pass()
        continues = self._earlier and self._earlier[-1].world_size == world_size
        self._cursor = _core.Cursor(self._earlier.pop().steps if continues else 0)
        self._world_size, self._begun = world_size, True
        return Start(self._epoch, self._earlier, self._cursor)
