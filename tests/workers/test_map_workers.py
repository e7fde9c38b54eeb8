"""The processes that make a Map's rows: how they start, fail and end."""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import batchloom as bl
from map_rows import noisy_frames, process
from running import python
from support import ROOT, snapshots

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="reads /proc"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]
FRAMES = bl.Map(range(60), noisy_frames, lengths={"frames": None})
PROLOGUE = f"""
import multiprocessing, os, sys, time
sys.path.append({str(ROOT / "tests/helpers")!r})
sys.modules["torch"] = None  # so that importing it fails
import batchloom as bl, map_rows
from support import snapshots
"""


def program(folder, source):
    (folder / "program.py").write_text(PROLOGUE + source)
    return folder / "program.py"


def mapped_segments():
    gc.collect()
    return Path("/proc/self/maps").read_text().count("memfd:batchloom")


def has_ended(pid, within=0):
    deadline = time.monotonic() + within
    while True:
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_each_start_method_without_torch_and_a_parent_that_is_killed(method, tmp_path):
    source = """
def counted(item, rng):
    with item.get_lock():
        item.value += 1
    return 0
def stuck(item, rng):
    return time.sleep(1000) if item > 1 else os.getpid()
if __name__ == "__main__":
    frames = bl.Map(range(40), map_rows.noisy_frames, lengths={"frames": None})
    expected = snapshots(bl.Loader(frames, bl.Shuffled(8)))
    multiprocessing.set_start_method(sys.argv[1])
    assert snapshots(bl.Loader(frames, bl.Shuffled(8), workers=2)) == expected
    calls = multiprocessing.Value("i")
    list(bl.Loader(bl.Map([calls] * 3, counted), bl.Sequential(1), workers=1))
    assert calls.value == 3
    batches = iter(bl.Loader(bl.Map(range(9), stuck), bl.Sequential(1), workers=2))
    print(next(batches)["data"][0], next(batches)["data"][0], flush=True)
    time.sleep(1000)
"""
    command = [sys.executable, program(tmp_path, source), method]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as parent:
        try:
            workers = set(map(int, parent.stdout.readline().split()))
        finally:
            parent.kill()
    assert len(workers) == 2
    assert all(has_ended(each, within=20) for each in workers)


def test_workers_that_cannot_start_are_an_error_and_no_hang(tmp_path):
    source = """
multiprocessing.set_start_method("spawn", force=True)
for function in (lambda item, rng: item, map_rows.process)[__name__ != "__main__":]:
    try:  # with no guard, which ends each worker as it starts
        list(bl.Loader(bl.Map(list(range(10**5)), function), bl.Sequential(10**4), workers=1))
    except TypeError as error:
        print(error)
"""
    result = python(program(tmp_path, source))
    assert "define functions at the top of a module" in result.stdout
    assert "exited with code 1 before it had made the rows [0, 1," in result.stderr


def test_batches_arrive_in_shared_memory_which_goes_with_the_last_of_them():
    before = mapped_segments()
    kept = list(bl.Loader(FRAMES, bl.Shuffled(6), workers=2))
    assert mapped_segments() == before + 2
    assert snapshots(kept) == snapshots(bl.Loader(FRAMES, bl.Shuffled(6)))
    del kept
    assert mapped_segments() == before


def test_buffers_are_used_again():
    rows = bl.Map(range(200), lambda item, rng: np.full(10_000, item))
    loader = bl.Loader(rows, bl.Sequential(1), workers=1)
    assert len({batch["data"].ctypes.data for batch in loader}) < 12


def test_where_the_system_refuses_a_segment_batches_go_as_bytes(monkeypatch):
    monkeypatch.setattr(bl._core.SharedPool, "serve_all_pools", lambda self: None)
    monkeypatch.setattr(bl._core.SharedPool, "empty", lambda self, size: None)
    batches = list(bl.Loader(FRAMES, bl.Shuffled(30), workers=1))
    assert snapshots(batches) == snapshots(bl.Loader(FRAMES, bl.Shuffled(30)))
    assert batches[0]["frames"].flags.writeable


@pytest.mark.parametrize("steps", [2, 8], ids=["abandoned", "finished"])
def test_workers_end_with_their_pass(steps):
    batches = iter(bl.Loader(bl.Map(range(8), process), bl.Sequential(1), workers=2))
    workers = {next(batches)["data"].item() for _ in range(steps)}
    assert len(workers - {os.getpid()}) == 2
    if steps == 2:
        del batches
    assert not any(map(psutil.pid_exists, workers))


def test_a_worker_that_is_stuck_is_killed(monkeypatch):
    monkeypatch.setattr("batchloom._workers.processes._TIME_TO_FINISH", 0.05)
    rows = bl.Map([0, 1000], lambda item, rng: time.sleep(item) or os.getpid())
    worker = next(iter(bl.Loader(rows, bl.Sequential(1), workers=1)))["data"].item()
    assert not psutil.pid_exists(worker)


def test_each_pass_sees_the_items_as_they_are():
    items = [1]
    loader = bl.Loader(bl.Map(items), bl.Sequential(1), workers=1)
    for items[0] in (2, 3):
        assert [batch["data"].item() for batch in loader] == items


def test_a_row_that_raises_costs_no_new_workers():
    rows = bl.Map([1, 0, 1], lambda item, rng: os.getpid() // item)
    batches = iter(bl.Loader(rows, bl.Sequential(1), workers=1))
    first = next(batches)
    with pytest.raises(ZeroDivisionError):
        next(batches)
    assert next(batches) == first


@pytest.mark.parametrize(
    ("die", "cause"),
    [(lambda: os.kill(os.getpid(), signal.SIGKILL), "signal 9"), (lambda: sys.exit(3), "code 3")],
)
def test_a_dead_worker_fails_its_batch_and_the_pass_goes_on(die, cause):
    rows = bl.Map(range(6), lambda item, rng: die() if item == 3 else item)
    batches = iter(bl.Loader(rows, bl.Sequential(1), workers=2))
    assert [next(batches)["data"].item() for _ in range(3)] == [0, 1, 2]
    with pytest.raises(RuntimeError, match=rf"{cause} .*before it had made the rows \[3\]"):
        next(batches)
    assert [batch["data"].item() for batch in batches] == [4, 5]


def test_a_worker_that_dies_before_its_memory_has_been_mapped_loses_no_good_batch():
    rows = bl.Map(range(4), lambda item, rng: os._exit(1) if item == 3 else np.full(9999, item))
    batches = iter(bl.Loader(rows, bl.Sequential(1), workers=2))
    next(batches)
    while len(multiprocessing.active_children()) > 1:
        time.sleep(0.01)
    assert [next(batches)["data"][0, 0] for _ in range(2)] == [1, 2]
    with pytest.raises(RuntimeError, match=r"rows \[3\]"):
        next(batches)


def test_what_cannot_be_pickled_is_an_error_and_no_hang():
    class LocalError(Exception):
        pass

    def row(item, rng):
        if item:
            raise LocalError("why")
        return threading.Lock()

    batches = iter(bl.Loader(bl.Map([0, 1], row), bl.Sequential(1), workers=1))
    with pytest.raises(TypeError, match="cannot pickle"):
        next(batches)
    with pytest.raises(RuntimeError, match="row 1 raised LocalError: why"):
        next(batches)


def test_ctrl_c_loses_no_batch(tmp_path):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it

    def row(item, rng):
        if item == 1 and not (tmp_path / "sent").exists():
            (tmp_path / "sent").touch()
            time.sleep(0.2)
            os.kill(os.getppid(), signal.SIGINT)
            time.sleep(0.2)
        return item

    batches, found = iter(bl.Loader(bl.Map(range(3), row), bl.Sequential(1), workers=1)), []
    with pytest.raises(KeyboardInterrupt):
        found.extend(batches)
    assert [batch["data"].item() for batch in [*found, *batches]] == [0, 1, 2]


def test_a_fork_goes_on_with_workers_of_its_own():
    batches = iter(bl.Loader(bl.Map(range(9)), bl.Sequential(1), workers=2))
    next(batches)
    if not (child := os.fork()):
        try:
            os._exit([batch["data"].item() for batch in batches] != list(range(1, 9)))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert [batch["data"].item() for batch in batches] == list(range(1, 9))
