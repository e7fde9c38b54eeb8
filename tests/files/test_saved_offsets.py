"""The offsets of a large saved column are mapped, not summed by each process."""

import json

import numpy as np
import pytest

import batchloom as bl
from batchloom._arrays.memmap import mapping_of
from support import snapshots

LENGTHS = np.random.RandomState(0).randint(1, 5, 1500)


def columns(lengths=LENGTHS):
    values, none = np.arange(lengths.sum()), np.zeros(0, int)
    return {
        "x": bl.Ragged(values, np.cumsum([0, *lengths])),
        "g": bl.Graphs(
            n_node=lengths, n_edge=0 * lengths, senders=none, receivers=none, nodes=values
        ),
        "text": bl.Objects(["a" * length for length in lengths]),
    }


def batches(data):
    return snapshots(bl.Loader(data, bl.Buckets(100)))


def test_offsets_are_mapped_also_from_chunks_and_parts(tmp_path):
    chunks = [columns(LENGTHS[:700]), columns(LENGTHS[700:])]
    bl.save(tmp_path / "a", chunks)
    data = bl.load(tmp_path / "a")
    assert mapping_of(data["x"].offsets) is not None
    assert all(data["g"]._axes[axis].source.mapped for axis in ("node", "edge"))
    assert batches(data) == batches(chunks)

    parts = {"x": bl.Concat([chunks[0]["x"], columns()["x"]])}
    bl.save(tmp_path / "b", parts)
    assert batches(bl.load(tmp_path / "b")) == batches(parts)


def test_a_set_without_them_opens_as_before(tmp_path):
    bl.save(tmp_path, columns())
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    for entry in manifest["columns"].values():
        for file in entry.pop("offsets")[0].values():
            (tmp_path / file["file"]).unlink()
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    assert batches(bl.load(tmp_path)) == batches(columns())


def test_offsets_that_differ_from_the_lengths_are_named(tmp_path):
    bl.save(tmp_path, {"x": columns()["x"]})
    (path,) = tmp_path.glob("*.offsets.npy")
    np.load(path, mmap_mode="r+")[700] += 1
    with pytest.raises(OSError, match=f"{path.name} does not agree with the column's lengths"):
        bl.load(tmp_path)
