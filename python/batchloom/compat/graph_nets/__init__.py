"""The graph containers of DeepMind's graph_nets, and its `utils_np`, without TensorFlow."""

from batchloom._stored.pickles import publish
from batchloom.compat.graph_nets._graphs_tuple import GraphsTuple, from_batch
from batchloom.compat.graph_nets._join import concat, data_dicts_to_graphs_tuple
from batchloom.compat.graph_nets._sofie import to_sofie
from batchloom.compat.graph_nets._split import get_graph, graphs_tuple_to_data_dicts

__all__ = [
    "GraphsTuple",
    "concat",
    "data_dicts_to_graphs_tuple",
    "from_batch",
    "get_graph",
    "graphs_tuple_to_data_dicts",
    "to_sofie",
]

publish(globals(), __all__)
