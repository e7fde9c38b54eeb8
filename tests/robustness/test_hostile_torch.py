"""The entries that need torch, with one or several parts of a valid call spoilt."""

import json
import warnings
from functools import partial
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings

torch = pytest.importorskip("torch")
from torch.utils import data

import batchloom as bl
from batchloom.compat import deepks, hidden
from batchloom.compat.widedeep import WideDeepLoader
from batchloom.torch import BatchSampler, DataLoader
from deepks_systems import write_system
from fuzzing import Parser, survives_mutations
from hostile import Entry, holds, places, raises, several_faults, survives_each_fault
from support import assert_same

ROWS = data.TensorDataset(torch.arange(8))

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # torch has many, for odd indices


def like_torch(options_for, **arguments):
    """Whatever both loaders accept gives the same batches."""

    def call(kind=DataLoader, **arguments):
        torch.manual_seed(0)
        return list(kind(**options_for(**arguments)))

    return like(call, data.DataLoader, arguments)


def like(call, original, arguments, sizes=()):
    def check(batches, **arguments):
        # Among integers, True is row 1 to us, and a mask to a tensor.
        masks = any(value is True and len(path) > 1 for path, value in places(arguments))
        if not (masks or raises(partial(call, kind=original, **arguments), Exception)):
            assert_same(batches, call(kind=original, **arguments))

    return Entry(call, arguments, check, sizes, partial(call, kind=original))


def batch_sampler():
    def call(lengths, plan, **options):
        return list(islice(BatchSampler(plan, lengths, **options), 20))

    def check(batches, lengths, **_):
        rows = [row for batch in batches for row in batch]
        count = lengths if isinstance(lengths, (int, np.ndarray)) and not np.ndim(lengths) else None
        named = next(iter(lengths.values())) if isinstance(lengths, dict) else lengths
        assert len(set(rows)) == len(rows)
        assert all(0 <= row < (len(named) if count is None else count) for row in rows)

    arguments = {"lengths": np.arange(8), "seed": 1, "rank": 1, "world_size": 2}
    return {
        "Buckets": Entry(call, {**arguments, "plan": bl.Buckets(max_tokens=14)}, check),
        "Shuffled": Entry(call, {**arguments, "plan": bl.Shuffled(2), "parts": None}, check),
        "Mixture": Entry(
            call, {**arguments, "plan": bl.Mixture(2, [1, 1]), "parts": [4, 4]}, check
        ),
    }


def state_entry(make):
    loader = make()
    next(iter(loader))

    def call(state):
        restored = make()
        restored.load_state_dict(state)
        restored.state_dict()
        return [row for (batch,) in restored for row in batch.tolist()]

    def check(rows, state):
        assert len(set(rows)) == len(rows)
        inner = state["origin"]["samplers"][0]["state"]
        if not (inner and inner["step"]):  # a sampler's own position adds to the loader's
            assert rows
            assert len(rows) in (8, 8 - 2 * (state["step"] + len({*state["ahead"]})))

    return Entry(call, {"state": loader.state_dict()}, check)


def deepks_entry():
    folders = [write_system(Path(name), frames=5, seed=seed) for seed, name in enumerate("ab")]
    energies = {each for name in "ab" for each in np.load(f"{name}/l_e_delta.npy").ravel()}

    def call(path, idx, **options):
        reader = deepks.GroupReader([folders[0], path], **options)
        return [*islice(reader, 9), reader.sample_train(idx), *reader.sample_all_batch(idx)]

    def check(batches, **_):
        assert all({*batch["lb_e"].ravel().tolist()} <= energies for batch in batches)

    arguments = {"path": folders[1], "batch_size": 2, "group_batch": 2, "extra_label": True}
    arguments |= {"d_name": "dm_eig", "conv_name": "conv", "extra_fields": {"c": "conv"}}
    return Entry(call, {**arguments, "mmap": False, "idx": 1}, check, ("group_batch",))


def hidden_entry():
    pillow = pytest.importorskip("PIL.Image")
    Path("images/a").mkdir(parents=True)
    pillow.new("RGB", (4, 4), "white").save("images/a/0.jpg")

    def call(height, width, **options):
        config = SimpleNamespace(H=height, W=width)
        options = SimpleNamespace(validation_folder="images", **options)
        return [next(iter(loader)) for loader in hidden.get_data_loaders(config, options)]

    def check(batches, height, width, **_):
        for images, labels in batches:
            assert (images.shape, labels.tolist()) == ((1, 3, height, width), [0])
            assert set(images.unique().tolist()) <= {-1, 1}

    arguments = {"height": 3, "width": 5, "batch_size": 2, "train_folder": "images"}
    return Entry(call, arguments, check, ("height", "width"))


def pyg_entry():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        geometric = pytest.importorskip("torch_geometric")
    from batchloom.compat import pyg

    def call(edges, nodes, kind=pyg.DataLoader, **options):
        edge_index = torch.tensor(edges)
        graph = geometric.data.Data(edge_index=edge_index, num_nodes=nodes)
        return [batch.to_dict() for batch in kind([graph] * 3, **options)]

    arguments = {"edges": [[0, 1], [2, 0]], "nodes": 3, "batch_size": 2}
    return like(call, geometric.loader.DataLoader, arguments, ("nodes",))


ENTRIES = {
    "sampler": lambda: like_torch(
        lambda **options: {"dataset": ROWS, **options}, sampler=[3, 0, -1], batch_size=2
    ),
    "batch_sampler": lambda: like_torch(
        lambda **options: {"dataset": ROWS, **options}, batch_sampler=[[3, 0], np.array([7, 1])]
    ),
    "Subset": lambda: like_torch(
        lambda indices, **options: {"dataset": data.Subset(ROWS, indices), **options},
        **{"indices": np.array([3, 0, 7]), "batch_size": 2, "shuffle": True, "drop_last": False},
    ),
    "SubsetRandomSampler": lambda: like_torch(
        lambda indices: {"dataset": ROWS, "sampler": data.SubsetRandomSampler(indices)},
        indices=[3, 0, 7],
    ),
    "WideDeepLoader": lambda: like_torch(
        lambda **arguments: {"dataset": WideDeepLoader(**arguments), "batch_size": 2},
        data={"wide": np.eye(3), "deep_dense": np.arange(3), "target": np.arange(3)},
        mode="train",
    ),
    **{f"BatchSampler, {name}": lambda e=entry: e for name, entry in batch_sampler().items()},
    "state": lambda: state_entry(
        lambda: DataLoader(ROWS, 2, shuffle=True, generator=torch.Generator())
    ),
    "state with a BatchSampler": lambda: state_entry(
        lambda: DataLoader(ROWS, batch_sampler=BatchSampler(bl.Shuffled(2), 8))
    ),
    "deepks": deepks_entry,
    "hidden": hidden_entry,
    "pyg": pyg_entry,
}


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["system.raw", "dm_eig.npy", "conv.npy", "atom.npy"])
def test_a_mutated_deepks_file(name):
    folder = write_system(Path("system"), frames=2, atoms=2, width=2)
    whole = deepks.Reader(folder, 2).sample_all()

    def check(batch, data):
        assert len(batch["eig"]) == len(batch["lb_e"]) <= 2
        if name == "system.raw":
            assert batch["eig"].ravel().tolist() == whole["eig"].ravel().tolist()

    def read(_):
        reader = deepks.Reader(folder, 2)
        reader.sample_train()
        return reader.sample_all()

    survives_mutations(Parser(f"system/{name}", [Path(folder, name).read_bytes()], read, check))


@pytest.mark.parametrize("element", ["torch.save", "torch.float64", "other.float32"])
def test_a_manifest_with_an_element_that_does_not_fit(element):
    bl.save("set", {"x": np.zeros((2, 2), np.float32)})
    stored = json.loads(Path("set/manifest.json").read_text())
    stored["columns"]["x"]["parts"][0]["arrays"]["values"]["element"] = element
    Path("set/manifest.json").write_text(json.dumps(stored))
    with pytest.raises(ValueError, match=f"'{element}' is not a type"):
        bl.load("set")


@pytest.mark.parametrize("name", ENTRIES)
def test_faults(name):
    entry = ENTRIES[name]()
    survives_each_fault(entry)

    @settings(max_examples=30)
    @given(several_faults(entry))
    def survives_several(arguments):
        holds(entry, arguments)

    survives_several()
