"""Which indices reach a dataset that was recognised only for some.

To a hand-written `__getitem__`, -1 need not be the last sample, nor `np.uint8(3)` the same as 3.
"""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils import data

from batchloom.torch._recognise import datasets
from batchloom.torch._recognise.reader import Reader, indexes_like
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.structure import Samples


def recognise_subset(dataset: Any, reader: Reader) -> Samples | None:
    """A Subset turns whatever indices it is given into its own, so only those are limited."""
    if not indexes_like(dataset, data.Subset):
        return None
    outer, reader.index_types = reader.index_types, None
    samples = datasets.recognise(dataset, reader)
    _require_covered(reader.index_types, dataset.dataset, dataset.indices, "a Subset")
    reader.index_types = outer
    return samples


def coverage(reader: Reader, loader: Any, rows: int) -> Callable[[Any], bool] | None:
    """For `DatasetSpec.covers`."""
    if reader.index_types is None:
        return None
    # Drawing in bulk turns them into int64, so their own type must be checked now.
    sampler = getattr(loader.batch_sampler, "sampler", None)
    if isinstance(sampler, data.SubsetRandomSampler):
        _require_covered(reader.index_types, loader.dataset, sampler.indices, "the sampler")
    return partial(_are_covered, reader.index_types, rows)


def _require_covered(
    types: Collection[type] | None, dataset: Any, indices: Any, owner: str
) -> None:
    if types is not None and not _are_covered(types, len(dataset), indices):
        raise Unsupported(
            f"{owner} has indices that a hand-written __getitem__ may treat in its own way; "
            "give a list of Python integers, from 0 to below the dataset's length"
        )


def _are_covered(types: Collection[type], rows: int, indices: Any) -> bool:
    """Whether all are of these types, and from 0 to below `rows`. A tensor stands for int64."""
    if type(indices) is torch.Tensor:
        if torch.Tensor not in types or indices.dtype is not torch.int64:
            return False
        indices, types = indices.cpu().numpy(), [np.int64]
    if type(indices) is np.ndarray:
        plain = indices.ndim == 1 and indices.dtype.type in types
        return plain and (not indices.size or bool(0 <= indices.min() <= indices.max() < rows))
    if type(indices) not in (list, tuple, range):
        return False
    found = set(map(type, indices))
    if torch.Tensor in found and not all(
        type(each) is torch.Tensor and each.dtype is torch.int64 and not each.ndim
        for each in indices
    ):
        return False
    return found.issubset(types) and (
        not indices or bool(min(indices) >= 0 and max(indices) < rows)
    )
