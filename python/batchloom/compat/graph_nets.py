"""The graph containers of DeepMind's graph_nets, on NumPy arrays and without TensorFlow."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from batchloom._arrays.convert import as_array
from batchloom._arrays.exact import common_dtype, require_exact_floats
from batchloom._arrays.vectors import copy_counts, running_offsets
from batchloom._batcher.batcher import Batcher
from batchloom._batcher.targets.numpy import TARGET
from batchloom._util.checks import integer, naming
from batchloom.columns import Concat, Graphs
from batchloom.columns._graph_dicts import narrowed
from batchloom.columns._table import Table

__all__ = [
    "GraphsTuple",
    "concat",
    "data_dicts_to_graphs_tuple",
    "from_batch",
    "get_graph",
    "graphs_tuple_to_data_dicts",
    "to_sofie",
]

_FEATURES = ("nodes", "edges", "globals")
_INDICES = ("receivers", "senders")
_MOST_AXES = 64


class GraphsTuple(NamedTuple):
    """Graphs joined into one.

    Attributes:
        nodes: The features of all nodes, or None.
        edges: The features of all edges, or None.
        receivers: The node at which each edge ends, counted across all the graphs.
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

    nodes: Any
    edges: Any
    receivers: Any
    senders: Any
    globals: Any
    n_node: Any
    n_edge: Any

    def replace(self, **kwargs: Any) -> "GraphsTuple":
        """A copy with these fields changed."""
        return self._replace(**kwargs)

    def map(
        self, field_fn: Callable[[Any], Any], fields: Iterable[str] = _FEATURES
    ) -> "GraphsTuple":
        """A copy with `field_fn` applied to each of `fields`, by default the three of features."""
        return self._replace(**{field: field_fn(getattr(self, field)) for field in fields})


def from_batch(batch: Mapping[str, Any], name: str) -> GraphsTuple:
    """The graph column `name` of a loader's batch."""
    if f"{name}_n_node" not in batch:
        raise ValueError(f"the batch has no graph column {name!r}; its keys are {list(batch)}")
    return GraphsTuple(*(batch.get(f"{name}_{field}") for field in GraphsTuple._fields))


def data_dicts_to_graphs_tuple(data_dicts: Sequence[Mapping[str, Any]]) -> GraphsTuple:
    """Joins graphs that are each given as a dict, with nodes numbered from 0 in each."""
    column = Graphs.from_list(data_dicts)
    return _gather(
        column, range(len(column)), data_dicts and data_dicts[0].get("senders") is not None
    )


def graphs_tuple_to_data_dicts(graph: GraphsTuple) -> list[dict[str, Any]]:
    """Splits joined graphs into a dict for each, with nodes numbered from 0 in each."""
    local = _with_local_indices(graph)
    _column(local)  # which checks it
    counts = {"nodes": graph.n_node, **dict.fromkeys(("edges", *_INDICES), graph.n_edge)}
    fields: dict[str, Any] = {}
    for name, values in local._asdict().items():
        if values is None:
            fields[name] = [None] * len(graph.n_node)
        else:
            fields[name] = (
                np.split(values, np.cumsum(counts[name])[:-1]) if name in counts else values
            )
    return [dict(zip(fields, each, strict=True)) for each in zip(*fields.values(), strict=False)]


def get_graph(input_graphs: GraphsTuple, index: SupportsIndex | slice) -> GraphsTuple:
    """The graph at a position, which may be negative, or the graphs of a slice."""
    graphs = range(len(input_graphs.n_node))
    rows = graphs[index] if isinstance(index, slice) else [operator.index(index)]
    return _gather(
        _column(_with_local_indices(input_graphs)), rows, input_graphs.senders is not None
    )


def concat(
    input_graphs: Sequence[GraphsTuple], axis: int, name: str = "graph_concat"
) -> GraphsTuple:
    """On axis 0, more graphs. On another, the same graphs with more features."""
    if not input_graphs:
        raise ValueError("there are no graphs to join")
    first = input_graphs[0]
    for field in (*_FEATURES, *_INDICES):
        if len({getattr(graph, field) is None for graph in input_graphs}) > 1:
            raise ValueError(f"{field} must be None in all graphs or in none")
    features = {
        field: _promoted(field, [getattr(graph, field) for graph in input_graphs])
        for field in _FEATURES
        if getattr(first, field) is not None
    }
    if integer("axis", axis, minimum=-_MOST_AXES, maximum=_MOST_AXES) == 0:
        promoted = [
            graph._replace(**{field: arrays[number] for field, arrays in features.items()})
            for number, graph in enumerate(input_graphs)
        ]
        column = Concat([_column(_with_local_indices(graph)) for graph in promoted])
        return _gather(column, range(len(column)), first.senders is not None)
    for field in ("n_node", "n_edge", *_INDICES):
        if not all(np.array_equal(getattr(g, field), getattr(first, field)) for g in input_graphs):
            raise ValueError(
                f"features can be joined only for the same graphs, but {field} differs"
            )
    return first._replace(**{f: np.concatenate(arrays, axis) for f, arrays in features.items()})


def to_sofie(graph: GraphsTuple) -> dict[str, NDArray[Any]]:
    """The members of ROOT's `SOFIE::GNN_Data`. Its edge index is receivers over senders."""
    for field in (*_FEATURES, *_INDICES):
        if getattr(graph, field) is None:
            raise ValueError(f"SOFIE needs {field}, which is None")
    return {
        "node_data": np.ascontiguousarray(as_array(graph.nodes, rounds=True), np.float32),
        "edge_data": np.ascontiguousarray(as_array(graph.edges, rounds=True), np.float32),
        "global_data": np.ascontiguousarray(as_array(graph.globals, rounds=True), np.float32),
        "edge_index": np.array([as_array(graph.receivers), as_array(graph.senders)], np.int32),
    }


def _promoted(field: str, features: list[Any]) -> list[NDArray[Any]]:
    """To one dtype, which must hold them all."""
    with naming(field):
        arrays = [as_array(each) for each in features]
        dtype = common_dtype(arrays, "graph")
        promoted = [array.astype(dtype, copy=False) for array in arrays]
        for array, own in zip(arrays, promoted, strict=True):
            require_exact_floats(array, own)
    return promoted


def _with_local_indices(graph: GraphsTuple) -> GraphsTuple:
    if graph.senders is None:
        return graph
    n_node, n_edge = copy_counts("n_node", graph.n_node), copy_counts("n_edge", graph.n_edge)
    # Before the repeat, which takes as much memory as the counts say.
    edges = int(running_offsets("n_edge", n_edge)[-1])
    for name in _INDICES:
        if (shape := np.shape(getattr(graph, name))) != (edges,):
            raise ValueError(f"{name} has the shape {shape}, but n_edge adds up to {edges:,}")
    starts = np.repeat(n_node.cumsum() - n_node, n_edge)
    return graph.map(lambda indices: narrowed(as_array(indices) - starts), _INDICES)


def _column(local: GraphsTuple) -> Graphs:
    if local.senders is None:
        local = local.map(lambda _: np.empty(0, np.int32), _INDICES)
    return Graphs(**local._asdict())


def _gather(column: Any, rows: Sequence[int], has_edges: object) -> GraphsTuple:
    graphs = from_batch(Batcher(Table({"g": column}), TARGET).take(rows), "g")
    graphs = graphs.map(lambda counts: counts.astype(np.int32), ("n_node", "n_edge"))
    return graphs if has_edges else graphs._replace(senders=None, receivers=None)
