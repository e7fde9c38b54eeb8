import pickle

import numpy as np
import pytest

import batchloom as bl
from batchloom.compat import graph_nets as gn
from batchloom.compat.graph_nets._sofie import members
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
    ("index", "rows"),
    [(np.int64(3), [3]), (-4, [0]), (slice(1, None), [1, 2, 3]), (slice(None, None, -3), [3, 0])],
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


def test_a_generator_of_dicts_and_the_callers_arrays():
    narrow = [{**each, "senders": np.int32(each["senders"])} for each in DICTS]
    assert_same(gn.data_dicts_to_graphs_tuple(each for each in narrow), GRAPHS)
    assert narrow[3]["senders"].tolist() == list(DICTS[3]["senders"])
    alone = gn.data_dicts_to_graphs_tuple(narrow[:1])
    assert not any(
        np.shares_memory(getattr(alone, key), narrow[0][key]) for key in alone._fields[:5]
    )


def test_a_graph_with_only_globals_has_no_nodes():
    graphs = gn.data_dicts_to_graphs_tuple([{"globals": [1.5]}, {"globals": [2.5]}])
    none = np.zeros(2, np.int32)
    assert_same(graphs, gn.GraphsTuple(*[None] * 4, np.array([[1.5], [2.5]]), none, none))


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2", "u8"])
def test_indices_and_counts_of_any_dtype_become_int32(dtype):
    dicts = [
        {**g, "senders": np.array(g["senders"], dtype), "n_node": np.array(len(g["nodes"]), dtype)}
        for g in DICTS
    ]
    assert_same(gn.data_dicts_to_graphs_tuple(dicts), GRAPHS)


@pytest.mark.parametrize("sender", [0.5, np.nan, 2**32])
def test_an_index_that_int32_would_change_is_refused(sender):
    with pytest.raises(ValueError, match=f"senders has {sender}, which is not an int32"):
        gn.data_dicts_to_graphs_tuple([{"n_node": 1, "senders": [sender], "receivers": [0]}])


def test_edges_may_be_counted_without_being_given():
    bare = GRAPHS.replace(edges=None, senders=None, receivers=None)
    dicts = gn.graphs_tuple_to_data_dicts(bare)
    assert [each["n_edge"] for each in dicts] == [4, 0, 0, 7]
    assert_same(gn.data_dicts_to_graphs_tuple(dicts), bare)
    assert_same(gn.concat([gn.get_graph(bare, slice(3)), gn.get_graph(bare, 3)], axis=0), bare)


@pytest.mark.parametrize(
    "fields", ["n_node", "n_edge", "edges senders", "edges receivers", "receivers senders"]
)
def test_none_fields_that_contradict_the_others_are_refused(fields):
    changes = dict.fromkeys(fields.split())
    for make in (
        lambda: gn.GraphsTuple(**{**GRAPHS._asdict(), **changes}),
        lambda: GRAPHS.replace(**changes),
        lambda: GRAPHS.map(lambda _: None, changes),
    ):
        with pytest.raises(ValueError, match=fields.split()[-1]):
            make()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"globals": None}, "globals must be None in all graphs or in none, but graph 1 has it"),
        ({"edges": DICTS[0]["edges"][1:]}, "in graph 0, receivers has 4 but edges has 3"),
        ({"nodes": DICTS[0]["nodes"][:, :1]}, "nodes: graph 1 has the trailing shape"),
    ],
)
def test_dicts_that_disagree_are_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        gn.data_dicts_to_graphs_tuple([{**DICTS[0], **changes}, *DICTS[1:]])


def test_a_gradient_is_never_cut():
    torch = pytest.importorskip("torch")
    live = GRAPHS.replace(nodes=torch.tensor(GRAPHS.nodes, requires_grad=True))
    for call in (lambda g: gn.concat([g, g], 1), lambda g: gn.get_graph(g, 0)):
        with pytest.raises(TypeError, match=r"nodes: .* lose its gradient; detach it first"):
            call(live)
        assert_same(call(live.replace(nodes=live.nodes.detach())), call(GRAPHS))


def test_a_loaders_batch_has_the_dtypes_of_graph_nets():
    fields = {
        key: np.concatenate([each[key] for each in DICTS]) for key in ("senders", "receivers")
    }
    column = bl.Graphs(**{**GRAPHS._asdict(), **{k: np.int64(v) for k, v in fields.items()}})
    (batch,) = bl.Loader({"g": column}, bl.Sequential(4))
    assert_same(gn.from_batch(batch, "g"), GRAPHS)


def test_a_pickle_names_the_public_class():
    assert b"_graphs_tuple" not in pickle.dumps(GRAPHS)
    assert_same(pickle.loads(pickle.dumps(GRAPHS)), GRAPHS)


def test_sofie_gets_one_graph_with_receivers_over_senders():
    given = DICTS[3]
    assert_same(
        members(gn.get_graph(GRAPHS, 3)),
        {
            "node_data": np.float32(given["nodes"]),
            "edge_data": np.float32(given["edges"]),
            "global_data": np.float32(given["globals"]).ravel(),
            "edge_index": np.int32([given["receivers"], given["senders"]]),
        },
    )
