"""Saved sets that `shard_bytes` has cut."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import batchloom as bl
from batchloom import cli
from remote_sets import documents
from support import snapshots

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def batches(data, plan=None):
    return snapshots(bl.Loader(data, plan or bl.Shuffled(16)))


def index():
    return json.loads(Path("set/shards.json").read_text())


def test_shards_are_of_about_the_size_asked_for_and_hold_the_same_rows():
    data = documents(2000)
    bl.save("set", data, shard_bytes=50_000)
    tokens = [4 * shard["frames"]["tokens"] + 16 * shard["rows"] for shard in index()["shards"]]
    assert all(45_000 < size < 55_000 for size in tokens[:-1])
    for loaded in bl.load("set"), bl.io.read("set"), pickle.loads(pickle.dumps(bl.load("set"))):
        assert batches(loaded) == batches(data)


def test_chunks_share_shards_and_parts_stay_apart():
    def chunk(first):
        parts = [np.arange(first, first + 30), np.empty(0, int), -np.arange(first, first + 5)]
        return {"x": bl.Concat(parts), "y": np.concatenate(parts)}

    bl.save("set", map(chunk, [1, 31, 61]), shard_bytes=800)
    assert index()["parts"] == [2, 1, 1]
    loaded = bl.load("set")
    assert list(loaded["x"]) == list(loaded["y"])
    assert list(loaded["x"])[:91] == [*range(1, 91), -1]
    (batch,) = bl.Loader(loaded, bl.Mixture(10, [0, 0, 1], num_samples=10))
    assert (batch["x"] < 0).all()


def test_parts_that_differ_between_columns_are_refused():
    data = {"x": bl.Concat([[1], [2, 3]]), "y": bl.Concat([[1, 2], [3]])}
    with pytest.raises(ValueError, match="the parts of x, y differ in size"):
        bl.save("set", data, shard_bytes=8)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("rows", [0, 3])
def test_a_shard_has_a_row_unless_there_is_none(rows):
    bl.save("set", {"x": np.arange(rows)}, shard_bytes=1)
    assert [shard["rows"] for shard in index()["shards"]] == ([1] * rows or [0])
    assert list(bl.load("set")["x"]) == list(range(rows))


def test_either_layout_replaces_the_other():
    for number, shard_bytes in enumerate([8, None, 8, 16]):
        bl.save("set", {"x": [number] * 2}, shard_bytes=shard_bytes, overwrite=True)
        assert list(bl.load("set")["x"]) == [number] * 2
    with pytest.raises(FileExistsError):
        bl.save("set", {"x": [1]}, shard_bytes=8)


def test_convert_cuts_shards():
    np.save("x.npy", np.arange(100))
    assert cli.main(["convert", "x.npy", "set", "--shard-bytes", "200"]) == 0
    assert len(index()["shards"]) in (4, 5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda stored: stored["shards"][0].update(rows=7), "has other rows than"),
        (lambda stored: stored["shards"][0].update(folder="../set"), "not inside the folder"),
        (lambda stored: stored["shards"][0].pop("rows"), "it is damaged"),
        (lambda stored: stored.update(version=2), "needs a newer batchloom"),
    ],
)
def test_a_damaged_index_is_refused(change, message):
    bl.save("set", {"x": [1, 2]}, shard_bytes=8)
    change(stored := index())
    Path("set/shards.json").write_text(json.dumps(stored))
    with pytest.raises((OSError, ValueError), match=message):
        bl.load("set")
