"""Which indices reach a dataset that was recognised only for some.

To a hand-written `__getitem__`, -1 need not be the last sample, nor `np.uint8(3)` the same as 3.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from torch.utils import data

from batchloom.torch._bulk_draws import bulk_draws
from batchloom.torch._recognise import datasets
from batchloom.torch._recognise.reader import Reader, indexes_like
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.structure import Samples

_SOURCES = ("data_source", "weights", "dataset")  # whose rows torch's own samplers draw from


def are_covered(types: Collection[type], rows: int, indices: Any) -> bool:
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


def recognise_subset(dataset: Any, reader: Reader) -> Samples | None:
    """A Subset turns whatever indices it is given into its own, so only those are limited."""
    if not indexes_like(dataset, data.Subset):
        return None
    outer, reader.index_types = reader.index_types, None
    samples = datasets.recognise(dataset, reader)
    require_covered(reader.index_types, dataset.dataset, dataset.indices, "a Subset")
    reader.index_types = outer
    return samples


def require_covered(types: Collection[type] | None, dataset: Any, indices: Any, owner: str) -> None:
    if types is not None and not are_covered(types, len(dataset), indices):
        raise Unsupported(
            f"{owner} has indices that a hand-written __getitem__ may treat in its own way; "
            "give a list of Python integers, from 0 to below the dataset's length"
        )


def require_known_sampler(types: Collection[type] | None, loader: Any) -> None:
    if types is None or loader.batch_sampler is None:
        return
    if bulk_draws(loader.batch_sampler) is None:
        raise Unsupported("a Python sampler may give a hand-written __getitem__ any index")
    if loader.persistent_workers:
        raise Unsupported("persistent workers keep a hand-written dataset as it first was")
    sampler = loader.batch_sampler.sampler
    if isinstance(sampler, data.SubsetRandomSampler):
        indices = sampler.indices
    else:
        source = next(getattr(sampler, each) for each in _SOURCES if hasattr(sampler, each))
        indices = range(len(source))[-1:]
    require_covered(types, loader.dataset, indices, "the sampler")
