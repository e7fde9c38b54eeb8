"""The dtypes among which the gather converts."""

from typing import Any

import numpy as np

from batchloom._arrays.dtype import DType

_FLOATS = ("float16", "bfloat16", "float32", "float64")
_NAMES = ("bool", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)), *_FLOATS)
_LISTED = f"bool, the integers, {', '.join(_FLOATS)}"


def number_dtype(spelling: Any) -> DType:
    """The dtype that NumPy, torch or ml_dtypes spells so, or that has this name."""
    from_torch = type(spelling).__module__ == "torch"
    name = str(spelling).removeprefix("torch.") if from_torch or isinstance(spelling, str) else None
    if name not in _NAMES:
        try:
            # To NumPy, None means float64.
            name = None if spelling is None else np.dtype(spelling).name
        except (TypeError, ValueError, SyntaxError):
            name = None
    if name is None or name not in _NAMES:
        raise TypeError(f"dtype must be one of {_LISTED}; not {spelling!r:.60}")
    if name != "bfloat16":
        return DType(np.dtype(name))
    try:
        import ml_dtypes  # whose bfloat16 serves every target
    except ImportError:
        return DType(np.dtype(np.int16), name)
    return DType(np.dtype(ml_dtypes.bfloat16))


def cast_dtype(stored: DType, spelling: Any) -> DType:
    """The dtype of a column's batches, given its option `dtype`, which may be None."""
    if spelling is None:
        return stored
    require_number(stored)
    return number_dtype(spelling)


def require_number(dtype: DType) -> None:
    if dtype.name not in _NAMES:
        raise TypeError(f"a cast takes {_LISTED}; not {dtype}")


def is_float(dtype: DType) -> bool:
    return dtype.name in _FLOATS
