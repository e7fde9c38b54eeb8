import numpy as np
import pytest

import batchloom as bl
from batchloom.compat import graph_nets as gn
from graphs import join, random_graph
from support import assert_same

DICTS = [random_graph(*size, seed) for seed, size in enumerate([(3, 4), (0, 0), (2, 0), (5, 7)])]
GRAPHS = gn.data_dicts_to_graphs_tuple(DICTS)


def test_dicts_are_joined_and_come_back():
    for field, values in GRAPHS._asdict().items():
        np.testing.assert_array_equal(values, join(DICTS)[field])
    assert {getattr(GRAPHS, f).dtype for f in ("senders", "receivers", "n_node", "n_edge")} == {
        np.dtype("i4")
    }
    for found, given in zip(gn.graphs_tuple_to_data_dicts(GRAPHS), DICTS, strict=True):
        assert (found.pop("n_node"), found.pop("n_edge")) == (
            len(given["nodes"]),
            len(given["edges"]),
        )
        np.testing.assert_equal(found, {key: given[key] for key in found})


@pytest.mark.parametrize(
    ("index", "rows"), [(np.int64(3), [3]), (-4, [0]), (slice(1, None), [1, 2, 3])]
)
def test_get_graph(index, rows):
    assert_same(
        gn.get_graph(GRAPHS, index), gn.data_dicts_to_graphs_tuple([DICTS[row] for row in rows])
    )


def test_concat():
    assert_same(
        gn.concat([gn.get_graph(GRAPHS, slice(3)), gn.get_graph(GRAPHS, 3)], axis=0), GRAPHS
    )
    assert_same(
        gn.concat([GRAPHS, GRAPHS.map(np.negative)], axis=1), GRAPHS.map(lambda x: np.c_[x, -x])
    )
    with pytest.raises(ValueError, match="globals must be None in all graphs or in none"):
        gn.concat([GRAPHS, GRAPHS.replace(globals=None)], axis=0)


def test_fields_that_are_none_stay_none():
    graphs = gn.data_dicts_to_graphs_tuple([{"n_node": 2, "nodes": None}, {"n_node": 1}])
    assert gn.get_graph(gn.concat([graphs] * 2, 0), 2)[:5] == (None,) * 5
    assert gn.graphs_tuple_to_data_dicts(graphs)[0] == {
        **dict.fromkeys(graphs._fields),
        "n_node": 2,
        "n_edge": 0,
    }


def test_an_index_outside_its_graph_is_refused():
    with pytest.raises(IndexError, match="senders of graph 0 has the index 3"):
        gn.data_dicts_to_graphs_tuple([{**DICTS[0], "senders": [0, 0, 3, 0]}])
    with pytest.raises(IndexError, match="senders of graph 3"):
        gn.get_graph(GRAPHS.replace(senders=0 * GRAPHS.senders), 3)
    with pytest.raises(IndexError, match="index 4 is out of range"):
        gn.get_graph(GRAPHS, 4)


def test_from_a_loader_to_sofie():
    (batch,) = bl.Loader({"g": bl.Graphs.from_list(DICTS)}, bl.Sequential(4))
    arrays = gn.to_sofie(gn.from_batch(batch, "g"))
    assert_same(arrays["edge_index"], np.stack([GRAPHS.receivers, GRAPHS.senders]))
    assert_same(arrays["edge_data"], GRAPHS.edges.astype("f4"))
