"""Series and frames of pandas, polars and Arrow as the numbers that a cast starts from."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom import _core
from batchloom._arrays.convert import as_array
from batchloom._arrays.dtype import DType, swapped_fields
from batchloom._arrays.exact import require_exact_floats
from batchloom._arrays.libraries import named_series
from batchloom._arrays.numbers import is_float, require_number
from batchloom._util.checks import naming


def frame_as_matrix(frame: Any, dtype: DType) -> NDArray[Any]:
    """A frame as one matrix, each column cast straight to `dtype`, lest a common type round it."""
    matrix = np.empty(frame.shape, dtype.numpy)
    for number, (name, series) in enumerate(named_series(frame)):
        with naming(f"the frame's column {name!r}"):
            values = series_as_array(series, dtype)
            if values.ndim != 1:
                raise TypeError("it has several numbers a row; make it a column of its own")
            view = _core.ArrayView(values, swapped_fields(values.dtype), False)
            _core.convert(view, values.dtype.name, dtype.name, matrix[:, number])
    return matrix


def series_as_array(series: Any, dtype: DType) -> NDArray[Any]:
    """A series' numbers, to be cast to `dtype`. Only a float's NaN stands for a missing one."""
    values = as_array(series, rounds=True)
    if values.dtype == object:
        values = _as_floats(series, values)
    require_number(DType(values.dtype))
    if values.dtype.kind == "f" and not is_float(dtype):
        if np.isnan(values).any():
            row = np.argwhere(np.isnan(values))[0, 0]
            raise ValueError(
                f"row {row:,} is missing, which {dtype} cannot say; fill it in, or cast to floats"
            )
        require_exact_floats(series, values)
    return values


def _as_floats(series: Any, objects: NDArray[Any]) -> NDArray[Any]:
    """Booleans with nulls, and in older pandas all nullable types, come as Python objects."""
    from_pandas = hasattr(series, "isna") and objects.ndim == 1
    missing = np.asarray(series.isna()) if from_pandas else objects == np.array(None)
    for value in objects[~missing]:
        if not isinstance(value, (int, float, np.number, np.bool_)):
            raise TypeError(
                f"it holds {value!r:.40}, which is not a number; encode such values as numbers, "
                "or leave them out"
            )
        if isinstance(value, int) and not -(2**63) <= value < 2**64:
            raise TypeError(f"it holds {value!r:.40}, which is past 64 bits; convert it to floats")
    return np.where(missing, np.nan, objects).astype(np.float64)
