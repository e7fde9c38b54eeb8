import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import batchloom as bl

FURTHER = {"node_fields": ["pos"], "edge_fields": ["weight"], "index_fields": ["faces"]}


def random_graph(nodes, edges, seed=0, width=2):
    random = np.random.default_rng(seed)
    edges *= nodes > 0
    return {
        "nodes": random.random((nodes, width), np.float32),
        "edges": random.random((edges, 3)),
        "globals": random.random(4),
        "senders": random.integers(max(nodes, 1), size=edges),
        "receivers": random.integers(max(nodes, 1), size=edges),
        "pos": random.integers(9, size=nodes),
        "weight": random.random(edges),
        "faces": random.integers(max(nodes, 1), size=(edges // 2, 3)),
    }


def join(graphs):
    n_node = np.array([len(graph["nodes"]) for graph in graphs])
    starts = n_node.cumsum() - n_node
    out = {
        key: np.concatenate([g[key] for g in graphs]) for key in ("nodes", "edges", "pos", "weight")
    }
    for key in ("senders", "receivers", "faces"):
        out[key] = np.concatenate([g[key] + start for g, start in zip(graphs, starts, strict=True)])
    return {
        **out,
        "globals": np.stack([graph["globals"] for graph in graphs]),
        "n_node": n_node,
        "n_edge": [len(graph["edges"]) for graph in graphs],
        "n_faces": [len(graph["faces"]) for graph in graphs],
        "graph_index": np.repeat(np.arange(len(graphs)), n_node),
    }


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


def bare(n_node, n_edge, senders=None, **options):
    senders = np.zeros(sum(n_edge), np.int32) if senders is None else senders
    return bl.Graphs(n_node=n_node, n_edge=n_edge, senders=senders, receivers=senders, **options)


limits = st.none() | st.integers(9, 40)


@given(
    st.lists(st.tuples(st.integers(1, 9), st.integers(0, 9)), max_size=60),
    limits,
    limits,
    st.integers(1, 20),
    st.booleans(),
)
def test_a_budget_holds_and_each_graph_comes_once(sizes, nodes, edges, count, shuffle):
    column = bare([size[0] for size in sizes], [size[1] for size in sizes])
    plan = bl.Budget(max_nodes=nodes, max_edges=edges, max_graphs=count, shuffle=shuffle)
    loader = bl.Loader({"g": column}, plan, index=True)

    def fits(rows):
        totals = column.n_node[rows].sum(), column.n_edge[rows].sum(), len(rows)
        return all(
            total <= (limit or total)
            for total, limit in zip(totals, (nodes, edges, count), strict=True)
        )

    for _ in range(3):
        batches = [batch["index"].tolist() for batch in loader]
        rows = [row for batch in batches for row in batch]
        assert all(batch and fits(batch) for batch in batches)
        assert (sorted(rows) if shuffle else rows) == list(range(len(sizes)))
        assert shuffle or not any(fits([*batch, batch[-1] + 1]) for batch in batches[:-1])


@pytest.mark.parametrize("budget", [{"max_nodes": 256}, {"max_nodes": 999, "max_edges": 512}])
def test_batches_are_nearly_full_and_mixed_in_size(budget):
    n_node = np.random.default_rng(0).integers(10, 29, 20_000)
    loader = bl.Loader({"g": bare(n_node, 2 * n_node)}, bl.Budget(**budget))
    counts = [batch["g_n_node"] for batch in loader]
    assert np.mean([count.sum() for count in counts]) >= 0.98 * 256
    assert np.mean([count.std() for count in counts]) > 0.8 * n_node.std()


def test_padding_is_a_budget_too():
    loader = bl.Loader({"g": bare([3] * 9, [1] * 9, pad_to=(9, 5, 4))}, bl.Budget())
    assert sorted(batch["g_graph_mask"].sum() for batch in loader) == [1, 2, 2, 2, 2]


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
