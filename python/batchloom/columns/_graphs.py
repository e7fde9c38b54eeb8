from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from batchloom._arrays import borrow
from batchloom._arrays.borrowed import BorrowedArray
from batchloom._arrays.dtype import INT32, INT64
from batchloom._arrays.offsets import Offsets, borrow_offsets
from batchloom._arrays.vectors import copy_counts, running_offsets
from batchloom._schema.description import Description
from batchloom._schema.sizes import GraphSizes
from batchloom._util.checks import flag, integer, mapping, naming
from batchloom._util.limits import MAX_LENGTH
from batchloom.columns._column import joined
from batchloom.columns._graph_dicts import flatten_dicts
from batchloom.columns._joined import GRAPH, NODE, Joined, JoinedField, PaddedAxis
from batchloom.columns._ragged import Ragged

_RESERVED = {NODE: 1, "edge": 0, GRAPH: 1}  # of each padded axis, by the padding graph
_STANDARD_FIELDS = ("senders", "receivers", "nodes", "edges", "globals")


class Graphs(Joined):
    """Graphs as flat arrays, which a batch joins into one large graph.

    For a column called `x`, a batch holds `x_nodes`, `x_edges`, `x_globals` (those that were
    given), `x_senders`, `x_receivers`, `x_n_node` and `x_n_edge`, and `x_<name>` for each further
    field. The arrays are not copied, except the counts and indices other than int32 or int64.

    Args:
        n_node: The number of nodes in each graph.
        n_edge: The number of edges in each graph.
        senders: For each edge, the node that it leaves, numbered from 0 within its own graph.
        receivers: For each edge, the node that it reaches, numbered in the same way.
        nodes: Features, with a row for each node.
        edges: Features, with a row for each edge.
        globals: Features, with a row for each graph.
        node_fields: Further features of the nodes, by name.
        edge_fields: Further features of the edges, by name.
        index_fields: Further node numbers, such as faces, by name, each a `Ragged` with a sequence
            for each graph. They are offset like senders, and `x_n_<name>` has their counts.
            `pad_to` does not pad them.
        graph_index: Whether to add `x_graph_index`: for each node, its graph's place in the batch.
        pad_to: Fixed numbers of nodes, edges and graphs for each batch. As in jraph, one extra
            graph owns all the padding, so a batch must leave a node and a graph spare. Adds
            `x_node_mask`, `x_edge_mask` and `x_graph_mask`, which are false for padding.

    Example:
        >>> graphs = bl.Graphs(
        ...     n_node=[2, 3], n_edge=[1, 2], senders=[0, 0, 1], receivers=[1, 1, 2],
        ...     nodes=np.ones((5, 4), np.float32),
        ... )
        >>> batch = next(iter(bl.Loader({"g": graphs}, bl.Sequential(2))))
        >>> batch["g_nodes"].shape, batch["g_senders"].tolist(), batch["g_receivers"].tolist()
        ((5, 4), [0, 2, 3], [1, 3, 4])
    """

    __slots__ = ()
    _KIND = "graphs"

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
        numbered = {"graph_index": NODE} if flag("graph_index", graph_index) else {}
        padded = _checked_padding(pad_to)
        axes = {NODE: _checked_counts("n_node", n_node), "edge": _checked_counts("n_edge", n_edge)}
        graphs, with_edges = (len(offsets) - 1 for offsets in axes.values())
        if graphs != with_edges:
            raise ValueError(f"n_node has {graphs:,} graphs, but n_edge has {with_edges:,}")

        fields: dict[str, JoinedField] = {}

        def add(name: str, values: Any, axis: str, *, holds_indices: bool = False) -> None:
            with naming(name):
                if name in fields:
                    raise ValueError("two fields have this name")
                source = _as_indices(values) if holds_indices else borrow(values)
                rows = graphs if axis == GRAPH else axes[axis][-1]
                if len(source) != rows:
                    raise ValueError(f"it has {len(source):,} rows for {rows:,} {axis}s")
                if name in ("senders", "receivers") and len(source.shape) != 1:
                    raise ValueError(f"it must be one-dimensional, not of shape {source.shape}")
            fields[name] = JoinedField(source, axis, holds_indices)

        add("senders", senders, "edge", holds_indices=True)
        add("receivers", receivers, "edge", holds_indices=True)
        features = [("nodes", nodes, NODE), ("edges", edges, "edge"), ("globals", globals, GRAPH)]
        for name, values, axis in features:
            if values is not None:
                add(name, values, axis)
        for axis, further in {NODE: node_fields, "edge": edge_fields}.items():
            for name, values in _further_fields(f"{axis}_fields", further):
                add(_further_name(name), values, axis)
        for name, ragged in _further_fields("index_fields", index_fields):
            if not isinstance(ragged, Ragged) or len(ragged) != graphs:
                raise ValueError(f"{name} must be a Ragged with one sequence for each graph")
            axes[_further_name(name)] = running_offsets(name, ragged.lengths)
            first, last = ragged.offsets[[0, -1]]
            add(name, ragged.values[first:last], name, holds_indices=True)
        super().__init__(axes, fields, numbered, padded)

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
        """Copies graph_nets' data dicts into flat arrays.

        Args:
            dicts: One for each graph, with any of `nodes`, `edges`, `globals`, `senders`,
                `receivers`, `n_node` and `n_edge`.
            node_fields: Further keys, whose values have a row for each node.
            edge_fields: Further keys, whose values have a row for each edge.
            index_fields: Further keys, whose values are node numbers.
            **options: `graph_index` and `pad_to`, as in `Graphs`.

        Example:
            >>> pair = {"nodes": np.ones((2, 4)), "senders": [0], "receivers": [1]}
            >>> bl.Graphs.from_list([pair, pair, pair])
            Graphs(3 graphs, 6 nodes, 3 edges)
        """
        return cls(**flatten_dicts(dicts, node_fields, edge_fields, index_fields), **options)

    @property
    def n_node(self) -> NDArray[np.int64]:
        """The number of nodes in each graph."""
        return self._axes[NODE].lengths.copy()

    @property
    def n_edge(self) -> NDArray[np.int64]:
        """The number of edges in each graph."""
        return self._axes["edge"].lengths.copy()

    def __repr__(self) -> str:
        nodes, edges = (self._axes[axis].array[-1] for axis in (NODE, "edge"))
        return f"Graphs({len(self):,} graphs, {nodes:,} nodes, {edges:,} edges)"

    def _options(self) -> dict[str, Any]:
        pad_to = tuple(axis.size for axis in self._padded.values())
        return {"graph_index": bool(self._numbered), "pad_to": pad_to or None}

    def _describe(self) -> Description:
        arrays: dict[str, Any] = {f"offsets:{a}": o for a, o in self._axes.items() if a != GRAPH}
        cut_by = {}
        for name, (source, axis, holds_indices) in self._fields.items():
            group = "index" if holds_indices else axis
            role = name if name in _STANDARD_FIELDS else f"{group}:{name}"
            arrays[role] = source
            if axis != GRAPH:
                cut_by[role] = f"offsets:{axis}"
        return Description(self._KIND, self._options(), arrays, cut_by)

    def _restore(self, options: dict[str, Any], arrays: dict[str, Any]) -> None:
        def group(name: str) -> dict[str, Any]:
            parts = ((role.partition(":"), array) for role, array in arrays.items())
            return {own: array for (prefix, _, own), array in parts if prefix == name}

        offsets: dict[str, Any] = {axis: borrow_offsets(o) for axis, o in group("offsets").items()}
        fields = {role: array for role, array in arrays.items() if role in _STANDARD_FIELDS}
        fields.update(node_fields=group(NODE), edge_fields=group("edge"))
        fields["index_fields"] = {n: Ragged(a, offsets[n]) for n, a in group("index").items()}
        Graphs.__init__(self, n_node=offsets[NODE], n_edge=offsets["edge"], **fields, **options)

    def _traits(self) -> dict[str, object]:
        return {**super()._traits(), **self._options()}

    def _sizes(self, chunks: Sequence["Graphs"]) -> GraphSizes:
        def counts(axis: str) -> NDArray[np.int64]:
            return joined([c._axes[axis].lengths_between(0, len(c)) for c in chunks])

        room = [size - reserved for size, reserved in self._padded.values()]
        return GraphSizes(
            lambda: (counts(NODE), counts("edge")), (room[0], room[1], room[2]) if room else None
        )


def _checked_counts(name: str, counts: ArrayLike | Offsets) -> NDArray[np.int64]:
    """The offsets of rows with these counts. A description has them already."""
    if isinstance(counts, Offsets):
        counts.require_within(MAX_LENGTH)
        return counts.array
    offsets = running_offsets(name, copy_counts(name, counts))
    integer(f"the sum of {name}", offsets[-1], maximum=MAX_LENGTH)
    return offsets


def _further_fields(name: str, given: Any) -> Iterable[tuple[str, Any]]:
    return () if given is None else dict(mapping(name, given)).items()


def _further_name(name: object) -> str:
    if not isinstance(name, str) or name in (*_RESERVED, "nodes", "edges", "globals"):
        raise ValueError(f"a further field cannot be called {name!r}")
    return name


def _checked_padding(pad_to: Any) -> dict[str, PaddedAxis]:
    if pad_to is None:
        return {}
    if not isinstance(pad_to, Sequence) or len(pad_to) != len(_RESERVED):
        raise TypeError(f"pad_to must be (nodes, edges, graphs), not {pad_to!r:.60}")
    sizes = (
        integer("the nodes of pad_to", pad_to[0], minimum=1),
        integer("the edges of pad_to", pad_to[1]),
        integer("the graphs of pad_to", pad_to[2], minimum=2),
    )
    return {a: PaddedAxis(size, _RESERVED[a]) for a, size in zip(_RESERVED, sizes, strict=True)}


def _as_indices(values: Any) -> BorrowedArray:
    source = borrow(values)
    if source.dtype in (INT32, INT64):
        return source
    if len(source) and (source.dtype.torch_only or source.dtype.numpy.kind not in "iu"):
        raise TypeError(f"node numbers must be integers, not {source.dtype}")
    if len(source) and source.dtype.numpy == np.uint64:
        integer("a node number", source.array().max(initial=0), maximum=2**63 - 1)
    wide = len(source) and source.dtype.numpy.itemsize >= 4
    return borrow(source.array().astype(np.int64 if wide else np.int32))
