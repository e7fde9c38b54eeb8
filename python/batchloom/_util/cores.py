"""How many threads and how much memory this process may use."""

import math
import os
import resource
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

# Set by torchrun, Open MPI, MPICH and Slurm.
_LOCAL_RANK_COUNTS = (
    "LOCAL_WORLD_SIZE",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "SLURM_STEP_TASKS_PER_NODE",
    "SLURM_NTASKS_PER_NODE",
)


def available_threads(root: Path = Path("/")) -> int:
    """This rank's share of the host's cores, within its affinity and the container's quota."""
    own = _allowed_cores(0)
    launcher, ranks = _local_ranks()
    shared = min([max(own, _cores_of_all_ranks(launcher, ranks)), *_quotas(root)])
    return max(1, min(own, shared // ranks))


def most_memory(root: Path = Path("/")) -> int:
    """The host's memory in bytes, within this process's limits and the container's."""
    caps = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    caps += [each[0] for each in _limits(root, "memory", ["memory.limit_in_bytes"], "memory.max")]
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([physical, *(cap for cap in caps if cap != resource.RLIM_INFINITY)])


def _allowed_cores(process: int) -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(process))
    return os.cpu_count() or 1


def _local_ranks() -> tuple[str | None, int]:
    """The variable that counts the ranks on this host, and their number."""
    for variable in _LOCAL_RANK_COUNTS:
        if count := _count_in(variable):
            return variable, count
    return None, 1


def _cores_of_all_ranks(launcher: str | None, ranks: int) -> int:
    """More than this process may use, if its launcher has bound each rank to cores of its own."""
    if launcher is None:
        return 0
    if launcher == "LOCAL_WORLD_SIZE":  # torchrun is the parent, and may itself be confined
        try:
            return _allowed_cores(os.getppid())
        except OSError:
            return 0
    allotted = _count_in("SLURM_CPUS_PER_TASK") * ranks * launcher.startswith("SLURM")
    return allotted or _count_in("SLURM_CPUS_ON_NODE") or os.cpu_count() or 1


def _count_in(variable: str) -> int:
    # Slurm lists the nodes, as in "4(x2),3", and the first has the most.
    count = os.environ.get(variable, "").split(",")[0].split("(")[0]
    return int(count) if count.isdecimal() else 0


def _quotas(root: Path) -> Iterator[int]:
    """The CPU quotas, in cores, of this process's control groups and of all their ancestors."""
    for fields in _limits(root, "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"], "cpu.max"):
        if len(fields) == 2:
            yield math.ceil(fields[0] / fields[1])


def _limits(root: Path, controller: str, old_files: list[str], file: str) -> Iterator[list[int]]:
    """The numbers that a controller has set at each level of this process's control groups.

    `old_files` hold them in version 1 of control groups, and `file` in version 2.
    """
    mounts = f"{root}/sys/fs/cgroup"  # as strings, since pathlib would take most of the time
    for line in _read(f"{root}/proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        for level in accumulate(name.rstrip("/").split("/"), "{}/{}".format):
            if controllers:
                fields = [_read(f"{mounts}/{controller}{level}/{each}") for each in old_files]
            else:
                fields = _read(f"{mounts}{level}/{file}").split()
            if fields and all(field.isdecimal() for field in fields):
                yield list(map(int, fields))


def _read(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            return os.fsdecode(file.read()).strip()
    except OSError:
        return ""
