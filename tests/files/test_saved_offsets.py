"""The offsets of a saved column are mapped, not summed by each process."""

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


@pytest.mark.parametrize(
    ("at", "message"),
    [(0, "begins with 0"), (700, "offsets must not fall"), (-1, "the lengths add up to")],
)
@pytest.mark.parametrize("name", ["x", "g", "text"])
def test_damaged_offsets_are_named(tmp_path, name, at, message):
    bl.save(tmp_path, {name: columns()[name]})
    np.load(min(tmp_path.glob("*-offsets*.npy")), mmap_mode="r+")[at] += 9
    with pytest.raises(ValueError, match=f"column '{name}': .*{message}"):
        bl.load(tmp_path)
