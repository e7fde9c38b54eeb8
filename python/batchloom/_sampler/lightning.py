"""Where Lightning's training loop stands.

What it tells a loader on resuming is not enough. It makes the iterator before it names the epoch,
and workers draw at once. Under `max_steps` the epoch that it names can be one too high. And it does
not say when it has cut an epoch short. No hook gives any of this, so we ask its loop.
"""

import weakref
from typing import NamedTuple

from batchloom._util.callers import locals_of_caller

_FIT_LOOPS = ("lightning.pytorch.loops.fit_loop", "pytorch_lightning.loops.fit_loop")
_UTILITIES = ("lightning.fabric.utilities.data", "lightning_fabric.utilities.data")


class LightningEpoch(NamedTuple):
    """The one that its next training batch belongs to."""

    number: int
    under_way: bool
    loop: object  # tells one trainer from another
    batches: int  # that the trainer has trained on, in all epochs
    overran: bool  # whether its last pass was a stray batch, after a resumed epoch's end

    def follows(self, earlier: "LightningEpoch") -> bool:
        """Whether an epoch has been trained since. Resuming puts its counts of epochs out."""
        return self.batches > earlier.batches and not self.overran


def lightning_is_training() -> bool:
    return locals_of_caller(_FIT_LOOPS, "advance") is not None


def lightning_is_setting_the_epoch() -> bool:
    """Of any loader, for training or not."""
    return locals_of_caller(_UTILITIES, "_set_sampler_epoch") is not None


def lightning_epoch() -> LightningEpoch | None:
    """While it sets up a training loader, or begins an epoch."""
    found = locals_of_caller(_FIT_LOOPS, "setup_data")
    if found is None and lightning_is_setting_the_epoch():
        found = locals_of_caller(_FIT_LOOPS, "on_advance_start")
    if found is None:
        return None
    try:
        loop = found["self"]
        epochs, batches = loop.epoch_progress.current, loop.epoch_loop.batch_progress
        under_way = batches.current.ready > 0 and not batches.is_last_batch
        counted = under_way and epochs.completed < epochs.started
        number = max(epochs.started - counted, epochs.completed)
        overran = batches.current.ready > loop.max_batches > 0
        return LightningEpoch(
            number, under_way, weakref.ref(loop), batches.total.processed, overran
        )
    except (KeyError, AttributeError):  # a version that keeps its counts elsewhere
        return None


def epoch_that_lightning_begins() -> int | None:
    epoch = lightning_epoch()
    return None if epoch is None or epoch.under_way else epoch.number
