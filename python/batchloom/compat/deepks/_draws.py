"""Iterators over batches that are drawn from NumPy's global generator, when they are asked for."""

from batchloom import _core
from batchloom._batcher.iterator import BatchIterator
from batchloom._util.cores import available_threads

# The arguments of `_core.FrameSource`, less its threads and its tally.
Draws = tuple[list[_core.SystemGroup], list[_core.BatchMaker], list[float], int]

_MOST_THREADS = 8  # copying saturates memory by then


def thread_count() -> int:
    return min(available_threads(), _MOST_THREADS)


def endless_batches(draws: Draws) -> BatchIterator:
    return BatchIterator(lambda: _core.FrameSource(*draws, thread_count(), None), _core.Cursor())


def epochs_of_batches(draws: Draws, tally: _core.Tally) -> BatchIterator:
    """It stops once an epoch has run past its frames, and then goes on with the next."""
    threads = thread_count()  # which reads files, and an epoch may be one batch

    def open_source() -> _core.FrameSource | None:
        if tally.frames <= tally.limit:
            return _core.FrameSource(*draws, threads, tally)
        tally.frames = 0
        return None

    return BatchIterator(open_source, _core.Cursor())
