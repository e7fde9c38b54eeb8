"""One contender's turns, and what is measured in them."""

import gc
import os
import statistics
import time
from collections import deque
from contextlib import contextmanager
from itertools import islice

from harness.usage import Usage

_LEAST_SECONDS = 0.15  # of a turn, which repeats a quick epoch


def time_epoch(epoch, batches, most_seconds):
    """Seconds to the first batch, and for the whole epoch.

    What has not come `most_seconds` after the first batch is extrapolated.
    """
    start = time.perf_counter()
    iterator = iter(epoch())
    held = deque(islice(iterator, 1), maxlen=1)  # holds each batch as a loop variable would
    first, done = time.perf_counter(), 1
    while done < batches and time.perf_counter() - first < most_seconds:
        burst = min(done // 2 + 1, batches - done)
        held.extend(islice(iterator, burst))
        done += burst
    if done == batches:
        held.extend(iterator)  # some contenders have work to do at the end
    rest = (time.perf_counter() - first) * max(batches - 1, 1) / max(done - 1, 1)
    return first - start, first - start + rest


class Contender:
    def __init__(self, build, batches, stopwatch, most_seconds):
        self._usage = Usage()
        self.epoch = build()
        self._batches = batches
        self._time = lambda: stopwatch(self.epoch, batches, most_seconds)
        self._time()
        self._peak_bytes = self._usage.settle()
        self.seconds = []  # a batch, in each turn
        self._first_seconds, self._cores = [], []

    def take_turn(self):
        gc.collect(1)
        cpu_start, start, epochs = self._usage.cpu_seconds(), time.perf_counter(), []
        while time.perf_counter() - start < _LEAST_SECONDS:
            epochs.append(self._time())
        elapsed = time.perf_counter() - start
        self._cores.append((self._usage.cpu_seconds() - cpu_start) / elapsed)
        first, whole = map(statistics.fmean, zip(*epochs, strict=True))
        self._first_seconds.append(first)
        self.seconds.append(whole / self._batches)

    def result(self):
        seconds = statistics.median(self.seconds)
        return {
            "seconds": seconds,
            "fastest": min(self.seconds),
            "slowest": max(self.seconds),
            "first_batch_seconds": statistics.median(self._first_seconds),
            "cpu_seconds": statistics.median(self._cores) * seconds,
            "peak_bytes": self._peak_bytes,
        }


@contextmanager
def on_cores(count):
    """Confines this thread to so many cores, unless `count` is None."""
    if count is None:
        yield
        return
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
