"""PyG's `Data` objects as one column, and its batches as PyG's `Batch`."""

import copy
import operator
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import Subset
from torch_geometric.data import Batch, Data, InMemoryDataset

from batchloom import _core
from batchloom._arrays import borrow
from batchloom._arrays.borrowed import BorrowedArray
from batchloom._arrays.dtype import INT64
from batchloom._arrays.keepalive import KeepAlive
from batchloom._arrays.vectors import copy_counts, running_offsets
from batchloom._schema.fields import Field
from batchloom._schema.generated import INDEX
from batchloom._schema.sizes import DataSizes
from batchloom.columns._column import Column
from batchloom.columns._graphs import check_indices
from batchloom.columns._lists import join_rows
from batchloom.torch._recognise.datasets import DatasetSpec, Unsupported, indexes_like

_NODES = 0  # the number of that axis


class _Attribute(NamedTuple):
    source: BorrowedArray  # with PyG's axis of concatenation first
    axis: int
    holds_indices: bool


def flatten(dataset: Any, follow: Collection[str], exclude: Collection[str]) -> DatasetSpec:
    if not _is_in_memory(dataset):
        raise Unsupported(f"{type(dataset).__name__} is not a list or a plain InMemoryDataset")
    graphs = [dataset[row] for row in range(len(dataset))]
    if not graphs or any(type(graph) is not Data for graph in graphs):
        raise Unsupported("not all items are plain Data objects")
    column = _Flattened(graphs, follow, exclude)
    return DatasetSpec({"": column}, column.to_batch, generated=[INDEX], private=True)


class Membership:
    """What decides which graphs a dataset has: indices by value, and objects by identity."""

    def __init__(self, dataset: Any) -> None:
        self._indices: list[bytes] = []
        while isinstance(dataset, Subset):
            self._indices.append(np.asarray(dataset.indices).tobytes())
            dataset = dataset.dataset
        self._objects = list(dataset) if type(dataset) in (list, tuple) else []
        if isinstance(dataset, InMemoryDataset):
            self._indices.append(np.asarray(dataset.indices()).tobytes())
            self._objects = [dataset._data]

    def same_as(self, other: "Membership") -> bool:
        return (
            self._indices == other._indices
            and len(self._objects) == len(other._objects)
            and all(map(operator.is_, self._objects, other._objects))
        )


def _is_in_memory(dataset: Any) -> bool:
    if indexes_like(dataset, Subset):
        return _is_in_memory(dataset.dataset)
    plain = indexes_like(dataset, InMemoryDataset) and type(dataset).get is InMemoryDataset.get
    return plain or type(dataset) in (list, tuple)


class _Flattened(Column):
    def __init__(
        self, graphs: list[Any], follow: Collection[str], exclude: Collection[str]
    ) -> None:
        stores = [graph._store for graph in graphs]
        if any(set(store) != set(stores[0]) or not store.can_infer_num_nodes for store in stores):
            raise Unsupported("the graphs differ in their attributes, or have no number of nodes")
        self._n_node = copy_counts("num_nodes", [store.num_nodes for store in stores])
        self._axes = [running_offsets("num_nodes", self._n_node)]  # offsets, each kind once
        self._attributes: dict[str, _Attribute] = {}
        self._texts: dict[str, NDArray[Any]] = {}
        self._states_nodes = "num_nodes" in stores[0] and "num_nodes" not in exclude
        self._keys = [key for key in stores[0] if key not in (*exclude, "num_nodes")]
        for key in self._keys:
            self._add(key, [store[key] for store in stores])
        if any(key in self._texts for key in follow):
            raise Unsupported("follow_batch names a string")
        followed = {
            f"{key}_": self._attributes[key].axis for key in follow if key in self._attributes
        }
        self._numbered = {"": _NODES, **followed}  # the axes that get a `batch` and a `ptr`
        self._prototype = Batch.from_data_list(graphs[:1], list(follow), list(exclude))

    def __len__(self) -> int:
        return len(self._n_node)

    def to_batch(self, arrays: dict[str, Any]) -> Any:
        rows = arrays["index"].numpy()
        starts = []
        for axis in range(len(self._axes)):
            sums = np.zeros(len(rows) + 1, np.int64)
            np.add.accumulate(arrays[f"count {axis}"].numpy(), out=sums[1:])
            starts.append(sums)
        values: dict[str, Any] = {}
        slices: dict[str, Any] = dict.fromkeys(self._keys)  # whose order to_data_list() keeps
        increments: dict[str, Any] = dict.fromkeys(self._keys)
        for key, attribute in self._attributes.items():
            joined = arrays[f"value {key}"]
            slices[key] = torch.from_numpy(starts[attribute.axis].copy())
            if attribute.holds_indices:
                # NumPy transposes so few rows faster than torch does.
                moved = joined.numpy().transpose(*range(1, joined.ndim), 0)
                values[key] = torch.from_numpy(moved.copy())
                increments[key] = torch.from_numpy(starts[_NODES][:-1].copy())
            else:
                values[key] = joined
                increments[key] = torch.from_numpy(np.zeros(len(rows), np.int64))
        for key, texts in self._texts.items():
            values[key], slices[key] = texts[rows].tolist(), torch.arange(len(rows) + 1)
        for prefix, axis in self._numbered.items():
            values[f"{prefix}batch"] = arrays[f"owner {prefix}"]
            values[f"{prefix}ptr"] = torch.from_numpy(starts[axis].copy())

        batch = copy.copy(self._prototype)
        store = batch._store
        store._mapping.update(values)
        vars(store).update(_num_graphs=len(rows), _slice_dict=slices, _inc_dict=increments)
        if self._states_nodes:
            store._num_nodes, store.num_nodes = self._n_node[rows].tolist(), int(starts[_NODES][-1])
        return batch

    def _add(self, key: str, values: list[Any]) -> None:
        kinds = set(map(type, values))
        holds_indices = "index" in key or key == "face"
        if "batch" in key or key == "ptr":
            raise Unsupported(f"the attribute {key!r} is batched in a way of its own")
        if kinds == {torch.Tensor} and any(value.layout != torch.strided for value in values):
            raise Unsupported(f"the attribute {key!r} is sparse")
        if kinds == {str}:
            self._texts[key] = np.array(values, object)
            return
        if kinds in ({int}, {float}, {bool}):
            joined, offsets = torch.tensor(values), np.arange(len(values) + 1)
        elif kinds == {torch.Tensor} and len({(value.dtype, value.ndim) for value in values}) == 1:
            rows = [
                v[None] if v.ndim == 0 else v.movedim(-1, 0) if holds_indices else v for v in values
            ]
            joined, offsets = join_rows(rows, f"{key} of graph")
        else:
            raise Unsupported(f"the attribute {key!r} is not a plain tensor, number or string")
        source = borrow(joined)
        if holds_indices:
            if source.dtype != INT64:
                raise Unsupported(f"the attribute {key!r} is not int64")
            check_indices(key, source.array(), offsets, self._n_node)
        known = (n for n, axis in enumerate(self._axes) if np.array_equal(axis, offsets))
        axis = next(known, len(self._axes))
        self._axes += [offsets] * (axis == len(self._axes))
        self._attributes[key] = _Attribute(source, axis, holds_indices)

    def _traits(self) -> dict[str, object]:
        return {}

    def _fields(self, name: str) -> list[Field]:
        sources = {key: attribute.source for key, attribute in self._attributes.items()}
        return [
            *(
                Field(f"value {key}", source.dtype, len(source.shape))
                for key, source in sources.items()
            ),
            *(Field(f"count {axis}", INT64, 1) for axis in range(len(self._axes))),
            *(Field(f"owner {prefix}", INT64, 1) for prefix in self._numbered),
        ]

    def _kernels(
        self, name: str, parts: Sequence[Any], data_sizes: DataSizes, alive: KeepAlive
    ) -> list[_core.Kernel]:
        spans = [
            _core.Offsets([alive.keep(offsets)])
            for offsets in [*self._axes, np.arange(len(self) + 1)]
        ]
        *axes, graphs = (_core.GraphAxis(each, "the dataset", "", None, 0) for each in spans)
        return [
            *(
                _core.Joined(
                    [source.view(alive)], key, axes[axis], spans[_NODES] if indices else None
                )
                for key, (source, axis, indices) in self._attributes.items()
            ),
            *(_core.GraphCounts(axis, graphs) for axis in axes),
            *(_core.GraphNumbers(axes[axis]) for axis in self._numbered.values()),
        ]
