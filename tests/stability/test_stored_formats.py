"""What earlier releases stored still opens. The files in stored/ are never written again."""

import json

import numpy as np
import pytest

import batchloom as bl
from plan_cases import CASES
from support import ROOT, counting_loader, snapshots

VERSION_1 = ROOT / "tests/stability/stored/version-1"
STATES = json.loads((VERSION_1 / "loader-states.json").read_text())


def every_kind_of_column():
    ramp = np.arange(36)
    graphs = [
        {"nodes": [[1.5]] * size, "senders": [0], "receivers": [size - 1], "edges": [size]}
        | {"globals": [size], "mass": [7] * size, "bond": [True], "marked": [size - 1, 0]}
        for size in (1, 3, 2)
    ]
    further = {"node_fields": ["mass"], "edge_fields": ["bond"], "index_fields": ["marked"]}
    pictures = ramp.astype("u1").reshape(3, 2, 2, 3)
    return {
        "array": ramp.astype(">f4").reshape(3, 12),
        "parts": bl.Concat([np.array([1], "i2"), np.array([2, 3], "i2")]),
        "ragged": bl.Ragged(
            ramp[:5], [0, 2, 2, 5], pad_value=-1, pad_multiple=2, time_major=True, shift=1
        ),
        "graphs": bl.Graphs.from_list(graphs, graph_index=True, **further),
        "images": bl.Images(pictures, size=1, crop="random", flip=True, mean=0.5, std=0.25),
    }


def test_a_saved_data_set():
    loaded, made = bl.load(VERSION_1 / "data-set"), every_kind_of_column()
    assert list(loaded) == list(made)
    batches = [snapshots(bl.Loader(data, bl.Shuffled(2))) for data in (loaded, made)]
    assert batches[0] == batches[1]


@pytest.mark.parametrize("name", STATES["one step into epoch 2"])
def test_a_state_of_each_plan(name):
    case = CASES[name]
    fresh, resumed = (bl.Loader(case.data, case.plan, seed=5) for _ in range(2))
    fresh.set_epoch(2)
    resumed.load_state_dict(STATES["one step into epoch 2"][name])
    assert snapshots(resumed) == snapshots(fresh)[1:]


def test_a_state_that_has_been_on_other_world_sizes():
    loader = counting_loader(40, bl.Shuffled(4))
    loader.load_state_dict(STATES["a step on 3 ranks, then two on 2"])
    assert [row for batch in loader for row in batch["x"]] == list(bl.Permutation(40)[28:])


def test_a_data_loader_state():
    torch = pytest.importorskip("torch")
    from batchloom.torch import DataLoader

    dataset = torch.utils.data.TensorDataset(torch.arange(10))
    torch.manual_seed(3)
    expected = [rows.tolist() for (rows,) in torch.utils.data.DataLoader(dataset, 2, shuffle=True)]
    loader = DataLoader(dataset, 2, shuffle=True)
    loader.load_state_dict(json.loads((VERSION_1 / "data-loader-state.json").read_text()))
    assert [rows.tolist() for (rows,) in loader] == expected[2:]
