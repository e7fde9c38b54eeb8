"""One contender's turns, and what is measured in them."""

import ctypes
import gc
import os
import statistics
import sys
import time
from collections import deque
from itertools import islice
from pathlib import Path

LEAST_SECONDS = 0.15  # of a turn, which repeats a quick epoch
MOST_SECONDS = 1.0  # after its first batch; the rest of a slow epoch is extrapolated


def time_epoch(epoch, batches, most_seconds=MOST_SECONDS):
    """Seconds to the first batch, and for the whole epoch."""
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
    """`build()` sets it up, and returns a function that plans one epoch and gives its batches."""

    def __init__(self, build, batches, stopwatch=time_epoch):
        self._batches, self._stopwatch = batches, stopwatch
        self._turns = []
        before = _reset_peak_memory()
        self.epoch = build()
        stopwatch(self.epoch, batches)
        self._peak = None if before is None else _memory("VmHWM") - before

    def take_turn(self):
        gc.collect(1)
        start, cpu_start, epochs = time.perf_counter(), _cpu_seconds(), []
        while time.perf_counter() - start < LEAST_SECONDS:
            epochs.append(self._stopwatch(self.epoch, self._batches))
        cores = (_cpu_seconds() - cpu_start) / (time.perf_counter() - start)
        self._turns.append((*map(statistics.fmean, zip(*epochs, strict=True)), cores))

    def result(self):
        firsts, totals, cores = zip(*self._turns, strict=True)
        each = [total / self._batches for total in totals]
        return {
            "seconds": statistics.median(each),
            "fastest": min(each),
            "slowest": max(each),
            "first_batch_seconds": statistics.median(firsts),
            "cpu_seconds": statistics.median(cores) * statistics.median(each),
            "peak_bytes": self._peak,
        }


def _cpu_seconds():
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _memory(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))


def private_memory():
    """Bytes in use that no file backs."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return _memory("RssAnon")


def _reset_peak_memory():
    if sys.platform != "linux":
        return None
    private_memory()
    Path("/proc/self/clear_refs").write_text("5")
    return _memory("VmRSS")
