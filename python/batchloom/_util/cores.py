"""How many threads this process may use without crowding out its neighbours."""

import math
import os
from collections.abc import Iterator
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
    """The cores that affinity and container quota allow, shared among the ranks on this host."""
    cores = min([_allowed_cores(), *_quotas(root)])
    return max(1, cores // _local_ranks())


def _allowed_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _local_ranks() -> int:
    for variable in _LOCAL_RANK_COUNTS:
        # Slurm lists the nodes, as in "4(x2),3", and the first has the most.
        count = os.environ.get(variable, "").split(",")[0].split("(")[0]
        if count.isdecimal() and int(count) > 0:
            return int(count)
    return 1


def _quotas(root: Path) -> Iterator[int]:
    """The CPU quotas, in cores, of this process's control groups and of all their ancestors."""
    mounts = root / "sys/fs/cgroup"
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = Path(name.lstrip("/"))
        for level in (group, *group.parents):
            if controllers:  # version 1
                folder = mounts / "cpu" / level
                fields = [_read(folder / "cpu.cfs_quota_us"), _read(folder / "cpu.cfs_period_us")]
            else:
                fields = _read(mounts / level / "cpu.max").split()
            if len(fields) == 2 and all(field.isdecimal() for field in fields):
                yield math.ceil(int(fields[0]) / int(fields[1]))


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
