"""Runs that 0.2 left in mid-epoch end with the rows that they had left. No fixture is rewritten."""

import json
import pickle
import re
import tarfile

import numpy as np
import pytest

import batchloom as bl
from pickled_uses import check_pickle
from stored_runs import ORDERS, batch_sampler, data_loaders, rows_of
from support import ROOT, digest

with tarfile.open(ROOT / "tests/stability/stored/version-2/runs.tar.xz") as archive:
    FILES = {member.name: archive.extractfile(member).read() for member in archive}
STATES, SAMPLERS, DATA_LOADERS, PICKLES, SETS = (
    json.loads(FILES[f"{name}.json"])
    for name in ("orders", "samplers", "data-loaders", "pickles", "sets")
)


def unpickled(name):
    if np.__version__ < "2":
        pytest.skip("the arrays in it were pickled by NumPy 2")
    return pickle.loads(FILES[f"{name}.pickle"])


def indices(batches):
    return [batch["index"].tolist() for batch in batches]


def epoch_3(name, world_size):
    """A run of `Chunks` or `Windows` keeps the mixing that it began with. Others take today's."""
    loader = ORDERS[name].ranks(world_size)[-1]
    if "lines" in (state := STATES[name]["1"]["state"]):
        loader.load_state_dict(state)
    loader.set_epoch(3)
    return indices(loader)


@pytest.mark.parametrize("saved_on", ["1", "2", "3", "3 then 2"])
@pytest.mark.parametrize("name", ORDERS)
def test_a_state_ends_its_epoch_on_any_world_size(name, saved_on):
    stored = STATES[name][saved_on]
    for world_size, expected in stored["rest by world size"].items():
        loaders = ORDERS[name].ranks(int(world_size))
        for loader in loaders:
            loader.load_state_dict(stored["state"])
        assert digest(list(map(indices, loaders))) == expected
        assert indices(loaders[-1]) == epoch_3(name, int(world_size))


@pytest.mark.parametrize("world_size", [1, 3])
@pytest.mark.parametrize("name", ORDERS)
def test_such_an_epoch_can_be_stored_again(name, world_size):
    stored = STATES[name][str(world_size)]
    first, second = (ORDERS[name].ranks(world_size)[-1] for _ in range(2))
    first.load_state_dict(stored["state"])
    rows = indices([next(iter(first))])
    second.load_state_dict(first.state_dict())
    rows += indices(pickle.loads(pickle.dumps(second)))
    assert digest(rows) == stored["rest of the last rank"]


@pytest.mark.parametrize("world_size", [1, 3])
@pytest.mark.parametrize("name", ORDERS)
def test_a_pickled_loader_ends_its_epoch(name, world_size):
    expected = STATES[name][str(world_size)]["rest of the last rank"]
    restored = unpickled(f"orders/{name} on {world_size}")
    assert digest(indices(restored)) == expected
    if following := STATES[name][str(world_size)].get("next of the last rank"):
        assert digest(indices(restored)) == following
        assert digest(epoch_3(name, world_size)) == following

    stopped = unpickled(f"orders/{name} on {world_size}, after a break")
    resumed = ORDERS[name].ranks(world_size)[-1]
    resumed.load_state_dict(stopped.state_dict())
    assert digest(indices(resumed)) == expected
    assert indices(stopped) == epoch_3(name, world_size)


@pytest.mark.parametrize("name", ORDERS)
def test_a_count_of_steps_beside_a_state_counts_in_its_order(name):
    """Trainer stores the state that its run began with, and seeks to its step."""
    (loader,) = ORDERS[name].ranks(1)
    loader.load_state_dict(STATES[name]["between epochs"]["state"])
    loader.seek(2, 2)
    assert digest(indices(loader)) == STATES[name]["1"]["rest of the last rank"]


@pytest.mark.parametrize("name", ORDERS)
def test_a_state_from_between_epochs_begins_the_next(name):
    (loader,) = ORDERS[name].ranks(1)
    loader.load_state_dict(STATES[name]["between epochs"]["state"])
    assert indices(loader) == epoch_3(name, 1)


@pytest.mark.parametrize("world_size", [1, 3])
@pytest.mark.parametrize("name", SAMPLERS)
def test_a_batch_sampler_ends_its_epoch(name, world_size):
    pytest.importorskip("torch")
    stored, sampler = SAMPLERS[name][str(world_size)], batch_sampler(name, 0, world_size)
    sampler.load_state_dict(stored["state"])
    assert digest(list(sampler)) == stored["rest"]
    assert digest(list(unpickled(f"samplers/{name} on {world_size}"))) == stored["rest"]


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("name", DATA_LOADERS)
class TestDataLoader:
    @pytest.fixture(autouse=True)
    def seeded(self):
        pytest.importorskip("torch").manual_seed(7)  # as it was between the epochs

    def test_a_state_ends_its_epoch(self, name):
        loader = data_loaders()[name]()
        loader.load_state_dict(DATA_LOADERS[name]["in mid-epoch"])
        assert rows_of(loader) == DATA_LOADERS[name]["rest"]

    def test_a_restored_pickle_ends_its_epoch(self, name):
        assert rows_of(unpickled(f"data-loaders/{name}, restored")) == DATA_LOADERS[name]["rest"]

    def test_a_pickle_from_mid_epoch_knows_its_position(self, name):
        loader = data_loaders()[name]()
        loader.load_state_dict(unpickled(f"data-loaders/{name}, in mid-epoch").state_dict())
        assert rows_of(loader) == DATA_LOADERS[name]["rest"]

    def test_a_state_or_a_pickle_from_between_epochs_begins_the_next(self, name):
        import torch

        loader = data_loaders()[name]()
        loader.load_state_dict(DATA_LOADERS[name]["between epochs"])
        for each in loader, unpickled(f"data-loaders/{name}, between epochs"):
            torch.manual_seed(7)
            if "mixture" in name and each is not loader:  # its order is new from this epoch on
                fresh = data_loaders()[name]()
                fresh.batch_sampler.set_epoch(2)
                assert rows_of(each) == rows_of(fresh)
            else:
                assert rows_of(each) == DATA_LOADERS[name]["next"]


@pytest.mark.parametrize("name", PICKLES)
def test_a_pickle(name):
    check_pickle(name, FILES[f"{name}.pickle"], PICKLES[name])


@pytest.mark.parametrize("name", SETS)
def test_a_saved_set(name, tmp_path):
    if needed := re.search(r"\((\w+)\)", name):
        pytest.importorskip(needed[1])
    for path, content in FILES.items():
        if path.startswith(f"sets/{name}/"):
            (tmp_path / path.rpartition("/")[2]).write_bytes(content)
    assert digest(list(bl.Loader(bl.load(tmp_path), bl.Shuffled(2)))) == SETS[name]
