"""The frameworks that batches are handed to."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from batchloom import _core
from batchloom._dtype import DType


class Field(NamedTuple):
    """One key of a batch."""

    name: str
    dtype: DType
    rank: int


def _numpy_outlet(field: Field) -> _core.Outlet:
    if field.dtype.torch_only:
        raise TypeError(f"NumPy has no {field.dtype.name}; convert the data, or use to='torch'")
    return _core.Outlet(field.name, field.dtype.numpy, field.rank, None, None)


def _torch_outlet(field: Field) -> _core.Outlet:
    try:
        import torch
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("to='torch' needs torch: pip install torch") from error

    dtype = getattr(torch, field.dtype.name, None)
    if not isinstance(dtype, torch.dtype):
        raise TypeError(f"torch has no dtype {field.dtype}; convert the data, or use to='numpy'")
    prototype = torch.empty(1, dtype=dtype, device="cpu")

    # The way for a torch that has no DLPack exchange table, or no DLPack code for this dtype.
    convert: Callable[[Any], Any]
    try:
        carrier, convert = prototype.numpy().dtype, torch.from_numpy
    except TypeError:
        carrier = np.dtype(f"i{prototype.element_size()}")
        convert = lambda array: torch.from_numpy(array).view(dtype)  # noqa: E731
    return _core.Outlet(field.name, carrier, field.rank, prototype, convert)


OUTLETS: dict[str, Callable[[Field], _core.Outlet]] = {
    "numpy": _numpy_outlet,
    "torch": _torch_outlet,
}
