"""One of the processes that test_jax_hosts.py starts. Each has two devices on the CPU."""

import sys
from functools import partial
from itertools import pairwise

import jax
import numpy as np
import pytest
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxlib import _jax

import batchloom as bl
from plan_cases import CASES, LENGTHS, ROWS
from support import numbered

address, process = sys.argv[1], int(sys.argv[2])
jax.config.update("jax_cpu_collectives_implementation", "gloo")
# Gloo would listen on the address of the machine's name, and JAX has no setting for another.
_jax.make_gloo_tcp_collectives = partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
jax.distributed.initialize(
    address, 2, process, cluster_detection_method="deactivate", coordinator_bind_address=address
)
DEVICES = np.array(jax.devices())


def sharding(devices, *spec):
    return NamedSharding(Mesh(devices, ("data", "model")[: devices.ndim]), PartitionSpec(*spec))


def whole_batches(data, plan, device, **options):
    """An epoch, as every process sees its global arrays."""
    loader = bl.Loader(data, plan, to="jax", device=device, index=True, **options)
    spec, batches = loader.spec(), []
    for batch in loader:
        arrays = {key: value for key, value in batch.items() if isinstance(value, jax.Array)}
        assert all(value.sharding.device_set == set(DEVICES) for value in arrays.values())
        assert all(np.less_equal(arrays[key].shape, spec[key].shape).all() for key in arrays)
        batches.append(process_allgather(arrays, tiled=True))
    assert len(batches) == len(loader)
    return batches


def each_row_comes_once(batches):
    rows = np.concatenate([batch["index"] for batch in batches])
    assert sorted(rows[rows >= 0]) == list(range(ROWS))


ALONG = sharding(DEVICES, "data")
for name in ["shuffled", "shards", "shards-buckets", "buckets-two-budgets"]:
    plan, data = CASES[name][:2]
    batches = whole_batches(data, plan, ALONG)
    each_row_comes_once(batches)
    for batch in batches:
        np.testing.assert_array_equal(batch["row"][batch["valid"]], batch["index"][batch["valid"]])
        if "words" in batch:  # which is time-major
            np.testing.assert_array_equal((batch["words"] >= 0).sum(0), batch["words_lengths"])

# `cu_seqlens` runs over the global batch.
frames = numbered(LENGTHS)
batches = whole_batches({"x": frames}, bl.Packed(3, 40), ALONG)
each_row_comes_once(batches)
for batch in batches:
    bounds, flat = batch["cu_seqlens"], batch["x"].ravel()
    assert (bounds[0], bounds[-1]) == (0, 8 * 40)
    spans = [(a, b) for a, b in pairwise(bounds) if a < b]
    found = [flat[a:b].tolist() for a, b in spans if batch["segment_ids"].ravel()[a]]
    assert found == [frames[row].tolist() for row in batch["index"][batch["valid"]]]

# So do the numbers of nodes and graphs.
graphs = [
    {"nodes": np.arange(1 + row % 5), "senders": [row % 5, 0], "receivers": [0, 0]}
    for row in range(20)
]
data = {"g": bl.Graphs.from_list(graphs, pad_to=(20, 16, 6), graph_index=True)}
for batch in whole_batches(data, bl.Budget(), ALONG):
    owners = np.repeat(np.arange(12), batch["g_n_edge"])
    np.testing.assert_array_equal(batch["g_graph_index"][batch["g_senders"]], owners)
with pytest.raises(ValueError, match="make each of pad_to a multiple of 2"):
    whole_batches({"g": bl.Graphs.from_list(graphs, pad_to=(21, 16, 6))}, bl.Budget(), ALONG)

# Processes that hold parts of one model get the same batches, and the whole epoch.
data, plan = {"x": np.arange(24 * 4).reshape(24, 4)}, bl.Shuffled(6)
expected = [batch["x"].tolist() for batch in bl.Loader(data, plan)]
for spec in [("data",), ("data", "model"), ()]:
    batches = whole_batches(data, plan, sharding(DEVICES.reshape(2, 2).T, *spec))
    assert [batch["x"].tolist() for batch in batches] == expected

# A compiled step sees the rows of both, and a state resumes in one process.
loader = bl.Loader(data, bl.Shuffled(4), to="jax", device=sharding(DEVICES.reshape(2, 2), "data"))
first = int(jax.jit(lambda batch: batch["x"].sum())(next(iter(loader))))
alone = bl.Loader(data, bl.Shuffled(4))
alone.load_state_dict(loader.state_dict())
assert first + sum(batch["x"].sum() for batch in alone) == data["x"].sum()

with pytest.raises(ValueError, match=f"makes this process rank {process} of 2"):
    bl.Loader(data, plan, to="jax", device=ALONG, world_size=1)
interleaved = sharding(DEVICES[[0, 2, 1, 3]], "data")
each_row_comes_once(whole_batches(CASES["shuffled"].data, plan, interleaved))
with pytest.raises(ValueError, match="'cu_seqlens' counts through the batch"):
    whole_batches({"x": frames}, bl.Packed(2, 40), interleaved)
jax.distributed.shutdown()
