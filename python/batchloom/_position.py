"""Where a loader is in its run of epochs."""

from batchloom import _core


class Position:
    """The position after the last delivered batch, and where the next pass begins.

    The two differ after a `break`: the position stays where the pass stopped, so that a checkpoint
    resumes there, but the next pass in this process is a new epoch.
    """

    def __init__(self, steps: int) -> None:
        self._steps = steps
        self.restore(0, 0)

    @property
    def current(self) -> tuple[int, int]:
        """The epoch and the step. The end of one epoch is the start of the next."""
        step = self._cursor.step
        if self._begun and step == self._steps:
            return self._epoch + 1, 0
        return self._epoch, step

    def restore(self, epoch: int, step: int) -> None:
        # A new cursor: a pass that is still running keeps the old one, and no longer counts.
        self._epoch, self._cursor, self._begun = epoch, _core.Cursor(step), False

    def set_epoch(self, epoch: int) -> None:
        if self._begun or epoch != self._epoch:
            self.restore(epoch, 0)

    def begin_pass(self) -> tuple[int, _core.Cursor]:
        """The new pass's epoch, and the cursor that it must advance."""
        if self._begun:
            self.restore(self._epoch + 1, 0)
        self._begun = True
        return self._epoch, self._cursor
