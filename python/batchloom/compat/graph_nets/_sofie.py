"""A graph as the input of ROOT's SOFIE."""

from typing import Any

import numpy as np

from batchloom.compat.graph_nets._fields import FEATURES, INDICES, Array, checked_fields
from batchloom.compat.graph_nets._graphs_tuple import GraphsTuple


def to_sofie(graph: GraphsTuple) -> Any:
    """One graph as a `TMVA::Experimental::SOFIE::GNN_Data`, which owns a copy of its values."""
    arrays = members(graph)
    import ROOT

    experimental = ROOT.TMVA.Experimental
    borrowed = experimental.SOFIE.GNN_Data()
    for member, array in arrays.items():
        setattr(borrowed, member, experimental.AsRTensor(array))
    return experimental.SOFIE.Copy(borrowed)


def members(graph: GraphsTuple) -> dict[str, Array]:
    """The arrays of a `GNN_Data`, by their names in it."""
    fields = checked_fields(graph)
    if (count := len(fields["n_node"])) != 1:
        raise ValueError(
            f"SOFIE takes one graph at a time, not {count:,}; pass each get_graph(graphs, i)"
        )
    for field in (*FEATURES, *INDICES):
        if fields[field] is None:
            raise ValueError(f"SOFIE needs {field}, which is None")
    return {
        "node_data": np.array(fields["nodes"], np.float32, order="C"),
        "edge_data": np.array(fields["edges"], np.float32, order="C"),
        "global_data": np.array(fields["globals"], np.float32).ravel(),
        "edge_index": np.array([fields["receivers"], fields["senders"]]),
    }
