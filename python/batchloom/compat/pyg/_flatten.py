"""PyG's `Data` objects as one column."""

import operator
from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import Subset
from torch_geometric.data import Batch, Data, InMemoryDataset

from batchloom._arrays import borrow
from batchloom._arrays.dtype import INT64
from batchloom._arrays.vectors import copy_counts, running_offsets
from batchloom._schema.generated import INDEX
from batchloom.columns._joined import NODE, Joined, JoinedField
from batchloom.columns._lists import join_rows
from batchloom.columns._table import Table
from batchloom.compat.pyg._batch import BatchLayout
from batchloom.torch._recognise.reader import indexes_like
from batchloom.torch._recognise.spec import DatasetSpec, Unsupported


def flatten(dataset: Any, follow: Collection[str], exclude: Collection[str]) -> DatasetSpec:
    if not _is_in_memory(dataset):
        raise Unsupported(f"{type(dataset).__name__} is not a list or a plain InMemoryDataset")
    graphs = [dataset[row] for row in range(len(dataset))]
    if not graphs or any(type(graph) is not Data for graph in graphs):
        raise Unsupported("not all items are plain Data objects")
    stores = [graph._store for graph in graphs]
    if any(set(store) != set(stores[0]) or not store.can_infer_num_nodes for store in stores):
        raise Unsupported("the graphs differ in their attributes, or have no number of nodes")

    n_node = copy_counts("num_nodes", [store.num_nodes for store in stores])
    axes = {NODE: running_offsets("num_nodes", n_node)}
    keys = [key for key in stores[0] if key not in (*exclude, "num_nodes")]
    fields, texts = {}, {}
    for key in keys:
        values = [store[key] for store in stores]
        if "batch" in key or key == "ptr":
            raise Unsupported(f"the attribute {key!r} is batched in a way of its own")
        if set(map(type, values)) == {str}:
            texts[key] = np.array(values, object)
        else:
            fields[key] = _field(key, values, axes)
    if any(key in texts for key in follow):
        raise Unsupported("follow_batch names a string")
    numbered = {"": NODE, **{f"{key}_": fields[key].axis for key in follow if key in fields}}

    column = Joined(
        axes,
        {f"value {key}": field for key, field in fields.items()},
        {f"owner {prefix}": axis for prefix, axis in numbered.items()},
        padded={},
    )
    prototype = Batch.from_data_list(graphs[:1], list(follow), list(exclude))
    stated = n_node if "num_nodes" in stores[0] and "num_nodes" not in exclude else None
    layout = BatchLayout(prototype, keys, list(axes), fields, texts, numbered, stated)
    table = Table({"g": column})
    return DatasetSpec(table, layout.to_batch, by_name=True, generated=[INDEX], private=True)


def _field(key: str, values: list[Any], axes: dict[str, NDArray[np.int64]]) -> JoinedField:
    """With PyG's axis of concatenation first. Adds that to `axes`, unless an equal one is there."""
    kinds = set(map(type, values))
    holds_indices = "index" in key or key == "face"
    if kinds == {torch.Tensor} and any(value.layout != torch.strided for value in values):
        raise Unsupported(f"the attribute {key!r} is sparse")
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
    if holds_indices and source.dtype != INT64:
        raise Unsupported(f"the attribute {key!r} is not int64")
    equal = (name for name, known in axes.items() if np.array_equal(known, offsets))
    axis = next(equal, str(len(axes)))
    axes.setdefault(axis, offsets)
    return JoinedField(source, axis, holds_indices)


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
