"""Which kind of column a user's value becomes."""

from typing import Any

from batchloom._arrays.convert import as_array
from batchloom._arrays.exact import ends_in_zero
from batchloom._arrays.libraries import is_scipy_sparse, is_series
from batchloom._arrays.strings import as_arrow_strings
from batchloom.columns._cast import Cast
from batchloom.columns._column import Column
from batchloom.columns._dense import Dense
from batchloom.columns._objects import Objects
from batchloom.columns._sparse import Sparse
from batchloom.columns._string_list import StringList, is_string_list


def as_column(values: Any) -> Column:
    if isinstance(values, Column):
        return values
    if is_scipy_sparse(values):
        return Sparse(values)
    if is_string_list(values):
        return _strings_as_column(values)
    return _series_as_column(values) if is_series(values) else Dense(values)


def in_company(column: Column, kinds: set[type]) -> Column:
    """A plain array or list as the kind that it must be beside other chunks of these kinds."""
    if hasattr(column, "_with_chunks"):  # from Arrow
        changed: Column = column._with_chunks(lambda piece: in_company(piece, kinds))
        return changed
    if isinstance(column, StringList) and kinds != {StringList}:
        return Objects(column.strings) if Objects in kinds else column.as_dense()
    if isinstance(column, Dense) and Cast in kinds:
        return Cast(column, column.source.dtype.name)
    return column


def _strings_as_column(strings: Any) -> Column:
    return Objects(strings) if any(map(ends_in_zero, strings)) else StringList(strings)


def _series_as_column(series: Any) -> Column:
    """A column of pandas, polars or Arrow."""
    arrow = as_arrow_strings(series)
    if arrow is not None:
        if arrow.null_count:
            raise _not_a_string(arrow.to_pylist())
        return Objects(arrow)
    array = as_array(series)
    if array.dtype.kind == "U" and hasattr(series, "to_list") and len(array):  # polars
        return _strings_as_column(series.to_list())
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
