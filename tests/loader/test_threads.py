"""How many threads a loader uses."""

import os
import threading
import time

import numpy as np
import pytest

import batchloom as bl
from batchloom._util import cores
from support import exporters, thread_setup


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Writes files of a made-up /proc and /sys, and says how many of 16 cores are then used."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 16)
    for variable in (*cores._LOCAL_RANK_COUNTS, "SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"):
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


@pytest.mark.parametrize(
    ("variables", "threads"),
    [
        ({"SLURM_NTASKS_PER_NODE": "8"}, 16),
        ({"SLURM_NTASKS_PER_NODE": "8", "SLURM_CPUS_PER_TASK": "16"}, 16),
        ({"SLURM_NTASKS_PER_NODE": "8", "SLURM_CPUS_PER_TASK": "2"}, 2),
        ({"SLURM_NTASKS_PER_NODE": "8", "SLURM_CPUS_ON_NODE": "16"}, 2),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "16"}, 8),
        ({"LOCAL_WORLD_SIZE": "8", "SLURM_NTASKS_PER_NODE": "1"}, 2),  # confined with torchrun
    ],
)
def test_a_rank_that_is_bound_to_its_own_cores_uses_them(machine, monkeypatch, variables, threads):
    monkeypatch.setattr(os, "cpu_count", lambda: 128)
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    assert machine({}) == threads


def test_torchrun_may_bind_its_ranks_too(machine, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64 if process else 8))
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "8")
    assert machine({}) == 8
    assert machine({"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "1600000 100000"}) == 2


@pytest.mark.usefixtures("machine")
def test_small_batches_from_a_mapped_file_are_read_ahead(tmp_path, monkeypatch):
    monkeypatch.setattr(cores, "_quotas", lambda root: [])
    bl.save(tmp_path, {"x": np.arange(100), "y": bl.Ragged(np.arange(100), np.arange(101))})
    for column in bl.load(tmp_path).values():
        setup = thread_setup(bl.Loader({"x": column}, bl.Shuffled(2)))
        assert (setup.workers, setup.look_ahead) == (1, True)


@pytest.mark.parametrize("threads", [1, 3])
def test_threads_are_obeyed_where_pillow_decodes(tmp_path, monkeypatch, threads):
    pillow = pytest.importorskip("PIL.Image")
    pillow.new("RGB", (4, 4)).save(tmp_path / "a.png")
    seen, together, opening = set(), threading.Barrier(threads, timeout=20), pillow.open

    def recording(path):
        seen.add(threading.get_ident())
        together.wait()
        return opening(path)

    monkeypatch.setattr(pillow, "open", recording)
    images = bl.Images([tmp_path / "a.png"] * 12, size=2)
    list(bl.Loader({"x": images}, bl.Sequential(12), threads=threads))
    assert len(seen) == threads


def table_loader(batch_size, **options):
    return bl.Loader({"x": np.zeros((100_000, 100), "u1")}, bl.Shuffled(batch_size), **options)


@pytest.mark.usefixtures("machine")
def test_the_loader_chooses_by_batch_size_unless_told(monkeypatch):
    monkeypatch.setattr(cores, "_quotas", lambda root: [])
    assert thread_setup(table_loader(32)).workers == 0
    assert thread_setup(table_loader(4096)).workers == 7
    assert thread_setup(table_loader(4096, threads=1)).workers == 0
    assert thread_setup(table_loader(32, threads=3)).workers == 2


def test_a_run_of_large_batches_does_not_fill_the_whole_ring():
    offsets = np.cumsum([0, 1, *[2**22] * 70, *[1] * 2000])
    column = bl.Ragged(np.broadcast_to(np.uint8(0), offsets[-1]), offsets)
    loader = bl.Loader({"x": column}, bl.Sequential(1), threads=2)
    batches = iter(loader)
    next(batches)
    time.sleep(0.5)
    assert exporters(loader)[0].pool.in_use <= 17
    assert sum(1 for _ in batches) == 2070
    assert thread_setup(loader).depth == 64


def test_workers_fill_the_ring_while_the_caller_does_something_else():
    loader = table_loader(1000, threads=2)
    depth, batches = thread_setup(loader).depth, iter(loader)
    next(batches)
    pool = exporters(loader)[0]
    deadline = time.monotonic() + 30
    while pool.pool.in_use < depth - 1 and time.monotonic() < deadline:
        time.sleep(0.001)
    assert depth - 1 <= pool.pool.in_use <= depth
    assert loader.state_dict()["step"] == 1
