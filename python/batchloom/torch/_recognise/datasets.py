"""Tensors, arrays and torch's own datasets, nested in any way."""

from itertools import accumulate
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import ConcatDataset, StackDataset, Subset, TensorDataset

from batchloom._arrays.vectors import copy_vector
from batchloom.columns._table import Table
from batchloom.torch._recognise.reader import Reader, indexes_like
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.structure import Samples, branch, leaf


def recognise(dataset: Any, reader: Reader) -> Samples | None:
    if type(dataset) in (torch.Tensor, np.ndarray, np.memmap):
        return leaf(reader.array(dataset))
    if indexes_like(dataset, TensorDataset):
        tensors = tuple(reader.attribute(dataset, "tensors"))
        return branch(tensors, lambda tensor: leaf(reader.array(tensor)), len(dataset))
    if indexes_like(dataset, StackDataset):
        return branch(reader.attribute(dataset, "datasets"), reader.read, len(dataset))
    if indexes_like(dataset, Subset):
        structure, table = reader.read(reader.attribute(dataset, "dataset"))
        rows = _checked_rows(reader.attribute(dataset, "indices"), table.rows)
        return Samples(structure, table.subset(rows))
    if indexes_like(dataset, ConcatDataset):
        return _concatenated([reader.read(part) for part in dataset.datasets], dataset)
    if isinstance(dataset, (TensorDataset, StackDataset, Subset, ConcatDataset)):
        raise Unsupported(f"{type(dataset).__name__} overrides __getitem__ or __getitems__")
    return None


def signature(dataset: Any) -> object:
    """For the commonest dataset, all that its `DatasetSpec` depends on. Otherwise a new object."""
    if type(dataset) is TensorDataset and all(
        type(each) is torch.Tensor
        and each.is_cpu
        and each.layout == torch.strided
        and not each.is_nested
        for each in dataset.tensors
    ):
        return [
            (id(t), t.data_ptr(), t.shape, t.stride(), t.dtype, t.requires_grad)
            for t in dataset.tensors
        ]
    return object()


def _checked_rows(indices: Any, count: int) -> NDArray[np.int64]:
    """Indices as rows from 0, if all are inside. Otherwise torch shall fail in its own way."""
    if isinstance(indices, range):
        indices = np.arange(indices.start, indices.stop, indices.step)
    rows = copy_vector("indices", indices, "iu", "integers")
    if rows.size and not -count <= int(rows.min()) <= int(rows.max()) < count:
        raise Unsupported(f"a Subset has an index outside its {count} rows")
    rows = rows.astype(np.int64, copy=False)
    rows[rows < 0] += count
    return rows


def _concatenated(parts: list[Samples], dataset: Any) -> Samples:
    def traits(samples: Samples) -> object:
        return samples.structure, [column.traits() for column in samples.table.columns.values()]

    first = traits(parts[0])
    if any(traits(part) != first for part in parts[1:]):
        raise Unsupported("the parts of a ConcatDataset differ in structure, dtype or shape")
    if list(accumulate(part.table.rows for part in parts)) != dataset.cumulative_sizes:
        raise Unsupported("a part of a ConcatDataset has changed its length")
    return Samples(parts[0].structure, Table.concat([part.table for part in parts]))
