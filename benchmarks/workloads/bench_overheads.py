"""What the library costs while it does nothing."""

import statistics
import subprocess
import sys
import time

import pytest

import batchloom as bl
from workloads.data import TABLE, make_table

pytestmark = pytest.mark.unscaled

_TIMED_IMPORT = """
import time, numpy
start = time.perf_counter()
import batchloom
print(time.perf_counter() - start)
"""


def test_import(race):
    def seconds():
        return float(subprocess.check_output([sys.executable, "-c", _TIMED_IMPORT]))

    median = race.measure(lambda: statistics.median(seconds() for _ in range(15)))
    race.record("time after NumPy's", 1000 * median, at_most=30, unit=" ms")


def test_idle(race):
    """A pass that is left waiting, with its threads started and its ring full."""
    rows, widths, batch_size = TABLE
    batches = iter(bl.Loader(make_table(rows, widths), bl.Shuffled(batch_size), threads=4))
    next(batches)
    time.sleep(0.5)

    def other_threads():
        return time.process_time() - time.thread_time()

    before = other_threads()
    race.measure(lambda: time.sleep(2))
    share = max(other_threads() - before, 0) / 2
    race.record("its threads' share of a core", round(100 * share, 2), at_most=0, unit="%")
