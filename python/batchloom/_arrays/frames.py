"""Data frames of pandas, polars and Arrow as matrices. None of those libraries is imported."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom import _core
from batchloom._arrays.dtype import DType, swapped_fields
from batchloom._arrays.numbers import is_float, require_number
from batchloom._util.checks import naming


def is_frame(values: object) -> bool:
    return hasattr(type(values), "columns") and hasattr(type(values), "shape")


def is_series(values: object) -> bool:
    return hasattr(type(values), "to_numpy") and not is_frame(values)


def frame_as_matrix(frame: Any, dtype: DType) -> NDArray[Any]:
    """Each column goes straight to `dtype`. A common type on the way could round its values."""
    matrix = np.empty(frame.shape, dtype.numpy)
    for number, (name, series) in enumerate(_named_series(frame)):
        with naming(f"the frame's column {name!r}"):
            values = series_as_array(series, dtype)
            if values.ndim != 1:
                raise TypeError("it has several numbers a row; make it a column of its own")
            view = _core.ArrayView(values, swapped_fields(values.dtype), False)
            _core.convert(view, values.dtype.name, dtype.name, matrix[:, number])
    return matrix


def series_as_array(series: Any, dtype: DType) -> NDArray[Any]:
    """Its numbers, to be cast to `dtype`. Only a float can stand for a missing value, as NaN."""
    values = np.asarray(series)
    if values.dtype == object:
        values = _unboxed(series, values)
    require_number(DType(values.dtype))
    if values.dtype.kind == "f" and not is_float(dtype) and np.isnan(values).any():
        row = np.argwhere(np.isnan(values))[0, 0]
        raise ValueError(
            f"row {row:,} is missing, which {dtype} cannot say; fill it in, or cast to floats"
        )
    return values


def _unboxed(series: Any, objects: NDArray[Any]) -> NDArray[Any]:
    """Nullable booleans, and in older pandas all nullable types, come as Python objects."""
    missing = np.asarray(series.isna()) if hasattr(series, "isna") else objects == np.array(None)
    present = objects[~missing].tolist()
    for value in present:
        if not isinstance(value, (int, float, np.number, np.bool_)):
            raise TypeError(
                f"it holds {value!r:.40}, which is not a number; encode such values as numbers, "
                "or leave them out"
            )
    numbers = np.array(present)
    if numbers.dtype == object or numbers.tolist() != present:
        raise TypeError("no one dtype holds all its numbers; convert it with astype")
    if not missing.any():
        return numbers
    floats = np.full(len(objects), np.nan)
    floats[~missing] = numbers
    return floats


def _named_series(frame: Any) -> Iterable[tuple[Any, Any]]:
    if hasattr(type(frame), "column_names"):  # Arrow
        return zip(frame.column_names, frame.columns, strict=True)
    if hasattr(type(frame), "items"):  # pandas, where a name may repeat
        return list(frame.items())
    return ((name, frame[name]) for name in frame.columns)
