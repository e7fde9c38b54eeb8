import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import batchloom as bl
from graphs import bare, join, random_graph

FURTHER = {"node_fields": ["pos"], "edge_fields": ["weight"], "index_fields": ["faces"]}


def padding_graphs(graphs, pad_to):
    """As jraph.pad_with_graphs makes them."""
    nodes = pad_to[0] - sum(len(graph["nodes"]) for graph in graphs)
    edges = pad_to[1] - sum(len(graph["edges"]) for graph in graphs)
    sizes = [(nodes, edges)] + [(0, 0)] * (pad_to[2] - len(graphs) - 1)
    zeros = [{key: 0 * value for key, value in random_graph(*size).items()} for size in sizes]
    return [{**graph, "faces": graph["faces"][:0]} for graph in zeros]


graph_lists = st.lists(
    st.builds(random_graph, st.integers(0, 6), st.integers(0, 9), st.integers(0, 99)),
    min_size=2,
    max_size=20,
)


@given(graph_lists, st.none() | st.just((25, 36, 6)))
def test_joining_matches_the_model(graphs, pad_to):
    halves = graphs[:1], graphs[1:]
    parts = [
        bl.Graphs.from_list(half, graph_index=True, pad_to=pad_to, **FURTHER) for half in halves
    ]
    for batch in bl.Loader({"g": bl.Concat(parts)}, bl.Shuffled(4), index=True):
        chosen = [graphs[row] for row in batch.pop("index")]
        expected = join(chosen + padding_graphs(chosen, pad_to) if pad_to else chosen)
        if pad_to:
            real = join(chosen)
            for axis, key, size in zip(
                ("node", "edge", "graph"), ("nodes", "edges", "globals"), pad_to, strict=True
            ):
                expected[f"{axis}_mask"] = np.arange(size) < len(real[key])
        assert batch.keys() == {f"g_{key}" for key in expected}
        assert batch["g_senders"].dtype == np.int32
        for key, values in expected.items():
            np.testing.assert_array_equal(batch[f"g_{key}"], values)


def test_batches_large_enough_to_split_and_saved_further_fields(tmp_path):
    graphs = [random_graph(50 + seed, 99, seed, width=300) for seed in range(60)]
    bl.save(tmp_path, {"g": bl.Graphs.from_list(graphs, graph_index=True, **FURTHER)})
    for batch in bl.Loader(bl.load(tmp_path), bl.Shuffled(25), index=True, threads=3):
        for key, values in join([graphs[row] for row in batch["index"]]).items():
            np.testing.assert_array_equal(batch[f"g_{key}"], values)


def test_an_index_that_goes_bad_later_is_named_and_the_epoch_goes_on():
    senders = np.zeros(3, np.int64)
    batches = iter(
        bl.Loader({"g": bare([2, 2, 2], [1, 1, 1], senders)}, bl.Sequential(1), index=True)
    )
    senders[1] = -1
    next(batches)
    with pytest.raises(
        IndexError, match="senders of graph 1 has the index -1, but the graph has 2"
    ):
        next(batches)
    assert [batch["index"].tolist() for batch in batches] == [[2]]


def first_batch(column, plan):
    return next(iter(bl.Loader({"g": column}, plan)))


def test_offsets_past_int32_need_int64_indices():
    sizes = [2**31 - 1, 5], [1, 1]
    with pytest.raises(ValueError, match="2147483652 nodes, which is past int32"):
        first_batch(bare(*sizes), bl.Sequential(2))
    wide = first_batch(bare(*sizes, np.array([0, 4])), bl.Sequential(2))
    assert wide["g_senders"].tolist() == [0, 2**31 + 3]


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (
            lambda: bare([2, 3], [1, 2], [1, 0, 3]),
            IndexError,
            "graph 1 has the index 3, .* 3 nodes",
        ),
        (lambda: bare([2], [1], [0.0]), TypeError, "senders: node numbers must be integers"),
        (lambda: bare([2], [1, 1]), ValueError, "n_node has 1 graphs, but n_edge has 2"),
        (lambda: bare([-1], [0]), ValueError, r"n_node\[0\] is -1"),
        (lambda: bare([2**62] * 3, [0] * 3), ValueError, r"more than 2\^63"),
        (lambda: bare([2], [1], nodes=[1]), ValueError, "nodes: it has 1 rows for 2 nodes"),
        (lambda: bare([1], [0], node_fields={"senders": [1]}), ValueError, "two fields"),
        (
            lambda: first_batch(bare([2, 9], [0, 0]), bl.Budget(max_nodes=8)),
            ValueError,
            "graph 1 of column 'g' has 9 nodes",
        ),
        (lambda: first_batch(bare([2], [0]), bl.Budget()), ValueError, "at least one of"),
        (
            lambda: first_batch(bare([4], [0], pad_to=(4, 0, 2)), bl.Shuffled(1)),
            ValueError,
            "4 nodes, but pad_to leaves room for 3",
        ),
        (
            lambda: first_batch(bare([1, 1], [0, 0], pad_to=(4, 0, 2)), bl.Shuffled(2)),
            ValueError,
            "2 graphs, but pad_to",
        ),
        (
            lambda: bl.Graphs.from_list([{"nodes": [1]}, {"n_node": 1}]),
            ValueError,
            "graph 0 has it and graph 1 does not",
        ),
        (
            lambda: bl.Graphs.from_list([{"nodes": [1], "n_node": 2}]),
            ValueError,
            "nodes has 1 but n_node has 2",
        ),
        (
            lambda: bl.Graphs.from_list([{"nodes": [1], "senders": [0]}]),
            ValueError,
            "both senders and receivers",
        ),
    ],
)
def test_bad_input(make, error, message):
    with pytest.raises(error, match=message):
        make()
