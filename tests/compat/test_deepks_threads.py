"""A large DeePKS batch is copied by several threads."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from deepks_systems import write_system

pytest.importorskip("torch")
from batchloom.compat import deepks

FRAMES = 24
GRADIENTS = np.arange(FRAMES * 3 * 6 * 2000.0).reshape(FRAMES, 3, 6, -1)  # 288 kB a frame


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr("batchloom.compat.deepks._draws.available_threads", lambda: 4)
    files = {"l_e_delta": np.arange(float(FRAMES)), "eg_base": GRADIENTS[:, 0, 0]}
    return write_system(tmp_path / "a", FRAMES, grad_veg=GRADIENTS, **files)


def gives_whole_batches(reader, epochs=3):
    batches = [batch for _ in range(epochs) for batch in reader]
    return len(batches) > epochs and all(
        np.array_equal(batch["gveg"].numpy(), GRADIENTS[batch["lb_e"].numpy().astype(int).ravel()])
        for batch in batches
    )


def threads():
    return {thread.id for thread in psutil.Process().threads()}


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize(("batch_size", "group_batch"), [(13, 1), (2, 7)])
def test_every_frame_arrives_whole(path, batch_size, group_batch, mmap):
    assert gives_whole_batches(deepks.GroupReader([path] * 2, batch_size, group_batch, mmap=mmap))


def test_all_frames_at_once(path):
    assert np.array_equal(deepks.Reader(path, 1).sample_all()["gveg"].numpy(), GRADIENTS)


def test_readers_on_several_threads_share_the_workers(path):
    readers = [deepks.GroupReader(path, 13) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(gives_whole_batches, readers))


# ThreadSanitizer cannot follow threads that start in the child of a process with threads.
@pytest.mark.uninstrumented
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_workers_of_its_own_until_they_are_idle(path):
    reader = deepks.GroupReader(path, 13)
    assert gives_whole_batches(reader)
    if (child := os.fork()) == 0:
        status = 1
        try:
            if gives_whole_batches(reader) and len(threads()) > 1:
                deadline = time.monotonic() + 30
                while len(threads()) > 1 and time.monotonic() < deadline:
                    time.sleep(0.05)
                status = len(threads()) - 1
        finally:
            os._exit(status)
    assert gives_whole_batches(reader)
    assert os.waitpid(child, 0)[1] == 0
