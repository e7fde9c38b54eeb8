"""Tensors, arrays and torch's own datasets, nested in any way."""

from functools import partial
from itertools import accumulate
from operator import getitem
from typing import Any

import numpy as np
import torch
from torch.utils.data import ConcatDataset, StackDataset, Subset, TensorDataset

from batchloom._arrays.keepalive import ChangeCheck
from batchloom.columns import Table
from batchloom.torch._recognise import device_tensors
from batchloom.torch._recognise.guards import watch_items, watch_methods
from batchloom.torch._recognise.recognition import INDEXING, Recognition, indexes_like
from batchloom.torch._recognise.routes import Concatenation, Lookup, PartRoute
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.strides import stacked
from batchloom.torch._recognise.structure import Group, Samples, branch
from batchloom.torch._row_numbers import is_positional


def recognise(dataset: Any, recognition: Recognition) -> Samples | None:
    if type(dataset) in (torch.Tensor, np.ndarray, np.memmap):
        return _array(dataset, recognition)
    if _is_a(TensorDataset, dataset, recognition):
        watch_items(tensors := recognition.attribute(dataset, "tensors"), recognition)
        return branch(tuple(tensors), partial(_array, recognition=recognition))
    if _is_a(StackDataset, dataset, recognition):
        watch_items(parts := recognition.attribute(dataset, "datasets"), recognition)
        return branch(dict(parts) if isinstance(parts, dict) else tuple(parts), recognition.read)
    if _is_a(ConcatDataset, dataset, recognition):
        return _concatenated(dataset, recognition)
    if isinstance(dataset, (TensorDataset, StackDataset, Subset, ConcatDataset)):
        raise Unsupported(f"{type(dataset).__name__} overrides __getitem__ or __getitems__")
    return None


def recognise_subset(dataset: Any, recognition: Recognition) -> Samples | None:
    if not _is_a(Subset, dataset, recognition):
        return None
    if not is_positional(dataset.indices):
        raise Unsupported(
            f"a Subset's indices are a {type(dataset.indices).__name__}, whose [i] may not be its "
            "i-th value; give a list or an array"
        )
    structure, groups = recognition.read(recognition.attribute(dataset, "dataset"))
    indices = partial(getattr, dataset, "indices")
    return Samples(
        structure, tuple(Group(table, Lookup(indices, inner)) for table, inner in groups)
    )


def _is_a(base: type, dataset: Any, recognition: Recognition) -> bool:
    if not indexes_like(dataset, base):
        return False
    watch_methods(dataset, base, INDEXING, recognition)
    return True


def _array(values: Any, recognition: Recognition) -> Samples:
    if isinstance(values, np.ndarray):
        if torch.empty(0).device.type != "cpu":
            raise Unsupported("torch puts an array's batches on its default device")
        recognition.checks.append(ChangeCheck.of(torch._C._len_torch_function_stack, by_value=True))
    return device_tensors.samples_of(values, recognition) or stacked(values, recognition)


def _concatenated(dataset: Any, recognition: Recognition) -> Samples:
    def traits(samples: Samples) -> object:
        tables = (table.columns.values() if table else () for table, _ in samples.groups)
        return samples.structure, [[column.traits() for column in each] for each in tables]

    listed = recognition.attribute(dataset, "datasets")
    if type(listed) not in (list, tuple) or type(dataset.cumulative_sizes) is not list:
        raise Unsupported("a ConcatDataset's parts or their sizes are not in a list")
    if len(listed) != len(dataset.cumulative_sizes) or len(dataset) != dataset.cumulative_sizes[-1]:
        raise Unsupported("a ConcatDataset's sizes are not those of its parts")
    parts, checks = zip(*map(recognition.read_apart, listed), strict=True)
    first = traits(parts[0])
    if any(traits(part) != first for part in parts[1:]):
        raise Unsupported("the parts of a ConcatDataset differ in structure, dtype or shape")
    own = [
        (ChangeCheck.of(partial(getitem, listed, place)), *each)
        for place, each in enumerate(checks)
    ]
    ends, groups = partial(getattr, dataset, "cumulative_sizes"), []
    for alike in zip(*(part.groups for part in parts), strict=True):
        tables = [table for table, _ in alike if table]
        starts = accumulate((table.rows if table else 0 for table, _ in alike), initial=0)
        routes = map(PartRoute, (route for _, route in alike), starts, own)
        groups.append(
            Group(Table.concat(tables) if tables else None, Concatenation(ends, tuple(routes)))
        )
        own = [()] * len(own)  # a batch has passed them by the time that it reaches a later group
    return Samples(device_tensors.merged([part.structure for part in parts]), tuple(groups))
