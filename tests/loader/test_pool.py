import numpy as np
import pytest

import batchloom as bl
from support import exporters, thread_setup


def pictures(threads):
    data = {"image": np.zeros((2000, 10_000), np.uint8), "label": np.arange(2000)}
    return bl.Loader(data, bl.Shuffled(10), threads=threads)


@pytest.mark.parametrize("threads", [1, 4])
def test_keeping_labels_does_not_keep_images(threads):
    loader = pictures(threads)
    labels = [batch["label"][:] for batch in loader]
    image_pool, label_pool = (exporter.pool for exporter in exporters(loader))
    assert (image_pool.in_use, label_pool.in_use) == (0, len(labels))


@pytest.mark.parametrize("threads", [1, 4])
def test_allocations_do_not_grow_with_the_epochs(threads):
    loader = pictures(threads)
    depth = thread_setup(loader).depth
    assert sum(1 for _ in range(20) for _ in loader) == 4000
    assert exporters(loader)[0].pool.allocations <= depth + 3


def test_idle_memory_is_bounded_after_a_whole_epoch_was_kept():
    loader = pictures(threads=1)
    assert len(list(loader)) == 200
    pool = exporters(loader)[0].pool
    assert (pool.allocations, pool.in_use) == (200, 0)
    assert 0 < pool.idle_bytes <= 4 * 2**20


def test_buffers_are_aligned_to_a_cache_line():
    assert {value.ctypes.data % 64 for batch in pictures(1) for value in batch.values()} == {0}


@pytest.mark.parametrize("threads", [1, 4])
def test_a_few_huge_batches_do_not_make_every_buffer_huge(threads):
    lengths = np.random.default_rng(0).integers(20, 61, 20_000)
    lengths[::2000] = 8000
    frames = np.broadcast_to(np.ones(32, np.float32), (lengths.sum(), 32))
    column = bl.Ragged(frames, np.r_[0, lengths.cumsum()])
    loader = bl.Loader({"x": column}, bl.Shuffled(32), threads=threads)
    exporter, largest, most_idle, allocations = exporters(loader)[0], 0, 0, []
    for _ in range(30):
        for batch in loader:
            largest = max(largest, batch["x"].nbytes)
            most_idle = max(most_idle, exporter.pool.idle_bytes)
        allocations.append(exporter.pool.allocations)
    assert largest > 30e6
    assert most_idle < 250e6
    assert allocations[-1] - allocations[9] < 20 * 625 / 100
