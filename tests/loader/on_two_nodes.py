"""One of the four ranks that test_two_nodes.py starts."""

import os
from itertools import islice

import numpy as np
import pytest
import torch.distributed as dist

import batchloom as bl

dist.init_process_group("gloo")
rank = dist.get_rank()
ROWS, PLAN = 200, bl.ByShard(bl.Shuffled(3), window=2)
DATA = {"x": bl.Concat(np.split(np.arange(ROWS), [7, 7, 30, 55, 90, 101, 130, 131, 170]))}


def from_all(value):
    values = [None] * 4
    dist.all_gather_object(values, value)
    return values


def rows_in(batches):
    return [row for batch in batches for row in batch["x"][batch["valid"]].tolist()]


# Four ranks begin an epoch. Then each node holds one model, and the two finish it.
loader = bl.Loader(DATA, PLAN)
assert len(loader.report().host_bytes) == 2
begun = from_all(rows_in(islice(loader, 5)))
group, _ = dist.new_subgroups_by_enumeration([[0, 2], [1, 3]])
resumed = bl.Loader(DATA, PLAN, group=group)
resumed.load_state_dict(from_all(loader.state_dict())[0])
batches = list(resumed)
rest = from_all(rows_in(batches))
assert len(set(from_all(len(batches)))) == 1
assert rest[::2] == rest[1::2]
assert sorted(np.concatenate([*begun, *rest[::2]])) == list(range(ROWS))

# A rank that counts other hosts is stopped before its first batch.
if rank == 3:
    del os.environ["GROUP_WORLD_SIZE"]
    with pytest.raises(ValueError, match=r"on 4 hosts .* but on 2 .* set GROUP_WORLD_SIZE"):
        next(iter(loader))
    os.environ["GROUP_WORLD_SIZE"] = "2"
assert sorted(np.concatenate(from_all(rows_in(loader)))) == list(range(ROWS))
dist.destroy_process_group()
