"""A pad value as the bytes of one item, and back."""

import sys
import warnings
from typing import Any

import numpy as np

from batchloom import _core
from batchloom._arrays.dtype import DType
from batchloom._arrays.exact import require_unmasked
from batchloom._arrays.numbers import is_float, number_dtype


def as_item(value: Any, dtype: DType) -> bytes:
    """The bytes of `value` in this dtype, which must hold it: exactly, unless it rounds floats."""
    if isinstance(value, int) and value == 0:
        return bytes(dtype.numpy.itemsize)
    if type(value) is dict and value.keys() == {"bytes", "dtype"}:
        return _restore_item(bytes.fromhex(value["bytes"]), value["dtype"], dtype)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            require_unmasked(value)
            item = _encode(value, dtype)
            if item is not None and not (is_float(dtype) and _overflowed(value, item, dtype)):
                return item
    except (TypeError, ValueError, OverflowError, RuntimeError, Warning):
        pass
    raise ValueError(
        f"pad_value {value!r:.60} is not a value of dtype {dtype}; choose another, or a dtype= "
        "that holds it"
    )


def describe_item(item: bytes, dtype: DType) -> dict[str, str]:
    """An item as JSON can hold it, bit for bit. `as_item` takes it back, also for another dtype."""
    return {"bytes": item.hex(), "dtype": dtype.name}


def _restore_item(item: bytes, name: str | None, dtype: DType) -> bytes:
    if name not in (None, dtype.name):
        return as_item(_as_value(item, number_dtype(name)), dtype)
    if len(item) != dtype.numpy.itemsize:
        raise ValueError("the bytes of pad_value are not the size of one value")
    return item


def _as_value(item: bytes, dtype: DType) -> Any:
    array = np.frombuffer(item, dtype.numpy)
    if is_float(dtype):
        wide = np.empty(1, np.float64)
        _core.convert(_core.ArrayView(array, [], False), dtype.name, "float64", wide)
        return wide.item()
    return array.item()


def _encode(value: Any, dtype: DType) -> bytes | None:
    if dtype.torch_only and "torch" in sys.modules:
        torch = sys.modules["torch"]
        tensor = torch.tensor([value], dtype=getattr(torch, dtype.name), device="cpu")
        return bytes(tensor.view(torch.uint8).tolist())
    if dtype.torch_only:  # bfloat16 by name, with neither torch nor ml_dtypes at hand
        narrow, wide = np.empty(1, dtype.numpy), np.array([value + 0.0])
        _core.convert(_core.ArrayView(wide, [], False), wide.dtype.name, dtype.name, narrow)
        return narrow.tobytes()
    item = np.array(value, dtype.numpy)
    if isinstance(value, (np.datetime64, np.timedelta64)) and not np.isnat(value):
        return item.tobytes() if item.astype(value.dtype) == value else None
    rounds = dtype.numpy.kind not in "biuSU" and not isinstance(value, (str, type(None)))
    return item.tobytes() if item.ndim == 0 and (rounds or item.item() == value) else None


def _overflowed(value: Any, item: bytes, dtype: DType) -> bool:
    """Whether a finite value became infinite, of which only some libraries warn."""
    return bool(np.isinf(_as_value(item, dtype)) and np.isfinite(float(value)))
