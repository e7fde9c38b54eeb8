"""Where Lightning's training loop stands.

On resuming, it makes a loader's iterator before it says which epoch that is for, and workers draw
at once. Nor does it say when it has cut an epoch short. No hook gives either, so we ask its loop.
"""

from batchloom._util.callers import locals_of_caller

_FIT_LOOPS = ("lightning.pytorch.loops.fit_loop", "pytorch_lightning.loops.fit_loop")


def lightning_is_training() -> bool:
    return locals_of_caller(_FIT_LOOPS, "advance") is not None


def epoch_that_lightning_begins() -> int | None:
    """While it sets up a training loader whose next batch is an epoch's first: that epoch."""
    found = locals_of_caller(_FIT_LOOPS, "setup_data")
    if found is None:
        return None
    try:
        loop = found["self"]
        epochs, batches = loop.epoch_progress.current, loop.epoch_loop.batch_progress
        if epochs.started <= epochs.processed:
            return int(epochs.processed)
        return int(epochs.processed) + 1 if batches.is_last_batch else None
    except (KeyError, AttributeError):  # a version that keeps its counts elsewhere
        return None
