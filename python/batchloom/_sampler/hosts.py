"""Among how many hosts `ByShard` deals its shards. Ranks that differed here would lose rows."""

import os
import sys
from functools import cache

from batchloom._sampler.ranks import torch_rank_info


def count_hosts(world_size: int) -> int:
    """How many hosts have equal runs of these ranks. In doubt each rank counts as one."""
    nodes = _count("GROUP_WORLD_SIZE") or _count("CROSS_SIZE")  # of torchrun, and of DeepSpeed
    # srun may have started only the daemons of mpirun, and not on every node.
    if not nodes and (tasks := _count("SLURM_STEP_NUM_TASKS")) and tasks % world_size == 0:
        nodes = _count("SLURM_STEP_NUM_NODES")
    hosts = nodes if nodes and world_size % nodes == 0 else world_size
    processes = torch_rank_info().world_size
    if min(world_size, processes) > 1:
        from multiprocessing import current_process  # which would slow `import batchloom` down

        # A DataLoader's worker must leave its parent's connection to the store alone.
        if not current_process().daemon:
            _require_agreement(hosts, world_size, processes)
    return hosts


def _count(variable: str) -> int:
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else 0


@cache
def _require_agreement(hosts: int, world_size: int, processes: int) -> None:
    """The first rank leaves its count in torch's store, so none waits for another."""
    key = f"batchloom/hosts/{world_size}/{processes}"  # the store may outlive an elastic restart
    try:
        store = sys.modules["torch.distributed"].distributed_c10d._get_default_store()
        first = int(store.compare_set(key, "", str(hosts)))
    except (AttributeError, RuntimeError):  # no store that can tell
        return
    if first != hosts:
        raise ValueError(
            f"ByShard's {world_size} ranks are on {hosts} hosts by this one's environment, but on "
            f"{first} by another's; set GROUP_WORLD_SIZE to the number of machines on all of them"
        )
