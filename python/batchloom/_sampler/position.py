"""Where a loader is in its run of epochs."""

from collections.abc import Sequence, Sized
from typing import NamedTuple

from batchloom import _core


class StepsAtWorldSize(NamedTuple):
    """Steps of an epoch that were taken at one world size, and on one number of hosts."""

    world_size: int
    steps: int
    hosts: int = 1  # unless the plan goes by shards, which alone cares


class Position(NamedTuple):
    """An epoch, and what has been taken of it."""

    epoch: int = 0
    taken: Sequence[StepsAtWorldSize] = ()
    # `migrate`'s number for the epoch's order, if a stored state gives it another than the plan's.
    order: int | None = None
    # Lines that came in batches of another size. The steps count in what is left after them.
    skipped: int = 0
    listing: str | None = None  # the digest of the epoch's batches, if the user's code lists them

    @property
    def under_way(self) -> bool:
        return bool(self.taken or self.skipped)

    def in_listing(self, digest: str) -> "Position":
        """This position in the batches that have this digest. Any steps must have counted them."""
        if self.taken and self.listing not in (None, digest):
            raise ValueError(
                f"cannot go on in epoch {self.epoch:,}, for which the function of Batches now "
                "gives other batches than it did; have it depend only on its arguments, or call "
                "set_epoch() with the next epoch"
            )
        return self._replace(listing=digest)


class EpochRun:
    """One pass: what is left of an epoch, as this rank sees it. `Sampler.begin` fills it in."""

    start: Position  # less the steps at this world size, which the cursor has
    epoch: _core.Epoch
    rank: int
    world_size: int
    hosts: int

    def __init__(self) -> None:
        self.cursor = _core.Cursor()
        self.begun = False
        self.undelivered: Sized = ()  # the last that the cursor counts, while workers have them

    @property
    def position(self) -> Position:
        """The position after the last batch that the caller got, or saw fail."""
        step = self.cursor.step - len(self.undelivered)
        if step and self.cursor.finished and not self.undelivered:
            return Position(self.start.epoch + 1)  # an epoch's end begins the next
        latest = [StepsAtWorldSize(self.world_size, step, self.hosts)] if step > 0 else []
        return self.start._replace(taken=[*self.start.taken, *latest])
