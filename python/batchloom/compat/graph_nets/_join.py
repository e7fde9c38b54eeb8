"""Joining graphs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from batchloom._arrays.exact import common_dtype, require_exact_floats
from batchloom._util.checks import integer, naming
from batchloom.columns import join_rows
from batchloom.compat.graph_nets._fields import (
    COUNTS,
    FEATURES,
    INDICES,
    Array,
    as_counts,
    as_int32,
    as_numpy,
    checked_fields,
    first_nodes,
    holds_tensorflow,
    require_inside,
)
from batchloom.compat.graph_nets._graphs_tuple import GraphsTuple, require_both_ends

_MOST_AXES = 64
_MANY_EDGES = 2048  # past which it pays to narrow each graph's indices before joining them


def data_dicts_to_graphs_tuple(data_dicts: Iterable[Mapping[str, Any]]) -> GraphsTuple:
    """Joins graphs that are each given as a dict, with nodes numbered from 0 in each."""
    return join_dicts(data_dicts, as_numpy)


def join_dicts(
    data_dicts: Iterable[Mapping[str, Any]], convert: Callable[[str, Any], Array]
) -> GraphsTuple:
    """Joins data dicts. `convert(field, features)` makes an array of features that are not one."""
    graphs = list(data_dicts)
    if not graphs:
        raise ValueError("there are no graphs to join")
    for number, graph in enumerate(graphs):
        if type(graph) is not dict and not isinstance(graph, Mapping):
            raise TypeError(f"graph {number} must be a dict, not {type(graph).__name__}")
    given = {
        field: _in_all_or_none(field, [graph.get(field) for graph in graphs])
        for field in (*FEATURES, *INDICES)
    }
    require_both_ends(given["edges"], given["receivers"], given["senders"])

    fields: dict[str, Any] = dict.fromkeys(GraphsTuple._fields)
    rows: dict[str, list[int]] = {}
    for field in (*FEATURES, *INDICES):
        if (pieces := given[field]) is not None:
            as_piece = as_numpy if field in INDICES else convert
            arrays = [
                each if type(each) is np.ndarray else as_piece(field, each) for each in pieces
            ]
            if field == "globals":
                arrays = [each[None] for each in arrays]
            elif field in INDICES and arrays[0].size > _MANY_EDGES:
                arrays = [as_int32(field, each) for each in arrays]
            fields[field] = _end_to_end(field, arrays)
            rows[field] = list(map(len, arrays))
    n_node = _counts(graphs, "n_node", rows, ("nodes",))
    n_edge = _counts(graphs, "n_edge", rows, (*INDICES, "edges"))

    if given["senders"] is not None:
        local = {field: as_int32(field, fields[field]) for field in INDICES}
        for field, indices in local.items():
            if indices.ndim != 1:
                raise ValueError(f"{field} must be one-dimensional, not of shape {indices.shape}")
        require_inside(n_node, n_edge, **local)
        if len(graphs) > 1:
            starts = first_nodes(n_node, n_edge)
            for indices in local.values():
                indices += starts
        fields.update(local)
    fields["n_node"], fields["n_edge"] = n_node, n_edge
    return GraphsTuple(*fields.values())


def concat(
    input_graphs: Sequence[GraphsTuple], axis: int, name: str = "graph_concat"
) -> GraphsTuple:
    """Joins graphs on axis 0, or the features of the same graphs on another axis.

    TensorFlow's tensors go to graph_nets' own `utils_tf.concat`, and so keep their gradients.
    """
    if not input_graphs:
        raise ValueError("there are no graphs to join")
    if holds_tensorflow(values for graph in input_graphs for values in graph):
        from graph_nets import utils_tf

        joined: GraphsTuple = utils_tf.concat(input_graphs, axis, name=name)
        return joined
    given = {
        field: _in_all_or_none(field, [getattr(graph, field) for graph in input_graphs])
        for field in GraphsTuple._fields
    }
    axis = integer("axis", axis, minimum=-_MOST_AXES, maximum=_MOST_AXES)
    features = {
        field: np.concatenate(_promoted(field, pieces), axis)
        for field in FEATURES
        if (pieces := given[field]) is not None
    }
    if axis != 0:
        for field in (*COUNTS, *INDICES):
            first, *others = given[field] or [None]
            if not all(each is first or np.array_equal(each, first) for each in others):
                raise ValueError(
                    f"features can be joined only for the same graphs, but {field} differs"
                )
        return input_graphs[0]._replace(**features)
    parts = list(map(checked_fields, input_graphs))
    n_node, n_edge = (np.concatenate([part[field] for part in parts]) for field in COUNTS)
    indices = {
        field: np.concatenate([part[field] for part in parts]) + first_nodes(n_node, n_edge)
        for field in INDICES
        if given[field] is not None
    }
    return input_graphs[0]._replace(**features, **indices, n_node=n_node, n_edge=n_edge)


def _in_all_or_none(field: str, values: list[Any]) -> list[Any] | None:
    absent = values[0] is None
    for number, value in enumerate(values):
        if (value is None) != absent:
            has, lacks = (number, 0) if absent else (0, number)
            raise ValueError(
                f"{field} must be None in all graphs or in none, but graph {has} has it and "
                f"graph {lacks} does not"
            )
    return None if absent else values


def _end_to_end(field: str, arrays: list[Array]) -> Array:
    """A new array of all the rows."""
    try:
        return np.concatenate(arrays, casting="no")
    except (TypeError, ValueError):  # the dtypes differ, or the shapes do
        if len({array.shape[1:] for array in arrays}) == 1:
            arrays = _promoted(field, arrays)  # NumPy counts the dtypes of empty arrays too
        with naming(field):
            return np.array(join_rows(arrays, "graph")[0])


def _counts(
    graphs: list[Mapping[str, Any]], name: str, rows: dict[str, list[int]], fields: Sequence[str]
) -> Array:
    """The rows of each graph along one axis, on which the stated count and all fields agree."""
    size = len(graphs)
    counts = {field: rows[field] for field in fields if field in rows}
    stated = [graph.get(name) for graph in graphs]
    if any(count is not None for count in stated):
        known = next(iter(counts.values()), None) or _in_all_or_none(name, stated) or ()
        filled = [own if count is None else count for count, own in zip(stated, known, strict=True)]
        counts[name] = as_counts(name, filled).tolist()
    first, expected = next(iter(counts.items()), ("", [0] * size))
    for field, found in counts.items():
        if found != expected:
            at = next(at for at in range(size) if found[at] != expected[at])
            raise ValueError(
                f"in graph {at}, {first} has {expected[at]} but {field} has {found[at]}"
            )
    return np.array(expected, np.int32)


def _promoted(field: str, features: list[Any]) -> list[Array]:
    """The features in one dtype, which must hold them all."""
    arrays = [as_numpy(field, each) for each in features]
    with naming(field):
        dtype = common_dtype(arrays, "graph")
        promoted = [array.astype(dtype, copy=False) for array in arrays]
        for array, own in zip(arrays, promoted, strict=True):
            require_exact_floats(array, own)
    return promoted
