"""Taking joined graphs apart."""

from itertools import accumulate, pairwise, starmap
from typing import Any, SupportsIndex

import numpy as np

from batchloom.compat.graph_nets._fields import (
    COUNTS,
    INDICES,
    checked_fields,
    first_nodes,
    holds_tensorflow,
    position,
)
from batchloom.compat.graph_nets._graphs_tuple import GraphsTuple

_COUNTED_BY = {"nodes": "n_node", "edges": "n_edge", "receivers": "n_edge", "senders": "n_edge"}


def graphs_tuple_to_data_dicts(graph: GraphsTuple) -> list[dict[str, Any]]:
    """Splits joined graphs into a dict for each, with nodes numbered from 0 in each."""
    fields = checked_fields(graph)
    spans = _spans(fields)
    pieces = {}
    for field in GraphsTuple._fields:
        values = fields[field]
        if values is None:
            values = [None] * len(fields["n_node"])
        elif field in _COUNTED_BY:
            values = [values[span] for span in spans[_COUNTED_BY[field]]]
        pieces[field] = values
    return [dict(zip(pieces, each, strict=True)) for each in zip(*pieces.values(), strict=True)]


def get_graph(input_graphs: GraphsTuple, index: SupportsIndex | slice) -> GraphsTuple:
    """The graph at a position, which may be negative, or the graphs of a slice.

    TensorFlow's tensors go to `utils_tf.get_graph`, and so keep their gradients.
    """
    if holds_tensorflow(input_graphs):
        from batchloom.compat.graph_nets import utils_tf

        found: GraphsTuple = utils_tf.get_graph(input_graphs, index)
        return found
    fields = checked_fields(input_graphs)
    count = len(fields["n_node"])
    graphs = range(count)[index] if isinstance(index, slice) else [position(index, count)]
    spans = _spans(fields)
    chosen: dict[str, Any] = dict.fromkeys(fields)
    for field, values in fields.items():
        if values is not None:
            own = spans.get(_COUNTED_BY.get(field, ""))
            pieces = [values[own[at]] if own else values[at : at + 1] for at in graphs]
            chosen[field] = np.concatenate(pieces or [values[:0]])
    if chosen["senders"] is not None and len(graphs) > 1:
        starts = first_nodes(chosen["n_node"], chosen["n_edge"])
        for field in INDICES:
            chosen[field] += starts
    return GraphsTuple(**chosen)


def _spans(fields: dict[str, Any]) -> dict[str, list[slice]]:
    """For `n_node` and `n_edge`, the rows that each graph owns."""
    return {
        name: [*starmap(slice, pairwise(accumulate(fields[name].tolist(), initial=0)))]
        for name in COUNTS
    }
