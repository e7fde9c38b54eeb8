"""The shared pool by itself, with both of its ends in one process. The sanitizers run this too."""

import os
import queue
import sys
import threading
from collections import deque

import numpy as np
import pytest

from batchloom import _core

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs memfd_create")
MB = 1 << 20


class Ends:
    def __init__(self, batches_kept=4):
        self.pool, self.segments, self.files = _core.SharedPool(batches_kept), {}, {}

    def send(self, size, value):
        made = self.pool.empty(size)
        made[:] = value
        number, offset, descriptor = self.pool.lend(made.ctypes.data)
        self.pool.end_batch()
        if descriptor >= 0:
            self.segments[number] = _core.SharedSegment(descriptor)
            self.files[number] = os.dup(descriptor)
        return self.segments[number].adopt(offset, size)

    def resident(self):
        return 512 * sum(os.fstat(each).st_blocks for each in self.files.values())


@pytest.fixture
def ends():
    yield (made := Ends())
    for each in made.files.values():
        os.close(each)


def test_batches_of_any_size_use_the_same_pages_again(ends):
    held = deque(maxlen=3)
    for number, size in enumerate(np.random.default_rng(0).integers(MB // 2, MB, 300).tolist()):
        held.append((number % 256, ends.send(size, number % 256)))
        assert all(each.min() == each.max() == value for value, each in held)
    assert len(ends.segments) == 1
    assert ends.resident() < 6 * MB
    assert held[0][1].ctypes.data % 64 == 0


def test_it_grows_for_kept_batches_and_gives_their_memory_back(ends):
    kept = [ends.send(MB, number) for number in range(150)]
    assert [(each[0], each[-1]) for each in kept] == [(n, n) for n in range(150)]
    assert ends.resident() > 150 * MB
    assert len(ends.segments) <= 3
    label = kept[70][:4]
    del kept
    assert ends.resident() < 12 * MB
    assert label.tolist() == [70] * 4
    assert [each.finished for each in ends.segments.values()] == [True, False, True]
    assert ends.send(MB, 1).sum() == MB


def test_closing_keeps_only_what_is_held(ends):
    batches = [ends.send(MB, number) for number in range(5)]
    kept = batches[2]
    del batches
    ends.segments[0].close()
    assert ends.resident() < 1.1 * MB
    assert kept.min() == kept.max() == 2
    del kept
    assert ends.resident() < 0.1 * MB


def test_a_buffer_returns_only_when_both_ends_have_let_go(ends):
    made = ends.pool.empty(MB)
    made[:] = 9
    ends.send(MB, 0)
    for _ in range(3):
        number, offset, _ = ends.pool.lend(made.ctypes.data)
        assert ends.segments[number].adopt(offset, MB).min() == 9
        ends.send(MB, 1)
    assert made.min() == 9


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_keeps_the_batch_that_it_inherited(ends):
    batch, (reader, writer) = ends.send(MB, 7), os.pipe()
    if not (child := os.fork()):
        os.read(reader, 1)
        intact = batch.min() == batch.max() == 7 and ends.pool.empty(MB) is None
        del batch
        os._exit(not intact)
    del batch
    later = [ends.send(MB, 1) for _ in range(3)]
    ends.segments[0].close()
    os.write(writer, b".")
    assert os.waitpid(child, 0)[1] == 0
    assert ends.segments[0].finished
    assert all(each.min() == 1 for each in later)
    for each in (reader, writer):
        os.close(each)


def test_batches_are_let_go_on_other_threads(ends):
    batches, wrong = queue.SimpleQueue(), []

    def consume():
        while (item := batches.get()) is not None:
            if not item[1].min() == item[1].max() == item[0]:
                wrong.append(item[0])

    threads = [threading.Thread(target=consume) for _ in range(2)]
    for thread in threads:
        thread.start()
    for number in range(400):
        batches.put((number % 256, ends.send(4096 + 997 * number, number % 256)))
    for _ in threads:
        batches.put(None)
    for thread in threads:
        thread.join()
    assert wrong == []


def test_what_it_declines_or_refuses(ends):
    assert ends.pool.empty(_core.least_shared_bytes - 1) is None
    assert ends.pool.empty(2**60) is None
    made = ends.pool.empty(MB)
    assert ends.pool.lend(made.ctypes.data + 64) is None
    assert ends.pool.lend(np.zeros(9).ctypes.data) is None
    ends.send(MB, 0)
    for offset, size in [(0, 1), (2**40, 1), (os.sysconf("SC_PAGESIZE"), 2 * MB)]:
        with pytest.raises(RuntimeError, match="not in its segment"):
            ends.segments[0].adopt(offset, size)
    with pytest.raises(OSError, match="cannot map"):
        _core.SharedSegment(-1)
