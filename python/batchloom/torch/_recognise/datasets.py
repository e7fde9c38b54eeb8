"""Tensors, arrays and torch's own datasets, nested in any way."""

from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch.utils.data import ConcatDataset, StackDataset, Subset, TensorDataset

from batchloom._arrays.keepalive import ChangeCheck
from batchloom.columns._table import Table
from batchloom.torch._recognise import device_tensors
from batchloom.torch._recognise.reader import Reader, indexes_like
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.structure import Samples, branch, leaf
from batchloom.torch._row_numbers import Rows, as_rows, is_positional

# Reading a part, or so many of a Subset's indices, takes about as long as torch for two samples.
_INDICES_PER_PART = 1000


def recognise(dataset: Any, reader: Reader) -> Samples | None:
    if type(dataset) in (torch.Tensor, np.ndarray, np.memmap):
        return _array(dataset, reader)
    if indexes_like(dataset, TensorDataset):
        tensors = tuple(reader.attribute(dataset, "tensors"))
        return branch(tensors, partial(_array, reader=reader), len(dataset))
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


def pass_checks(dataset: Any) -> list[ChangeCheck] | None:
    """All that the spec of torch's own datasets depends on. None if there are others inside."""
    kind = type(dataset)
    if kind is TensorDataset and all(type(each) is torch.Tensor for each in dataset.tensors):
        return [ChangeCheck.of(partial(_layouts, dataset), by_value=True)]
    if kind is Subset and (inner := pass_checks(dataset.dataset)) is not None:
        same = [ChangeCheck.of(partial(getattr, dataset, name)) for name in ("dataset", "indices")]
        return None if (equal := _equal(dataset.indices)) is None else [*same, equal, *inner]
    if kind is not ConcatDataset:
        return None
    checks = [ChangeCheck.of(partial(_parts, dataset), by_value=True)]
    for part in dataset.datasets:
        if (inner := pass_checks(part)) is None:
            return None
        checks += inner
    return checks


def effort(dataset: Any) -> int:
    """Roughly how many samples torch loads in the time that it takes to look the dataset over."""
    if isinstance(dataset, Subset) and is_positional(dataset.indices):
        return 2 * len(dataset.indices) // _INDICES_PER_PART + effort(dataset.dataset)
    if isinstance(dataset, ConcatDataset) and dataset.datasets:
        return len(dataset.datasets) * effort(dataset.datasets[0])
    return 2


def _array(values: Any, reader: Reader) -> Samples:
    if isinstance(values, np.ndarray) and torch.empty(0).device.type != "cpu":
        raise Unsupported("torch puts an array's batches on its default device")
    return device_tensors.samples_of(values, reader) or leaf(reader.array(values))


def _layouts(dataset: Any) -> object:
    return [
        (id(t), t.data_ptr(), t.shape, t.stride(), t.dtype, t.requires_grad)
        for t in dataset.tensors
    ]


def _parts(dataset: Any) -> object:
    return list(map(id, dataset.datasets)), list(dataset.cumulative_sizes)


def _equal(indices: Any) -> ChangeCheck | None:
    """That the indices have not been edited."""
    if type(indices) is np.ndarray:
        return ChangeCheck(partial(np.array_equal, indices, indices.copy()), True, by_value=True)
    if type(indices) is torch.Tensor:
        return ChangeCheck(partial(torch.equal, indices, indices.clone()), True)
    # A tensor in a list could itself be edited.
    if type(indices) is range or (
        type(indices) in (list, tuple) and torch.Tensor not in set(map(type, indices))
    ):
        return ChangeCheck(partial(indices.__eq__, indices[:]), True)
    return None


def _checked_rows(indices: Any, count: int) -> Rows:
    """Indices as rows from 0, if all are inside. Otherwise torch shall fail in its own way."""
    if not is_positional(indices):
        raise Unsupported(
            f"a Subset's indices are a {type(indices).__name__}, whose [i] may not be its i-th "
            "value; give a list or an array"
        )
    rows = as_rows(indices)
    lowest, highest = (int(rows.min()), int(rows.max())) if rows.size else (0, -1)
    if lowest < -count or highest >= count:
        raise Unsupported(f"a Subset has an index outside its {count} rows")
    if lowest < 0:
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
    structure = device_tensors.merged([part.structure for part in parts])
    return Samples(structure, Table.concat([part.table for part in parts]))
