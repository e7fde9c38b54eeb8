"""Beside graph_nets itself, TensorFlow and ROOT. These are too large for `make test`."""

import gc
import importlib
import io
import unittest
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import batchloom as bl
from batchloom.compat import graph_nets as gn
from graphs import random_graph
from support import assert_same, run_python

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    original = pytest.importorskip("graph_nets")
import tensorflow as tf

from batchloom.compat.graph_nets import utils_tf

pytestmark = pytest.mark.filterwarnings("ignore")  # of TensorFlow and ROOT


def plain_graph(*size):
    return {k: v for k, v in random_graph(*size).items() if k in gn.GraphsTuple._fields}


DICTS = [plain_graph(*size, seed) for seed, size in enumerate([(3, 4), (0, 0), (2, 0), (5, 7)])]


@pytest.mark.parametrize("suite", ["graphs_test", "utils_np_test"])
def test_graph_nets_own_tests_pass_with_ours_in_place(suite, monkeypatch):
    import networkx

    # They were written for TensorFlow 1 and NetworkX 2.
    monkeypatch.setattr(tf, "reset_default_graph", tf.compat.v1.reset_default_graph, raising=False)
    monkeypatch.setattr(networkx, "OrderedMultiDiGraph", networkx.MultiDiGraph, raising=False)
    monkeypatch.setattr(original.graphs, "GraphsTuple", gn.GraphsTuple)
    for name in ("data_dicts_to_graphs_tuple", "graphs_tuple_to_data_dicts", "get_graph"):
        monkeypatch.setattr(original.utils_np, name, getattr(gn, name))
    module = importlib.import_module(f"graph_nets.tests.{suite}")
    log = io.StringIO()
    result = unittest.TextTestRunner(log).run(
        unittest.defaultTestLoader.loadTestsFromModule(module)
    )
    assert result.wasSuccessful(), log.getvalue()
    assert result.testsRun > 20


@st.composite
def data_dicts(draw):
    sizes = draw(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=4))
    absent = draw(st.sampled_from(["", "nodes", "edges globals", "edges senders receivers"]))
    dicts = []
    for seed, size in enumerate(sizes):
        graph = plain_graph(*size, seed)
        graph |= {"n_node": len(graph["nodes"]), "n_edge": len(graph["edges"])}
        graph |= {"globals": graph["globals"].tolist(), **dict.fromkeys(absent.split())}
        dicts.append(graph)
    return dicts


@given(data_dicts(), st.sampled_from(["f2", "f8", "i4"]))
def test_the_same_arrays_as_utils_np(dicts, dtype):
    if dicts[0]["nodes"] is not None:
        dicts[0]["nodes"] = dicts[0]["nodes"].astype(dtype)
    ours, theirs = (each.data_dicts_to_graphs_tuple(dicts) for each in (gn, original.utils_np))
    assert_same(tuple(ours), tuple(theirs))
    last = len(dicts) - 1
    # By value, since its offsets widen these indices to int64.
    np.testing.assert_equal(
        tuple(gn.get_graph(ours, last)), tuple(original.utils_np.get_graph(theirs, last))
    )
    np.testing.assert_equal(
        gn.graphs_tuple_to_data_dicts(ours), original.utils_np.graphs_tuple_to_data_dicts(theirs)
    )


@given(data_dicts())
def test_the_same_tensors_as_utils_tf(dicts):
    ours = utils_tf.data_dicts_to_graphs_tuple(iter(dicts))
    assert_same(ours, original.utils_tf.data_dicts_to_graphs_tuple(dicts))
    assert_same(utils_tf.get_graph(ours, -1), original.utils_tf.get_graph(ours, len(dicts) - 1))


@pytest.mark.parametrize(
    ("call", "slope"),
    [
        (lambda graphs: gn.concat([graphs, graphs], 0), [2] * 10),
        (lambda graphs: gn.concat([graphs, graphs], 1), [2] * 10),
        (lambda graphs: gn.get_graph(graphs, np.int64(-1)), [0] * 5 + [1] * 5),
        (lambda graphs: utils_tf.concat([graphs, graphs], 1), [2] * 10),
        (lambda graphs: utils_tf.data_dicts_to_graphs_tuple([{"nodes": graphs.nodes}]), [1] * 10),
    ],
)
@pytest.mark.parametrize("traced", [False, True])
def test_gradients_pass_through(call, slope, traced):
    graphs = utils_tf.data_dicts_to_graphs_tuple(DICTS)
    if traced:
        signature = utils_tf.specs_from_graphs_tuple(graphs, dynamic_num_graphs=True)
        call = tf.function(call, input_signature=[signature], autograph=False)
    with tf.GradientTape() as tape:
        tape.watch(graphs.nodes)
        total = tf.reduce_sum(call(graphs).nodes)
    assert tape.gradient(total, graphs.nodes).numpy()[:, 0].tolist() == slope


def test_a_loaders_batch_goes_into_graph_nets():
    (batch,) = bl.Loader({"g": bl.Graphs.from_list(DICTS)}, bl.Sequential(4))
    graphs, expected = gn.from_batch(batch, "g"), utils_tf.data_dicts_to_graphs_tuple(DICTS)
    last = original.utils_tf.get_graph(expected, 3)
    np.testing.assert_equal(
        *(tuple(map(np.asarray, g)) for g in (original.utils_tf.get_graph(graphs, 3), last))
    )
    signature = original.utils_tf.specs_from_graphs_tuple(expected)
    traced = tf.function(lambda g: original.utils_tf.get_graph(g, 3), input_signature=[signature])
    assert_same(traced(graphs), last)
    as_tensors = gn.from_batch(tf.nest.map_structure(tf.constant, batch), "g")
    assert_same(tuple(as_tensors), tuple(expected))


def test_sofies_input_owns_its_memory():
    pytest.importorskip("ROOT")
    graphs = [{**plain_graph(5, 2 * n), "nodes": np.full((5, 4), n + 1.0)} for n in range(5)]
    kept = [gn.to_sofie(gn.data_dicts_to_graphs_tuple([graph])) for graph in graphs]
    gc.collect()
    _reuse = [np.zeros((5, 4), np.float32) for _ in range(100)]
    assert [np.asarray(data.node_data).mean() for data in kept] == [1, 2, 3, 4, 5]
    last = graphs[-1]
    assert_same(np.asarray(kept[-1].edge_index), np.int32([last["receivers"], last["senders"]]))


def test_roots_tutorial_with_one_changed_import(reference, tmp_path, monkeypatch):
    pytest.importorskip("ROOT")
    monkeypatch.chdir(tmp_path)
    tutorial = (reference / "originals/sofie_gnn.py").read_text()
    theirs = "from graph_nets import utils_tf"
    ours = "from batchloom.compat.graph_nets import utils_tf, to_sofie"
    seed = "import tensorflow as tf; tf.random.set_seed(0); np.random.seed(0)"
    append = "sofieData.append(input_data)"
    assert (tutorial.count(theirs), tutorial.count(append)) == (1, 1)
    scripts = {
        "theirs": tutorial.replace(theirs, f"{theirs}; {seed}"),
        "ours": tutorial.replace(theirs, f"{ours}; {seed}").replace(
            append, "sofieData.append(to_sofie(gnetData[i]))"
        ),
    }
    save = """
outputs = [(gnn.infer(s)[1], RunGNet(g)[1]) for s, g in zip(sofieData, gnetData)]
np.save(__file__, [
    [np.vstack([np.asarray(each) for each in (s.node_data, s.edge_data, s.global_data)]),
     np.vstack([g.nodes, g.edges, g.globals])]
    for s, g in outputs
])
"""
    for name, script in scripts.items():
        (tmp_path / name).write_text(script + save)
        run_python(tmp_path / name)
    outputs = np.load("ours.npy")
    assert_same(outputs, np.load("theirs.npy"))
    np.testing.assert_allclose(outputs[:, 0], outputs[:, 1], atol=1e-3 * outputs.max())
