from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from batchloom import _core
from batchloom._arrays import borrow
from batchloom._arrays.borrowed import BorrowedArray
from batchloom._arrays.dtype import BOOL, INT32, INT64
from batchloom._arrays.keepalive import KeepAlive
from batchloom._arrays.vectors import copy_counts, running_offsets
from batchloom._schema.fields import Field
from batchloom._schema.sizes import DataSizes, GraphSizes
from batchloom._util.checks import flag, integer, mapping, naming
from batchloom._util.limits import MAX_LENGTH
from batchloom.columns._column import Column, joined
from batchloom.columns._graph_dicts import flatten_dicts
from batchloom.columns._ragged import Ragged

_PADDED_AXES = ("node", "edge", "graph")
_RESERVED = {"node": 1, "edge": 0, "graph": 1}  # by the padding graph
_GRAPHS_CHECKED_AT_ONCE = 1 << 14


class GraphField(NamedTuple):
    source: BorrowedArray
    axis: str  # "node", "edge", "graph", or the field's own name if it has its own counts
    holds_indices: bool = False


class Graphs(Column):
    """Graphs as flat arrays, which a batch joins into one large graph.

    For a column called `x`, a batch holds `x_nodes`, `x_edges`, `x_globals` (those that were
    given), `x_senders`, `x_receivers`, `x_n_node` and `x_n_edge`, and `x_<name>` for each further
    field. The arrays are not copied, except the counts and indices other than int32 or int64.

    Args:
        n_node, n_edge: The counts of each graph.
        senders, receivers: For each edge, a node, numbered from 0 within its own graph.
        nodes, edges, globals: Features, with a row for each node, edge or graph.
        node_fields, edge_fields: Further features, by name.
        index_fields: Further node numbers, such as faces, by name, each a `Ragged` with a sequence
            for each graph. They are offset like senders, and `x_n_<name>` has their counts.
            `pad_to` does not pad them.
        graph_index: Whether to add `x_graph_index`: for each node, its graph's place in the batch.
        pad_to: Fixed numbers of nodes, edges and graphs for each batch. As in jraph, one extra
            graph owns all the padding, so a batch must leave a node and a graph spare. Adds
            `x_node_mask`, `x_edge_mask` and `x_graph_mask`, which are false for padding.
    """

    def __init__(
        self,
        *,
        n_node: ArrayLike,
        n_edge: ArrayLike,
        senders: Any,
        receivers: Any,
        nodes: Any = None,
        edges: Any = None,
        globals: Any = None,
        node_fields: Mapping[str, Any] | None = None,
        edge_fields: Mapping[str, Any] | None = None,
        index_fields: Mapping[str, Ragged] | None = None,
        graph_index: bool = False,
        pad_to: tuple[int, int, int] | None = None,
    ) -> None:
        self._graph_index = flag("graph_index", graph_index)
        self._pad_to = _checked_padding(pad_to)
        self._offsets = {
            "node": running_offsets("n_node", copy_counts("n_node", n_node)),
            "edge": running_offsets("n_edge", copy_counts("n_edge", n_edge)),
        }
        for axis, offsets in self._offsets.items():
            integer(f"the sum of n_{axis}", offsets[-1], maximum=MAX_LENGTH)
        self._offsets["graph"] = np.arange(len(self._offsets["node"]), dtype=np.int64)
        if len(self._offsets["edge"]) - 1 != len(self):
            edge_counts = len(self._offsets["edge"]) - 1
            raise ValueError(f"n_node has {len(self):,} graphs, but n_edge has {edge_counts:,}")

        self._graph_fields: dict[str, GraphField] = {}
        for name, values in {"senders": senders, "receivers": receivers}.items():
            self._add(name, values, "edge", holds_indices=True)
        features = {
            "nodes": (nodes, "node"),
            "edges": (edges, "edge"),
            "globals": (globals, "graph"),
        }
        for name, (values, axis) in features.items():
            if values is not None:
                self._add(name, values, axis)
        for axis, further in {"node": node_fields, "edge": edge_fields}.items():
            for name, values in _further_fields(f"{axis}_fields", further):
                self._add(_further_name(name), values, axis)
        for name, ragged in _further_fields("index_fields", index_fields):
            if not isinstance(ragged, Ragged) or len(ragged) != len(self):
                raise ValueError(f"{name} must be a Ragged with one sequence for each graph")
            first, last = ragged.offsets[[0, -1]]
            self._offsets[_further_name(name)] = ragged.offsets - first
            self._add(name, ragged.values[first:last], name, holds_indices=True)

    @classmethod
    def from_list(
        cls,
        dicts: Iterable[Mapping[str, Any]],
        *,
        node_fields: Sequence[str] = (),
        edge_fields: Sequence[str] = (),
        index_fields: Sequence[str] = (),
        **options: Any,
    ) -> "Graphs":
        """Copies graph_nets' data dicts into flat arrays. The `_fields` name further keys."""
        return cls(**flatten_dicts(dicts, node_fields, edge_fields, index_fields), **options)

    @property
    def n_node(self) -> NDArray[np.int64]:
        return np.diff(self._offsets["node"])

    @property
    def n_edge(self) -> NDArray[np.int64]:
        return np.diff(self._offsets["edge"])

    def __len__(self) -> int:
        return len(self._offsets["graph"]) - 1

    def __repr__(self) -> str:
        nodes, edges = self._offsets["node"][-1], self._offsets["edge"][-1]
        return f"Graphs({len(self):,} graphs, {nodes:,} nodes, {edges:,} edges)"

    def _add(self, name: str, values: Any, axis: str, *, holds_indices: bool = False) -> None:
        with naming(name):
            if name in self._graph_fields:
                raise ValueError("two fields have this name")
            source = _as_indices(values) if holds_indices else borrow(values)
            offsets = self._offsets[axis]
            if len(source) != offsets[-1]:
                raise ValueError(f"it has {len(source):,} rows for {offsets[-1]:,} {axis}s")
            if name in ("senders", "receivers") and len(source.shape) != 1:
                raise ValueError(f"it must be one-dimensional, not of shape {source.shape}")
        # The kernel checks too, so a mapped file need not be read through here.
        if holds_indices and not source.mapped:
            check_indices(name, source.array(), offsets, self.n_node)
        self._graph_fields[name] = GraphField(source, axis, holds_indices)

    def _traits(self) -> dict[str, object]:
        fields = {
            name: f"{field.source.dtype}{list(field.source.shape[1:])} a {field.axis}"
            for name, field in self._graph_fields.items()
        }
        return {**fields, "graph_index": self._graph_index, "pad_to": self._pad_to}

    def _counted_axes(self) -> list[str]:
        return [axis for axis in self._offsets if axis != "graph"]

    def _fields(self, name: str) -> list[Field]:
        fields = [
            Field(f"{name}_{key}", field.source.dtype, len(field.source.shape))
            for key, field in self._graph_fields.items()
        ]
        fields += [Field(f"{name}_n_{axis}", INT64, 1) for axis in self._counted_axes()]
        if self._graph_index:
            fields.append(Field(f"{name}_graph_index", INT64, 1))
        if self._pad_to:
            fields += [Field(f"{name}_{axis}_mask", BOOL, 1) for axis in _PADDED_AXES]
        return fields

    def _describe(self, name: str, parts: Sequence["Graphs"], data_sizes: DataSizes) -> None:
        room = None
        if self._pad_to:
            nodes, edges, graphs = self._pad_to
            room = (nodes - _RESERVED["node"], edges, graphs - _RESERVED["graph"])
        counts = joined([part.n_node for part in parts]), joined([part.n_edge for part in parts])
        data_sizes.graphs[name] = GraphSizes(*counts, room)

    def _kernels(
        self, name: str, parts: Sequence["Graphs"], data_sizes: DataSizes, alive: KeepAlive
    ) -> list[_core.Kernel]:
        padded = dict(zip(_PADDED_AXES, self._pad_to or (), strict=False))
        spans, axes = {}, {}
        for axis in self._offsets:
            spans[axis] = _core.Offsets([alive.keep(part._offsets[axis]) for part in parts])
            padding = padded.get(axis), _RESERVED.get(axis, 0)
            axes[axis] = _core.GraphAxis(spans[axis], f"column {name!r}", f"{axis}s", *padding)

        kernels: list[_core.Kernel] = []
        for key, field in self._graph_fields.items():
            views = [part._graph_fields[key].source.view(alive) for part in parts]
            nodes = spans["node"] if field.holds_indices else None
            kernels.append(_core.Joined(views, key, axes[field.axis], nodes))
        kernels += [_core.GraphCounts(axes[axis], axes["graph"]) for axis in self._counted_axes()]
        if self._graph_index:
            kernels.append(_core.GraphNumbers(axes["node"]))
        return kernels + [_core.GraphMask(axes[axis]) for axis in padded]


def _further_fields(name: str, given: Any) -> Iterable[tuple[str, Any]]:
    return () if given is None else dict(mapping(name, given)).items()


def _further_name(name: object) -> str:
    if not isinstance(name, str) or name in (*_PADDED_AXES, "nodes", "edges", "globals"):
        raise ValueError(f"a further field cannot be called {name!r}")
    return name


def _checked_padding(pad_to: Any) -> tuple[int, int, int] | None:
    if pad_to is None:
        return None
    if not isinstance(pad_to, Sequence) or len(pad_to) != len(_PADDED_AXES):
        raise TypeError(f"pad_to must be (nodes, edges, graphs), not {pad_to!r}")
    return (
        integer("the nodes of pad_to", pad_to[0], minimum=1),
        integer("the edges of pad_to", pad_to[1]),
        integer("the graphs of pad_to", pad_to[2], minimum=2),
    )


def _as_indices(values: Any) -> BorrowedArray:
    source = borrow(values)
    if source.dtype in (INT32, INT64):
        return source
    if len(source) and (source.dtype.torch_only or source.dtype.numpy.kind not in "iu"):
        raise TypeError(f"node numbers must be integers, not {source.dtype}")
    wide = len(source) and source.dtype.numpy.itemsize >= 4
    return borrow(source.array().astype(np.int64 if wide else np.int32))


def check_indices(
    name: str, indices: NDArray[Any], offsets: NDArray[np.int64], n_node: NDArray[np.int64]
) -> None:
    for first in range(0, len(n_node), _GRAPHS_CHECKED_AT_ONCE):
        bounds = offsets[first : first + _GRAPHS_CHECKED_AT_ONCE + 1]
        owners = first + np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
        chunk = indices[bounds[0] : bounds[-1]].T  # the owners' axis last, to broadcast
        outside = (chunk < 0) | (chunk >= n_node[owners])
        if outside.any():
            place = np.unravel_index(outside.argmax(), outside.shape)
            graph = owners[place[-1]]
            raise IndexError(
                f"{name} of graph {graph} has the index {chunk[place]}, "
                f"but the graph has {n_node[graph]} nodes"
            )
