import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import batchloom as bl
from graphs import bare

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
