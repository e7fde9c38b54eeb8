"""The advice of the graph_nets drop-in's errors, followed."""

import pytest

from batchloom.compat.graph_nets import data_dicts_to_graphs_tuple, get_graph, to_sofie
from batchloom.compat.graph_nets._sofie import members
from graphs import random_graph


def test_several_graphs_for_sofie():
    graphs = data_dicts_to_graphs_tuple([random_graph(2, 1), random_graph(3, 4)])
    with pytest.raises(ValueError, match="one graph at a time, not 2") as error:
        to_sofie(graphs)
    assert "pass each get_graph(graphs, i)" in str(error.value)
    assert [len(members(get_graph(graphs, i))["node_data"]) for i in range(2)] == [2, 3]
