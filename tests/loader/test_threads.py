"""How many threads a loader uses."""

import os
import time

import numpy as np
import pytest

import batchloom as bl
from batchloom._util import cores
from support import exporters


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Writes files of a made-up /proc and /sys, and says how many of 16 cores are then used."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    for variable in cores._LOCAL_RANK_COUNTS:
        monkeypatch.delenv(variable, raising=False)

    def threads(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
        return cores.available_threads(tmp_path)

    return threads


def test_affinity_alone(machine):
    assert machine({}) == 16


def test_the_tightest_quota_of_a_group_and_its_ancestors(machine):
    files = {
        "proc/self/cgroup": "0::/pod/job",
        "sys/fs/cgroup/cpu.max": "max 100000",
        "sys/fs/cgroup/pod/cpu.max": "250000 100000",
        "sys/fs/cgroup/pod/job/cpu.max": "800000 100000",
    }
    assert machine(files) == 3


@pytest.mark.parametrize(("quota", "threads"), [("400000", 4), ("-1", 16), ("20000", 1)])
def test_a_version_one_quota_seen_from_inside_a_container(machine, quota, threads):
    files = {
        "proc/self/cgroup": "5:memory:/docker/a\n4:cpu,cpuacct:/docker/a",
        "sys/fs/cgroup/cpu/cpu.cfs_quota_us": quota,
        "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000",
    }
    assert machine(files) == threads


@pytest.mark.parametrize(
    ("variable", "value", "threads"),
    [
        ("LOCAL_WORLD_SIZE", "4", 4),
        ("LOCAL_WORLD_SIZE", "32", 1),
        ("LOCAL_WORLD_SIZE", "many", 16),
        ("OMPI_COMM_WORLD_LOCAL_SIZE", "2", 8),
        ("SLURM_STEP_TASKS_PER_NODE", "8(x2),7", 2),
    ],
)
def test_ranks_on_one_host_share_its_cores(machine, monkeypatch, variable, value, threads):
    monkeypatch.setenv(variable, value)
    assert machine({}) == threads


def started(batch_size, **options):
    loader = bl.Loader({"x": np.zeros((100_000, 100), "u1")}, bl.Shuffled(batch_size), **options)
    batches = iter(loader)
    next(batches)
    return loader, batches


@pytest.mark.usefixtures("machine")
def test_the_loader_chooses_by_batch_size_unless_told(monkeypatch):
    monkeypatch.setattr(cores, "_quotas", lambda root: [])
    assert started(32)[1]._thread_setup.workers == 0
    assert started(4096)[1]._thread_setup.workers == 7
    assert started(4096, threads=1)[1]._thread_setup.workers == 0
    assert started(32, threads=3)[1]._thread_setup.workers == 2


def test_a_run_of_large_batches_does_not_fill_the_whole_ring():
    offsets = np.cumsum([0, 1, *[2**22] * 70, *[1] * 2000])
    column = bl.Ragged(np.broadcast_to(np.uint8(0), offsets[-1]), offsets)
    loader = bl.Loader({"x": column}, bl.Sequential(1), threads=2)
    batches = iter(loader)
    next(batches)
    time.sleep(0.5)
    assert batches._thread_setup.depth == 64
    assert exporters(loader)[0].pool.in_use <= 17
    assert sum(1 for _ in batches) == 2070


def test_workers_fill_the_ring_while_the_caller_does_something_else():
    loader, batches = started(1000, threads=2)
    pool = exporters(loader)[0]
    deadline = time.monotonic() + 30
    while pool.pool.in_use < batches._thread_setup.depth - 1 and time.monotonic() < deadline:
        time.sleep(0.001)
    assert batches._thread_setup.depth - 1 <= pool.pool.in_use <= batches._thread_setup.depth
    assert loader.state_dict()["step"] == 1
