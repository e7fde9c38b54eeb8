"""Each kind of column as named arrays and JSON options, and back.

Sizes are stored as counts rather than offsets, so that every array grows by plain appending.
"""

from typing import Any, NamedTuple

import numpy as np

from batchloom._arrays import borrow
from batchloom._arrays.borrowed import BorrowedArray
from batchloom._arrays.vectors import copy_counts, running_offsets
from batchloom.columns import Graphs, Images, Ragged
from batchloom.columns._column import Column
from batchloom.columns._dense import Dense

MANIFEST = "manifest.json"
VERSION = 1

_GRAPH_ARRAYS = ("senders", "receivers", "nodes", "edges", "globals")


class Stored(NamedTuple):
    kind: str
    options: dict[str, Any]
    arrays: dict[str, BorrowedArray]


def take_apart(column: Column) -> Stored:
    if isinstance(column, Dense):
        return Stored("array", {}, {"values": column.source})
    if isinstance(column, Ragged):
        traits = column._traits()
        options = {name: traits[name] for name in ("pad_multiple", "time_major", "shift")}
        values = borrow(column.values[column.offsets[0] : column.offsets[-1]])
        arrays = {"values": values, "lengths": borrow(column.lengths)}
        return Stored("ragged", {**options, "pad_bytes": column._pad_item.hex()}, arrays)
    if isinstance(column, Graphs):
        return _take_graphs_apart(column)
    if isinstance(column, Images) and isinstance(column._source, BorrowedArray):
        return Stored("images", column._options, {"values": column._source})
    raise TypeError(f"{column!r} is on disk already; save holds arrays, not other files")


def put_together(kind: str, options: dict[str, Any], arrays: dict[str, Any]) -> Any:
    if kind == "array":
        return arrays["values"]
    if kind == "ragged":
        others = {name: value for name, value in options.items() if name != "pad_bytes"}
        ragged = _ragged(arrays["values"], arrays["lengths"], **others)
        pad_item = bytes.fromhex(options["pad_bytes"])
        if len(pad_item) != len(ragged._pad_item):
            raise ValueError("pad_bytes is not the size of one value")
        ragged._pad_item = pad_item
        return ragged
    if kind == "graphs":
        return _put_graphs_together(options, arrays)
    if kind == "images":
        return Images(arrays["values"], **options)
    raise ValueError(f"its kind is {kind!r}, which this batchloom does not know")


def _ragged(values: Any, lengths: Any, **options: Any) -> Ragged:
    offsets = running_offsets("lengths", copy_counts("lengths", lengths))
    if offsets[-1] != len(values):
        raise ValueError(f"the lengths add up to {offsets[-1]:,}, for {len(values):,} values")
    return Ragged(values, offsets, **options)


def _take_graphs_apart(graphs: Graphs) -> Stored:
    arrays = {"n_node": borrow(graphs.n_node), "n_edge": borrow(graphs.n_edge)}
    for name, field in graphs._graph_fields.items():
        if name in _GRAPH_ARRAYS:
            arrays[name] = field.source
        elif field.holds_indices:
            arrays[f"index:{name}"] = field.source
            arrays[f"count:{name}"] = borrow(np.diff(graphs._offsets[name]))
        else:
            arrays[f"{field.axis}:{name}"] = field.source
    return Stored("graphs", {"graph_index": graphs._graph_index, "pad_to": graphs._pad_to}, arrays)


def _put_graphs_together(options: dict[str, Any], arrays: dict[str, Any]) -> Graphs:
    def further(group: str) -> dict[str, Any]:
        prefix = f"{group}:"
        return {role[len(prefix) :]: a for role, a in arrays.items() if role.startswith(prefix)}

    return Graphs(
        **{role: array for role, array in arrays.items() if ":" not in role},
        node_fields=further("node"),
        edge_fields=further("edge"),
        index_fields={n: _ragged(a, arrays[f"count:{n}"]) for n, a in further("index").items()},
        **options,
    )
