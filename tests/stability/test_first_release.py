"""What 0.1 stored still opens. The files in stored/ are never written again."""

import json
import pickle
import zipfile

import numpy as np
import pytest

import batchloom as bl
from corrected_cases import CORRECTED
from pickled_uses import check_pickle
from plan_cases import CASES
from support import ROOT, counting_loader, digest, snapshots

VERSION_1 = ROOT / "tests/stability/stored/version-1"
STATES = json.loads((VERSION_1 / "loader-states.json").read_text())
PICKLES = json.loads((VERSION_1 / "pickles.json").read_text())
CORRECTED_STATES = json.loads((VERSION_1 / "corrected-states.json").read_text())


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


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pickles")
    with zipfile.ZipFile(VERSION_1 / "pickles.zip") as archive:
        archive.extractall(folder)
    return folder


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("name", PICKLES)
def test_a_pickle_gives_what_it_gave_and_is_pickled_again_by_public_names(
    name, unpacked, monkeypatch
):
    monkeypatch.chdir(unpacked)
    check_pickle(name, (unpacked / f"{name}.pickle").read_bytes(), PICKLES[name])


def test_a_pickled_mapping_of_the_first_release(tmp_path):
    path = tmp_path / "x.bin"
    path.write_bytes(bytes(range(6)))
    arguments = (str(path), (path.stat().st_ino, 6), 0, 6, 1, (2,), (2,), np.dtype("u1"))
    stored = b"cbatchloom._mapped\n_map_again\n" + pickle.dumps(arguments, 0)[:-1] + b"R."
    assert pickle.loads(stored).tolist() == [1, 3]


def test_a_pickle_of_a_later_release_is_refused():
    column = bl.Ragged([1], [0, 1])
    with pytest.raises(ValueError, match=r"this Ragged: .*version 99, which needs a newer"):
        column.__setstate__({**column.__getstate__(), "version": 99})


def corrected_ranks(name, world_size):
    plan, data, _ = CORRECTED[name]
    options = {"seed": 5, "index": True, "world_size": world_size}
    return [bl.Loader(data, plan, rank=rank, **options) for rank in range(world_size)]


@pytest.mark.parametrize("name", CORRECTED_STATES)
def test_an_epoch_begun_before_a_correction_ends_with_the_rows_that_it_had_left(name):
    stored = CORRECTED_STATES[name]
    for world_size, expected in stored["rest by world size"].items():
        loaders = corrected_ranks(name, int(world_size))
        for loader in loaders:
            loader.load_state_dict(stored["state"])
        assert digest([[batch["index"] for batch in loader] for loader in loaders]) == expected


@pytest.mark.parametrize("name", CORRECTED_STATES)
def test_such_an_epoch_can_be_saved_again_and_the_next_is_corrected(name):
    stored = CORRECTED_STATES[name]
    first, second, fresh = (corrected_ranks(name, CORRECTED[name].world_size)[0] for _ in range(3))
    first.load_state_dict(stored["state"])
    rows = [next(iter(first))["index"]]
    assert first.state_dict()["version"] == 3
    second.load_state_dict(first.state_dict())
    second = pickle.loads(pickle.dumps(second))
    assert digest(rows + [batch["index"] for batch in second]) == stored["rest of rank 0"]
    fresh.load_state_dict(stored["state after the epoch"])
    assert fresh.epoch == 3
    assert snapshots(second) == snapshots(fresh)

    next(iter(fresh))
    first.load_state_dict(fresh.state_dict())
    second.set_epoch(4)
    assert snapshots(first) == snapshots(second)[1:]


@pytest.mark.skipif(np.__version__ < "2", reason="the arrays in it were pickled by NumPy 2")
@pytest.mark.parametrize("name", [name for name in CORRECTED_STATES if "1,024" not in name])
def test_a_pickled_loader_ends_such_an_epoch_too(name, unpacked):
    loader = pickle.loads((unpacked / f"corrected/{name}.pickle").read_bytes())
    assert digest([batch["index"] for batch in loader]) == CORRECTED_STATES[name]["rest of rank 0"]
