"""Lists of indices, as `Subset` and `SubsetRandomSampler` hold them."""

import array
import sys
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

Rows = NDArray[np.int64]

_BY_POSITION = (list, tuple, range, array.array, np.ndarray, np.memmap, torch.Tensor)
_TENSOR_INDEXES = (torch.int64, torch.int32, torch.int16, torch.int8)  # uint8 would be a mask


def is_row_number(index: Any) -> bool:
    if isinstance(index, (int, np.integer)):
        return type(index) is not bool
    return type(index) is torch.Tensor and not index.ndim and index.dtype in _TENSOR_INDEXES


def is_positional(indices: Any) -> bool:
    """Whether `indices[i]` is the i-th. A pandas Series, for one, looks up the label i."""
    pandas = sys.modules.get("pandas")
    return type(indices) in _BY_POSITION or bool(pandas and isinstance(indices, pandas.Index))


def as_rows(indices: Any) -> Rows:
    """A copy of positional indices. Raises TypeError unless all of them are row numbers."""
    try:
        if isinstance(indices, range):
            return np.arange(indices.start, indices.stop, indices.step, dtype=np.int64)
        if isinstance(indices, (list, tuple)):
            if set(map(type, indices)) <= {int} or all(map(is_row_number, indices)):
                return np.array(array.array("q", indices), np.int64)
        elif not len(indices) or isinstance(indices, array.array) or is_row_number(indices[0]):
            given = np.asarray(indices.cpu() if torch.is_tensor(indices) else indices)
            rows = given.astype(np.int64) if given.dtype.kind in "iu" or not given.size else None
            if rows is not None and (given.dtype != np.uint64 or not (rows < 0).any()):
                return rows
    except OverflowError:
        pass
    raise TypeError("indices must be integers that fit in 64 bits")
