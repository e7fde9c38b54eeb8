"""Real ranks: those that hold parts of one model get equal batches, and the others their own."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import batchloom as bl
from support import epoch_rows, run_python

# Each process's data-parallel rank.
SHARES = {
    (0, 1, 2, 3): [
        *("no mesh", "hybrid shards", "one unnamed dimension", "unnamed FSDP", "experts"),
        "Lightning, DDP",
    ],
    (0, 0, 1, 1): [
        *("dp, tp", "dp, cp", "group", "group, pickled", "rank and world_size"),
        *("Lightning", "Lightning, BatchSampler", "Fabric", "Accelerate", "frozen heap"),
    ],
    (0, 1, 0, 1): ["pp, dp"],
    (0, 0, 0, 0): ["tp", "replicated heads", "Lightning, tp", "Lightning, one device"],
}


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    if not all(map(find_spec, ["lightning", "accelerate"])):
        pytest.skip("needs lightning and accelerate")
    folder = tmp_path_factory.mktemp("mesh")
    environment = {
        "OMP_NUM_THREADS": "1",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": "0",
        "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
    }
    run_python(Path(__file__).with_name("on_a_mesh.py"), folder, timeout=240, **environment)
    return [json.loads((folder / f"rank{rank}.json").read_text()) for rank in range(4)]


@pytest.mark.parametrize(
    ("case", "shares"), [(case, shares) for shares, cases in SHARES.items() for case in cases]
)
def test_the_rows_are_shared_among_the_data_parallel_ranks_alone(seen, case, shares):
    size = len(set(shares))
    expected = [
        epoch_rows(bl.Loader({"x": np.arange(24)}, bl.Shuffled(3), rank=rank, world_size=size))
        for rank in range(size)
    ]
    assert sorted(np.concatenate(expected)) == list(range(24))
    assert [process[case] for process in seen] == [expected[share] for share in shares]


@pytest.mark.parametrize(
    "case", ["unnamed", "unknown name", "unnamed tp", "part of the ranks", "meshes that disagree"]
)
def test_a_mesh_that_does_not_tell_is_refused(seen, case):
    assert all("cannot tell which ranks need the same batches" in each[case] for each in seen)
