"""The fields of joined graphs, and the rules that they keep."""

import operator
import sys
from collections.abc import Iterable
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from batchloom._arrays.convert import as_array
from batchloom._util.checks import naming

Array = NDArray[Any]

FEATURES = ("nodes", "edges", "globals")
INDICES = ("receivers", "senders")
COUNTS = ("n_node", "n_edge")
INT32_MAX = 2**31 - 1


def holds_tensorflow(values: Iterable[Any]) -> bool:
    tensorflow = sys.modules.get("tensorflow")
    return tensorflow is not None and any(
        type(each) is not np.ndarray and each is not None and tensorflow.is_tensor(each)
        for each in values
    )


def as_numpy(field: str, values: Any) -> Array:
    if type(values) is np.ndarray:
        return values
    if type(values) is list:
        try:
            if (array := np.asarray(values)).dtype.kind in "biufc":
                return array
        except ValueError:
            pass  # the rows are uneven, for which `as_array` has a message
    with naming(field):
        if getattr(values, "requires_grad", False):
            raise TypeError("a NumPy array would lose its gradient; detach it first")
        return as_array(values)


def as_int32(field: str, values: Any) -> Array:
    """Counts or indices as int32, from any dtype that holds whole numbers."""
    array = as_numpy(field, values)
    if array.dtype == np.int32:
        return array
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{field} must hold integers, not {array.dtype}")
    if array.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            narrow = array.astype(np.int32)
    else:
        narrow = array.astype(np.int32)
    if np.count_nonzero(changed := narrow != array):
        raise ValueError(f"{field} has {array[changed][0]}, which is not an int32")
    return narrow


def as_counts(field: str, values: Any) -> Array:
    counts = as_int32(field, values)
    if counts.ndim != 1:
        raise ValueError(f"{field} must have one number a graph, not the shape {counts.shape}")
    if np.count_nonzero(counts < 0):
        raise ValueError(f"{field} must not be negative, but it has {counts.min()}")
    return counts


def first_nodes(n_node: Array, n_edge: Array) -> Array:
    """For each edge, the number of its graph's first node."""
    ends = n_node.cumsum(dtype=np.int64)
    if len(ends) and ends[-1] > INT32_MAX:
        raise ValueError(f"int32 cannot number {ends[-1]:,} nodes")
    starts: Array = (ends - n_node).astype(np.int32)
    return starts.repeat(n_edge)


def require_inside(n_node: Array, n_edge: Array, **indices: Array) -> None:
    """Refuses an int32 index, counted within its graph, that names no node of that graph."""
    sizes = n_node.view(np.uint32).repeat(n_edge)
    for field, local in indices.items():
        if np.count_nonzero(outside := local.view(np.uint32) >= sizes):
            edge = outside.argmax()
            graph = np.searchsorted(n_edge.cumsum(), edge, side="right")
            raise IndexError(
                f"{field} of graph {graph} has the index {local[edge]}, "
                f"but the graph has {n_node[graph]:,} nodes"
            )


def checked_fields(graph: Any) -> dict[str, Any]:
    """The fields of joined graphs as arrays that agree, with nodes numbered within each graph."""
    n_node, n_edge = (as_counts(field, getattr(graph, field)) for field in COUNTS)
    if len(n_node) != len(n_edge):
        raise ValueError(f"n_node has {len(n_node):,} graphs, but n_edge has {len(n_edge):,}")
    fields: dict[str, Any] = {"n_node": n_node, "n_edge": n_edge}
    rows = {"nodes": ("n_node adds up to", n_node.sum()), "globals": ("n_node has", len(n_node))}
    rows |= dict.fromkeys(("edges", *INDICES), ("n_edge adds up to", n_edge.sum()))
    for field, (rule, count) in rows.items():
        values = getattr(graph, field)
        if values is not None:
            values = (as_int32 if field in INDICES else as_numpy)(field, values)
            if (values.shape if field in INDICES else values.shape[:1]) != (count,):
                raise ValueError(f"{field} has the shape {values.shape}, but {rule} {count:,}")
        fields[field] = values
    if fields["senders"] is not None:
        starts = first_nodes(n_node, n_edge)
        local = {field: fields[field] - starts for field in INDICES}
        require_inside(n_node, n_edge, **local)
        fields |= local
    return fields


def position(index: SupportsIndex, count: int) -> int:
    """A graph's place among `count`, from an index that may be negative."""
    number = operator.index(index)
    if not -count <= number < count:
        raise IndexError(f"index {number} is out of range for {count:,} graphs")
    return number % count
