"""Batches that are drawn from NumPy's global generator, when they are asked for."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from batchloom import _core
from batchloom._batcher.iterator import BatchIterator
from batchloom._util.cores import available_threads

_MOST_THREADS = 8  # copying saturates memory by then
_CHANGES = np.zeros(1, np.int64)  # to any reader. It is an array so that a `Watch` can see it.


def note_change() -> None:
    """Outdates every `watch`."""
    _CHANGES[0] += 1


def watch(dicts: Sequence[dict[Any, Any]], arrays: Sequence[Any]) -> _core.Watch:
    """Notices edits in place to these dicts and contiguous float64 arrays, and `note_change`."""
    return _core.Watch(dicts, [_CHANGES.view(np.float64), *arrays])


def thread_count() -> int:
    return min(available_threads(), _MOST_THREADS)


def endless_batches(system: _core.SystemGroup, maker: _core.BatchMaker) -> BatchIterator:
    draws = _core.FrameDraws([system], [maker], [], 0, thread_count(), _core.Watch([], []), False)
    return BatchIterator(lambda: _core.FrameSource(draws, None), _core.Cursor())
