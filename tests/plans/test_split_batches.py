"""Every plan and kind of column, with batches so large that threads share each one."""

import zlib
from itertools import islice

import numpy as np
import pytest

import batchloom as bl

TASK_BYTES = 512 << 10  # kWorkPerTask in run/threading.cpp
ROWS = 300
PARTS = [100, 130]


@pytest.fixture(scope="module")
def columns():
    random = np.random.default_rng(0)
    lengths = random.integers(20, 60, ROWS)
    offsets = np.r_[0, lengths.cumsum()]
    frames = random.integers(1, 255, (offsets[-1], 1024), np.uint8)
    sequences = np.split(frames, offsets[1:-1])
    graphs = [
        {"nodes": nodes, "senders": [0, len(nodes) - 1], "receivers": [1, 0], "edges": nodes[:2]}
        for nodes in sequences
    ]
    wide = random.integers(1, 255, (ROWS, 96, 112, 3), np.uint8)
    return {
        "dense": bl.Concat(np.split(wide, PARTS)),
        "strided": wide[:, ::-1, :, 1:],
        "image": bl.Images(wide, size=90, crop="random", flip=True, dtype="uint8"),
        "ragged": bl.Concat(
            [
                bl.Ragged.from_list(sequences[a:b])
                for a, b in zip([0, *PARTS], [*PARTS, ROWS], strict=True)
            ]
        ),
        "shifted": bl.Ragged(frames, offsets, shift=2, pad_value=7, pad_multiple=2),
        "time_major": bl.Ragged(frames, offsets, time_major=True),
        "graph": bl.Graphs.from_list(graphs, graph_index=True),
    }


PLANS = [
    bl.Sequential(90),
    bl.Shuffled(90),
    bl.Shuffled(90, block=4),
    bl.Weighted(90, np.arange(ROWS)),
    bl.Weighted(90, np.arange(ROWS) + 1, replacement=False),
    bl.Mixture(90, [1, 2, 3]),
    bl.Mixture(90, [1, 2, 3], mixed=False),
    bl.Buckets(90, by="ragged", num_buckets=2, pad_to="boundary"),
    bl.Buckets(120, by="ragged", boundaries=[40], overlong="split", overlap=3),
    bl.Buckets(90, by=("ragged", "shifted"), boundaries=[40], overlong="crop", mix=[1, 2, 3]),
    bl.Packed(16, 200),
    bl.Packed(16, 200, mix=[1, 2, 3]),
    bl.Windows(90, {"ragged": 16, "shifted": 8, "time_major": 12}, short="drop"),
    bl.Lanes(90, 30),
    bl.Budget(max_nodes=3600),
]


def checksums(batch):
    arrays = {name: np.asarray(value) for name, value in batch.items()}
    return {name: (array.shape, zlib.crc32(array.ravel())) for name, array in arrays.items()}


@pytest.mark.parametrize("plan", PLANS, ids=repr)
def test_thread_count_changes_nothing(columns, plan):
    data = dict(columns)
    if isinstance(plan, bl.Packed):
        del data["time_major"]
    one, four = (bl.Loader(data, plan, index=True, threads=threads) for threads in (1, 4))
    for alone, shared in islice(zip(one, four, strict=True), 2):
        assert sum(np.asarray(value).nbytes for value in shared.values()) > 8 * TASK_BYTES
        assert checksums(shared) == checksums(alone)
