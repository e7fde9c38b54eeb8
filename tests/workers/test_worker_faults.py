"""Workers that fail, parents that are killed, and machines with tight limits."""

import gc
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

torch = pytest.importorskip("torch")
from torch.utils import data

from batchloom.torch import DataLoader
from running import python
from torch_passes import Made, installed, next_or_error

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="reads /proc"),
    pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork"),
]
MB = 1 << 20
PROLOGUE = """
import os, sys, time, resource, torch
from batchloom.torch import DataLoader
class Rows(torch.utils.data.Dataset):
    def __init__(self, rows, size): self.rows, self.size = rows, size
    def __len__(self): return self.rows
    def __getitem__(self, row): return torch.full((self.size,), float(row)), row, str(row)
"""


def mapped_segments(process="self"):
    return Path(f"/proc/{process}/maps").read_text().count("memfd:batchloom")


def megabyte(row):
    return torch.full((MB,), row, dtype=torch.uint8)


@pytest.fixture(params=["drop-in", "installed"])
def kind(request):
    with installed():
        yield DataLoader if request.param == "drop-in" else data.DataLoader


def test_an_exception_arrives_as_torch_wraps_it_and_the_pass_goes_on(kind):
    batches = iter(kind(Made(3, lambda row: 6 // (row - 1)), num_workers=2))
    first, (name, message), last = (next_or_error(batches) for _ in range(3))
    assert (first, name, last) == (-6, "ZeroDivisionError", 6)
    assert message.startswith("Caught ZeroDivisionError in DataLoader worker process 1.")


def test_a_batch_that_cannot_be_pickled_is_an_error_and_no_hang(kind):
    loader = kind(Made(2, megabyte), collate_fn=lambda rows: (rows, lambda: 0), num_workers=1)
    with pytest.raises(Exception, match="local object"):
        list(loader)


def test_a_worker_that_times_out_loses_no_batch_of_a_resumed_run():
    batches = iter(loader := DataLoader(Made(3, lambda row: time.sleep(row) or row), num_workers=1))
    next(batches)
    batches._timeout = 0.01
    with pytest.raises(RuntimeError, match="timed out"):
        next(batches)
    assert loader.state_dict()["step"] == 1
    batches._timeout = 0
    assert next(batches) == 1


def test_a_worker_that_is_killed_is_an_error_and_its_batches_stay_whole(tmp_path):
    script = """
batches = iter(DataLoader(Rows(99, 10**5), num_workers=2))
kept = next(batches)[0], next(batches)[0]
try:
    os.kill(batches._workers[1].pid, 9)
    time.sleep(60)  # until torch's handler of SIGCHLD raises, which it may do at any line
except RuntimeError as error:
    print(error)
try:
    list(batches)
except RuntimeError as error:
    print(error)
del batches
print(kept[1].unique().tolist())
"""
    printed = python("-c", PROLOGUE + script).stdout
    assert "killed by signal" in printed
    assert "exited unexpectedly" in printed
    assert printed.endswith("[1.0]\n")


def test_memory_goes_with_the_last_batch():
    gc.collect()
    before = mapped_segments()
    batches = iter(DataLoader(Made(9, megabyte), num_workers=2))
    kept = list(batches)[4]
    assert mapped_segments() == before + 1
    del kept
    assert mapped_segments() == before


def test_forks_do_not_make_a_persistent_workers_memory_grow():
    train = DataLoader(Made(6, megabyte), num_workers=1, persistent_workers=True)
    before = mapped_segments()
    for _ in range(6):
        for _held in train:
            pass
        list(DataLoader([0], num_workers=1, multiprocessing_context="fork"))
    assert mapped_segments() - before <= 2
    assert mapped_segments(train._iterator._workers[0].pid) - before <= 2


@pytest.mark.parametrize("ending", ["ctrl-c", "kill"])
def test_no_process_and_no_file_outlives_the_parent(ending):
    script = """
for step, batch in enumerate(DataLoader(Rows(10**7, 10**5), num_workers=2)):
    if step == 9: print(flush=True)
"""
    with subprocess.Popen(
        [sys.executable, "-c", PROLOGUE + script],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as parent:
        parent.stdout.readline()
        workers = psutil.Process(parent.pid).children(recursive=True)
        assert all(mapped_segments(each.pid) for each in workers)
        assert not list(Path("/dev/shm").glob(f"torch_{workers[0].pid}_*"))
        os.killpg(parent.pid, signal.SIGINT) if ending == "ctrl-c" else parent.kill()
        errors = parent.communicate(timeout=60)[1]  # which waits for all who hold its pipes
    assert len(workers) == 2
    assert (b"KeyboardInterrupt" in errors) == (ending == "ctrl-c")
    # A file in memory ends with the last process that maps it.
    deadline = time.monotonic() + 30
    while any(map(is_alive, workers)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(map(is_alive, workers))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_thousand_batches_are_kept_with_few_descriptors():
    script = """
resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
kept = list(DataLoader(Rows(1000, 20_000), num_workers=2))
kept += [batch for _ in range(70) for batch in DataLoader(Rows(1, 20_000), num_workers=1)]
print(all(x.unique().tolist() == [row] for x, row, _ in kept), len(kept))
"""
    result = python("-c", PROLOGUE + script)
    assert result.stdout == "True 1070\n", result.stderr


def test_where_the_system_refuses_a_segment_batches_go_torchs_way():
    script = """
from batchloom import _core
def refuse(worker): _core.SharedPool.empty = lambda self, size: None
batches = list(DataLoader(Rows(3, 10**5), None, num_workers=1, worker_init_fn=refuse))
print([(x.is_shared(), x.unique().item()) for x, *_ in batches])
"""
    result = python("-c", PROLOGUE + script)
    assert result.stdout == "[(True, 0.0), (True, 1.0), (True, 2.0)]\n", result.stderr


def test_large_batches_need_no_room_in_dev_shm():
    unshare = [shutil.which("unshare") or "unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mount -t tmpfs -o size=64m tmpfs /dev/shm"
    if not shutil.which("unshare") or subprocess.run([*unshare, mount], check=False).returncode:
        pytest.skip("needs a mount namespace")
    script = """
collate = lambda samples: torch.utils.data.default_collate(samples)
for options in ({}, {"collate_fn": collate}):
    print([x[-1, -1].item() for x, *_ in DataLoader(Rows(8, 5 << 20), 4, num_workers=2, **options)])
"""
    command = [*unshare, f'{mount} && exec "$0" -c "$1"', sys.executable, PROLOGUE + script]
    result = subprocess.run(command, capture_output=True, text=True, timeout=200, check=False)
    assert result.stdout == "[3.0, 7.0]\n" * 2, result.stderr
