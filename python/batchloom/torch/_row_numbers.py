"""Sequences of indices, as samplers give them and as `Subset` holds them."""

import array
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

Rows = NDArray[np.int64]

# The types of index, as bits. To a hand-written `__getitem__`, `np.uint8(3)` need not be 3.
_INT, _INT64, _TENSOR, _NARROW, _INT_SUBCLASS = 1, 2, 4, 8, 16
ANY_TYPE = 31
_BITS = {int: _INT, np.int64: _INT64, torch.Tensor: _TENSOR}
_TENSOR_BITS = {torch.int64: _TENSOR, torch.int32: _NARROW}  # others are masks, or refused

_BY_POSITION = (list, tuple, range, array.array, np.ndarray, np.memmap, torch.Tensor)


def bits_of(types: Iterable[type]) -> int:
    return sum(_BITS.get(kind, 0) for kind in types)


def is_positional(indices: Any) -> bool:
    """Whether `indices[i]` is the i-th. A pandas Series, for one, looks up the label i."""
    pandas = sys.modules.get("pandas")
    return type(indices) in _BY_POSITION or bool(pandas and isinstance(indices, pandas.Index))


def look_up(indices: Any, positions: Rows) -> tuple[Rows, int] | None:
    """The indices at these positions, and the bits of their types. None unless all are row numbers.

    C++ reads a list of Python's integers by itself.
    """
    kind = type(indices)
    try:
        if kind in (np.ndarray, np.memmap):
            if indices.ndim != 1 or indices.dtype.kind not in "iu" or indices.dtype == np.uint64:
                return _one_by_one(indices, positions)
            bit = _INT64 if indices.dtype.type is np.int64 else _NARROW
            return np.asarray(indices.take(positions), np.int64), bit
        if kind is torch.Tensor and indices.ndim == 1 and indices.dtype in _TENSOR_BITS:
            found = indices[torch.from_numpy(positions)].cpu().numpy()
            return found.astype(np.int64, copy=False), _TENSOR_BITS[indices.dtype]
        if kind is range and max(map(abs, (indices.start, indices.stop, indices.step))) < 2**62:
            if positions.min() < 0 or positions.max() >= len(indices):
                return _one_by_one(indices, positions)
            return indices.start + positions * indices.step, _INT
        return _one_by_one(indices, positions) if is_positional(indices) else None
    except (IndexError, OverflowError):
        return None


def _one_by_one(indices: Any, positions: Rows) -> tuple[Rows, int] | None:
    found = [indices[position] for position in positions.tolist()]
    bits = set(map(_bit_of, found))
    return None if 0 in bits else (np.array(array.array("q", found), np.int64), sum(bits))


def _bit_of(index: Any) -> int:
    kind = type(index)
    if kind is torch.Tensor:
        return 0 if index.ndim else _TENSOR_BITS.get(index.dtype, 0)
    if isinstance(index, np.integer):
        return _BITS.get(kind, _NARROW)
    if isinstance(index, int) and kind is not bool:
        return _BITS.get(kind, _INT_SUBCLASS)
    return 0
