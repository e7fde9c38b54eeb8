"""Keeping a sampler in step with Lightning's training loop, and with its ranks.

What Lightning tells a loader on resuming is not enough. It makes the iterator before it names the
epoch, and workers draw at once. Under `max_steps` the epoch that it names can be one too high. It
does not say when it has cut an epoch short, and it ends an epoch by its own count of steps. No hook
gives any of this, so we ask its loop.
"""

import weakref
from typing import Any, NamedTuple

from batchloom._sampler.position import Position
from batchloom._sampler.ranks import Ranks
from batchloom._sampler.sampler import Restored, Sampler
from batchloom._schema.sizes import DataSizes
from batchloom._util.callers import locals_of_caller
from batchloom.plans import Origin, Plan

_TRAINERS = ("lightning.pytorch.trainer.trainer", "pytorch_lightning.trainer.trainer")
_FIT_LOOPS = ("lightning.pytorch.loops.fit_loop", "pytorch_lightning.loops.fit_loop")
_UTILITIES = ("lightning.fabric.utilities.data", "lightning_fabric.utilities.data")


class LightningEpoch(NamedTuple):
    """The epoch that Lightning's next training batch belongs to."""

    number: int
    under_way: bool
    loop: "weakref.ref[Any]"  # tells one trainer from another
    batches: int  # that the trainer has trained on, in all epochs
    steps: int  # those of them in this epoch, if it goes on from a checkpoint

    def follows(self, earlier: "LightningEpoch") -> bool:
        """Whether an epoch has been trained since. Resuming puts its counts of epochs out."""
        return self.batches > earlier.batches

    def expect(self, left: int, steps: int) -> None:
        """Makes Lightning end this epoch of `steps` after `left` more, whatever it had counted."""
        loop: Any = self.loop()
        if max(loop._combined_loader.limits) != steps:  # a limit or a longer loader ends it
            return
        counts = loop.epoch_loop.batch_progress.current
        change = steps - left - counts.processed
        for name in ("ready", "started", "processed", "completed"):
            setattr(counts, name, getattr(counts, name) + change)

    def forbid_stray_batch(self) -> None:
        """Keeps Lightning from training on one more batch in a resumed epoch that had ended."""
        loop: Any = self.loop()
        batches = loop.epoch_loop.batch_progress
        if not (loop.epoch_loop.restarting and lightning_is_setting_the_epoch()):
            return
        # From 2.5 on, Lightning completes a batch that it was saved in, and moves on by itself.
        if not hasattr(loop.epoch_loop, "restarted_on_train_batch_end"):
            batches.current.completed = batches.current.processed
            batches.total.completed = batches.total.processed
        if batches.is_last_batch and batches.total.completed == batches.total.processed:
            loop._data_fetcher.done = True


class LightningSampler(Sampler):
    """A sampler that follows Lightning whenever Lightning is the caller."""

    def __init__(
        self, plan: Plan, data_sizes: DataSizes, seed: int, ranks: Ranks, *, static: bool = False
    ) -> None:
        ranks.ask_trainer = _lightning_ranks
        super().__init__(plan, data_sizes, seed, ranks, static=static)
        # Lightning's last epoch, and ours then.
        self._seen: tuple[LightningEpoch, int] | None = None

    def set_epoch(self, epoch: int) -> None:
        super().set_epoch(epoch)
        if (theirs := _lightning_epoch()) is not None:
            self._seen = theirs, self.next.epoch

    def restore(self, position: Position, origin: Origin | None, restored: Restored) -> None:
        super().restore(position, origin, restored)
        if (theirs := _lightning_epoch()) is not None:
            self._seen = theirs, self._epoch_for(theirs)
            self._tell_steps_left(theirs)

    def follow(self, *, from_here: bool = False) -> bool:
        """Goes to the epoch that Lightning's training is at. False if that is not the caller.

        Epochs count on from a state that it loads. With `from_here` they also count on from any
        passes, or a `set_epoch`, that came before this trainer.
        """
        theirs = _lightning_epoch()
        if theirs is None:
            return False
        seen, epoch = self._seen or (None, 0)
        if seen is None or seen.loop != theirs.loop:
            has_moved = from_here and self.next != Position()
            epoch = self._epoch_for(theirs) if has_moved else theirs.number
        elif theirs.follows(seen):
            epoch = epoch + 1 if self.latest is None else self.next.epoch
        self.set_epoch(epoch)
        if theirs.steps and seen is None and not self.next.under_way:  # no state was saved
            self.seek(epoch, theirs.steps % max(self.steps(self.ranks.world_size), 1))
        self._tell_steps_left(theirs)
        theirs.forbid_stray_batch()
        return True

    def _epoch_for(self, theirs: LightningEpoch) -> int:
        """Our next epoch. Lightning may have ended one before its last batch, under a limit."""
        ended = theirs.batches > 0 and not theirs.under_way
        return self.next.epoch + (self.next.under_way and ended)

    def _tell_steps_left(self, theirs: LightningEpoch) -> None:
        """Corrects Lightning's count of an epoch's steps after a change of world size."""
        taken, world_size = self.next.taken, self.ranks.world_size
        if theirs.under_way and taken and not self.takes_on(self.next, world_size):
            theirs.expect(self.epoch(self.next, 0, world_size).steps, self.steps(world_size))


def _lightning_ranks() -> tuple[int, int] | None:
    """The rank and world size that the running trainer would give a `DistributedSampler`."""
    found = locals_of_caller(_TRAINERS, "_run")
    if found is None:
        return None
    try:
        given = found["self"].distributed_sampler_kwargs
    except RuntimeError:  # its strategy has yet to make its mesh
        return None
    return (0, 1) if given is None else (given["rank"], given["num_replicas"])


def lightning_is_setting_the_epoch() -> bool:
    """Whether Lightning is naming the epoch to a loader, for training or not."""
    return locals_of_caller(_UTILITIES, "_set_sampler_epoch") is not None


def _lightning_epoch() -> LightningEpoch | None:
    """Lightning's epoch, while it sets up a training loader or begins an epoch."""
    found = locals_of_caller(_FIT_LOOPS, "setup_data")
    if found is None and lightning_is_setting_the_epoch():
        found = locals_of_caller(_FIT_LOOPS, "on_advance_start")
    if found is None:
        return None
    loop = found["self"]
    try:
        epochs, batches = loop.epoch_progress.current, loop.epoch_loop.batch_progress
        under_way = batches.total.ready > 0 and not batches.is_last_batch
        counted = under_way and epochs.completed < epochs.started
        number = max(epochs.started - counted, epochs.completed)
        steps = batches.current.processed if under_way and loop.epoch_loop.restarting else 0
        return LightningEpoch(number, under_way, weakref.ref(loop), batches.total.processed, steps)
    except AttributeError as error:
        if loop.trainer.ckpt_path is None:
            return None
        raise RuntimeError(
            "cannot resume under this version of Lightning, which keeps its count of steps in "
            "another place than 2.6 does"
        ) from error


def epoch_that_lightning_begins() -> int | None:
    epoch = _lightning_epoch()
    return None if epoch is None or epoch.under_way else epoch.number
