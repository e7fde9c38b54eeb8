"""No message quotes data at length, whichever argument it was given as."""

import inspect

import numpy as np
import pytest

import batchloom as bl

sparse = pytest.importorskip("scipy.sparse")

LONG = [b"\xff" * 9999, "a" * 9999, [0.5] * 9999, ["a" * 9999], [b"a" * 9999, 1], {"a" * 9999: []}]
# In these, a string is the name of a column or a field, which is shown whole.
NAMES = {"data", "length", "max_tokens", "node_fields", "edge_fields", "index_fields"}
DATA = {"x": bl.Ragged.from_list([[1, 2]])}
NO_EDGES = {"n_edge": [0], "senders": [], "receivers": []}
SOUND = {
    bl.Batches: {"function": print},
    bl.Buckets: {"batch_size": 1},
    bl.Budget: {"max_graphs": 1},
    bl.Cast: {"values": [1], "dtype": "int8"},
    bl.Chunks: {"batch_size": 1, "length": 1},
    bl.Concat: {"parts": [[1]]},
    bl.Graphs: {"n_node": [1], **NO_EDGES},
    bl.Graphs.from_list: {"dicts": [{"nodes": [1]}]},
    bl.Grouped: {"labels": [0], "classes": 1, "per_class": 1},
    bl.Images: {"source": np.zeros((1, 1, 1), "u1"), "size": 1},
    bl.Lanes: {"batch_size": 1, "window": 1},
    bl.Loader: {"data": DATA, "plan": bl.Sequential(1)},
    bl.Mixture: {"batch_size": 1, "weights": [1]},
    bl.Objects: {"values": [1]},
    bl.Packed: {"batch_size": 1, "length": 2},
    bl.Permutation: {"n": 1},
    bl.Ragged: {"values": [1], "offsets": [0, 1]},
    bl.Ragged.from_list: {"arrays": [[1]]},
    bl.Sequential: {"batch_size": 1},
    bl.Shuffled: {"batch_size": 1},
    bl.Sparse: {"matrix": sparse.csr_array([[1]])},
    bl.Weighted: {"batch_size": 1, "weights": [1]},
    bl.Windows: {"batch_size": 1, "length": 1},
}


def use(made):
    if isinstance(made, bl.Loader):
        list(made)
    elif hasattr(made, "replace"):
        list(bl.Loader({"x": made}, bl.Sequential(1)))


@pytest.mark.parametrize("make", SOUND, ids=lambda make: make.__qualname__)
def test_long_values(make):
    use(make(**SOUND[make]))
    lengths = {}
    for name in inspect.signature(make).parameters.keys() - {"options"}:
        for value in LONG:
            if name in NAMES and isinstance(value, (dict, list)):
                continue
            try:
                use(make(**{**SOUND[make], name: value}))
            except (TypeError, ValueError, OSError) as error:
                lengths[name, str(error)[:60]] = len(str(error))
    assert lengths
    assert [each for each, length in lengths.items() if length > 500] == []
