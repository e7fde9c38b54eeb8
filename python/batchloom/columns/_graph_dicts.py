"""graph_nets' data dicts, as the arguments of `Graphs`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom._arrays.convert import as_array
from batchloom._arrays.libraries import is_tensor, refuse_dataset
from batchloom._arrays.vectors import copy_counts
from batchloom._util.checks import naming
from batchloom.columns._lists import join_rows
from batchloom.columns._ragged import Ragged


def flatten_dicts(
    dicts: Iterable[Mapping[str, Any]],
    node_fields: Sequence[str] = (),
    edge_fields: Sequence[str] = (),
    index_fields: Sequence[str] = (),
) -> dict[str, Any]:
    refuse_dataset(dicts)
    graphs = list(dicts)
    for number, graph in enumerate(graphs):
        if not isinstance(graph, Mapping):
            raise TypeError(f"graph {number} must be a dict, not {type(graph).__name__}")
    further = [*node_fields, *edge_fields, *index_fields]
    if not all(isinstance(key, str) for key in further):
        raise TypeError(f"further fields are named by strings, not {further!r:.80}")
    fields = {}
    for key in ["nodes", "edges", "senders", "receivers", "globals", *further]:
        column = _column(graphs, key)
        if column is not None:
            with naming(key):
                rows = [_as_row(value) for value in column] if key == "globals" else column
                fields[key] = join_rows(rows, "graph")
        elif key in further:
            raise ValueError(f"no graph has the field {key!r}")
    ends = {"senders", "receivers"}
    if fields.keys() & {"edges", *ends} and not fields.keys() >= ends:
        raise ValueError("edges need both senders and receivers")

    n_node = _common_counts(graphs, "n_node", fields, ["nodes", *node_fields])
    if n_node is None:
        raise ValueError("a graph without nodes' features needs n_node")
    n_edge = _common_counts(
        graphs, "n_edge", fields, ["senders", "receivers", "edges", *edge_fields]
    )
    no_edges = np.empty(0, np.int32), None
    return {
        "n_node": n_node,
        "n_edge": np.zeros_like(n_node) if n_edge is None else n_edge,
        **{key: _narrowed(fields.get(key, no_edges)[0]) for key in ("senders", "receivers")},
        **{key: fields[key][0] for key in ("nodes", "edges", "globals") if key in fields},
        "node_fields": {key: fields[key][0] for key in node_fields},
        "edge_fields": {key: fields[key][0] for key in edge_fields},
        "index_fields": {key: Ragged(*fields[key]) for key in index_fields},
    }


def _column(graphs: list[Mapping[str, Any]], key: str) -> list[Any] | None:
    values = [graph.get(key) for graph in graphs]
    absent = [value is None for value in values]
    if not any(absent):
        return values
    if not all(absent):
        raise ValueError(
            f"{key} must be in all graphs or in none, but graph {absent.index(False)} has it "
            f"and graph {absent.index(True)} does not"
        )
    return None


def _as_row(value: Any) -> Any:
    return (value if is_tensor(value) else as_array(value))[None]


def _common_counts(
    graphs: list[Mapping[str, Any]], name: str, fields: dict[str, Any], keys: list[str]
) -> NDArray[np.int64] | None:
    """The rows of each graph along one axis, on which the stated count and all fields agree."""
    counts = {key: np.diff(fields[key][1]) for key in keys if key in fields}
    stated = [graph.get(name) for graph in graphs]
    if any(count is not None for count in stated):
        known = next(iter(counts.values()), stated)
        filled = [own if count is None else count for count, own in zip(stated, known, strict=True)]
        counts[name] = copy_counts(name, as_array(filled).ravel())
    first, expected = next(iter(counts.items()), ("", None))
    for key, found in counts.items():
        if expected is not None and not np.array_equal(found, expected):
            at = int(np.argmax(found != expected))
            raise ValueError(f"in graph {at}, {first} has {expected[at]} but {key} has {found[at]}")
    return expected


def _narrowed(indices: Any) -> Any:
    """The indices as int32, as graph_nets has them, unless that would change a value."""
    array = np.asarray(indices)
    if array.dtype.kind not in "iu":
        return array
    narrow = array.astype(np.int32)
    return narrow if np.array_equal(narrow, array) else array
