"""The ways in which NumPy changes values without a word as it makes an array, each refused."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom._arrays.libraries import is_frame, is_list, named_series

_EXACT = 2.0**53  # float64 holds every integer below it
_CONVERTIBLE = (int, float, np.number, np.bool_, str, bytes, list, np.ndarray)


def require_unmasked(array: object) -> None:
    masked = sys.modules.get("numpy.ma")
    if masked is None or not isinstance(array, masked.MaskedArray):
        return
    if np.ascontiguousarray(array.mask).view(np.uint8).any():  # that of records has fields
        raise TypeError("a masked array would lose its mask; pass .filled(value)")


def require_fixed_size(array: NDArray[Any]) -> None:
    if not array.dtype.hasobject:
        return
    problem, keep = f"dtype {array.dtype} has no fixed size", "give the column as Objects(values)"
    for at, value in enumerate(array.flat):
        too_wide = isinstance(value, int) and not -(2**63) <= value < 2**64
        if too_wide or not isinstance(value, _CONVERTIBLE):
            row = at // (array.size // len(array)) if array.ndim else 0
            raise TypeError(
                f"{problem}: row {row:,} holds {value!r:.40}; replace such values with plain "
                f"numbers, or {keep}"
            )
    raise TypeError(f"{problem}; pass its tolist(), or {keep}")


def ends_in_zero(string: str | bytes) -> bool:
    """NumPy's strings take such zeros for padding."""
    return string.endswith("\0") if isinstance(string, str) else string.endswith(b"\0")


def has_large_floats(array: NDArray[Any]) -> bool:
    """Whether it may hold an integer that has been rounded."""
    if array.dtype.kind not in "fc" or array.real.itemsize != 8:
        return False  # NumPy promotes an integer to no other float that cannot hold it
    least, greatest = (each.reduce(array.real, None, initial=0) for each in (np.fmin, np.fmax))
    return bool(max(-least, greatest) >= _EXACT)


def first_rounded(values: Any) -> int | None:
    """An integer, at any depth of lists, arrays or series, that float64 does not hold."""
    return next((each for each in _integers(values) if float(each) != each), None)


def require_exact_floats(rows: Any, floats: NDArray[Any]) -> None:
    """Refuses integers in these rows that were rounded as they became `floats`."""
    if _is_of_floats(rows) or not has_large_floats(floats):
        return
    own = _as_python(rows)
    for row, value in enumerate(own if is_list(own) else ()):
        if (rounded := first_rounded(value)) is not None:
            raise rounding_error(f"row {row:,}", rounded, floats.dtype)


def rounding_error(subject: str, integer: int, dtype: object) -> ValueError:
    return ValueError(
        f"{subject} holds {integer}, which would be rounded, since missing values, floats or "
        f"integers of another range make the whole {dtype}; fill in what is missing and use one "
        "integer dtype, or convert to floats yourself"
    )


def common_dtype(arrays: Sequence[NDArray[Any]], noun: str) -> np.dtype[Any]:
    """NumPy's, unless it would turn numbers into strings or times, or overflow a time."""
    dtypes = {array.dtype for array in arrays}
    if len({dtype.kind if dtype.kind in "SUMmO" else "number" for dtype in dtypes}) == 1:
        common = np.result_type(*dtypes)
        if common.kind not in "mM" or all(_holds_times(common, array) for array in arrays):
            return common
    names = sorted({{"U": "str", "S": "bytes"}.get(dtype.kind, str(dtype)) for dtype in dtypes})
    raise TypeError(
        f"no one dtype holds every {noun}: they are {names!s:.100}; convert them to one"
    )


def _holds_times(dtype: np.dtype[Any], array: NDArray[Any]) -> bool:
    if array.dtype == dtype:
        return True
    return np.array_equal(array.astype(dtype).astype(array.dtype), array, equal_nan=True)


def _integers(values: Any) -> Iterator[int]:
    if _is_of_floats(values):
        return
    values = [own for _, own in named_series(values)] if is_frame(values) else _as_python(values)
    if isinstance(values, int):
        yield values
    elif isinstance(values, Mapping) or is_list(values):
        for each in values.values() if isinstance(values, Mapping) else values:
            yield from _integers(each)


def _is_of_floats(values: Any) -> bool:
    if isinstance(values, (int, float, list)):
        return isinstance(values, float)
    dtype = getattr(values, "dtype", getattr(values, "type", None))  # the second is Arrow's
    return str(dtype).lower().startswith(("float", "double"))


def _as_python(values: Any) -> Any:
    for method in ("to_pylist", "to_list", "tolist", "as_py"):
        if hasattr(type(values), method):
            return getattr(values, method)()
    return values
