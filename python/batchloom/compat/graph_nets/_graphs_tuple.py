import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from batchloom._arrays.libraries import is_tensor
from batchloom.compat.graph_nets._fields import (
    COUNTS,
    FEATURES,
    INDICES,
    as_int32,
    holds_tensorflow,
)


class _Fields(NamedTuple):
    nodes: Any
    edges: Any
    receivers: Any
    senders: Any
    globals: Any
    n_node: Any
    n_edge: Any


class GraphsTuple(_Fields):
    """Graphs joined into one.

    Attributes:
        nodes: The features of all nodes, or None.
        edges: The features of all edges, or None.
        receivers: The node at which each edge ends, counted across all the graphs. It may be None
            if `senders` and `edges` are.
        senders: The node at which each edge starts, counted likewise.
        globals: The features of each graph, or None.
        n_node: The number of nodes in each graph.
        n_edge: The number of edges in each graph.

    Example:
        >>> from batchloom.compat.graph_nets import data_dicts_to_graphs_tuple
        >>> pair = {"nodes": np.ones((2, 4)), "senders": [0], "receivers": [1]}
        >>> graphs = data_dicts_to_graphs_tuple([pair, pair])
        >>> graphs.n_node.tolist(), graphs.receivers.tolist()
        ([2, 2], [1, 3])
    """

    __slots__ = ()

    def __init__(
        self,
        nodes: Any,
        edges: Any,
        receivers: Any,
        senders: Any,
        globals: Any,
        n_node: Any,
        n_edge: Any,
    ) -> None:
        if n_node is None or n_edge is None:
            raise ValueError(f"{'n_node' if n_node is None else 'n_edge'} cannot be None")
        require_both_ends(edges, receivers, senders)

    def replace(self, **kwargs: Any) -> "GraphsTuple":
        """A copy with these fields changed."""
        return type(self)(*self._replace(**kwargs))

    def map(
        self, field_fn: Callable[[Any], Any], fields: Iterable[str] = FEATURES
    ) -> "GraphsTuple":
        """A copy with `field_fn` applied to each of `fields`, by default the three of features."""
        return self.replace(**{field: field_fn(getattr(self, field)) for field in fields})


def require_both_ends(edges: Any, receivers: Any, senders: Any) -> None:
    if (receivers is None) != (senders is None) or (senders is None and edges is not None):
        raise ValueError("edges need both senders and receivers")


def from_batch(batch: Mapping[str, Any], name: str) -> GraphsTuple:
    """The graph column `name` of a loader's batch.

    Counts and indices are int32, as in graph_nets. Only torch's tensors keep their dtypes, since
    torch indexes with int64.
    """
    if f"{name}_n_node" not in batch:
        raise ValueError(f"the batch has no graph column {name!r}; its keys are {list(batch)}")
    fields: dict[str, Any] = {field: batch.get(f"{name}_{field}") for field in GraphsTuple._fields}
    for field in (*COUNTS, *INDICES):
        if isinstance(fields[field], np.ndarray):
            fields[field] = as_int32(field, fields[field])
        elif holds_tensorflow([fields[field]]):
            fields[field] = sys.modules["tensorflow"].cast(fields[field], "int32")
        elif not is_tensor(fields[field]):
            fields[field] = fields[field].astype(np.int32)
    return GraphsTuple(**fields)
