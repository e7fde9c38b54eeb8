"""Which kind of column a user's value becomes."""

from typing import Any

import numpy as np

from batchloom._arrays.convert import as_array
from batchloom._arrays.libraries import is_scipy_sparse, is_series
from batchloom._arrays.strings import as_arrow_strings
from batchloom.columns._column import Column
from batchloom.columns._dense import Dense
from batchloom.columns._objects import Objects
from batchloom.columns._sparse import Sparse
from batchloom.columns._view import View


def as_column(values: Any) -> Column | View:
    if isinstance(values, (Column, View)):
        return values
    if is_scipy_sparse(values):
        return Sparse(values)
    if _is_string_list(values):
        return Objects(values)
    return _series_as_column(values) if is_series(values) else Dense(values)


def _is_string_list(values: object) -> bool:
    if not (isinstance(values, (list, tuple)) and values and isinstance(values[0], (str, bytes))):
        return False
    types = set(map(type, values))
    return types <= {str, np.str_} or types <= {bytes, np.bytes_}


def _series_as_column(series: Any) -> Column:
    """A column of pandas, polars or Arrow."""
    arrow = as_arrow_strings(series)
    if arrow is not None:
        if arrow.null_count:
            raise _not_a_string(arrow.to_pylist())
        return Objects(arrow)
    array = as_array(series)
    if array.dtype.kind == "U" and hasattr(series, "to_list") and len(array):  # polars
        return Objects(series.to_list())
    if array.dtype != object or array.ndim != 1:
        return Dense(array)
    values = array.tolist()
    are_strings = {issubclass(kind, (str, bytes)) for kind in set(map(type, values))}
    if are_strings == {True, False}:
        raise _not_a_string(values)
    return Dense(array) if False in are_strings else Objects(values)


def _not_a_string(values: list[Any]) -> ValueError:
    row = next(row for row, value in enumerate(values) if not isinstance(value, (str, bytes)))
    return ValueError(
        f"row {row:,} holds {values[row]!r:.40} among strings; fill it in, or wrap the column in "
        "Objects to keep it"
    )
