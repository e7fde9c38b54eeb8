"""Lists, series and frames as arrays: those of `np.asarray`, unless it would change a value."""

import warnings
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom._arrays import exact
from batchloom._arrays.libraries import (
    as_arrow,
    is_frame,
    is_list,
    is_series,
    named_series,
    refuse_dataset,
)
from batchloom._util.checks import naming

_PLAIN = {int, float, bool}
_NUMBERS = (int, float, complex, np.number, np.bool_)
_MOST_AXES = 64


class UnevenRowsError(ValueError):
    """The rows differ in shape."""


def as_array(values: Any, *, rounds: bool = False) -> NDArray[Any]:
    """The values as an array, whose dtype is object if no other will do.

    Args:
        rounds: Whether the caller has asked for floats, so that integers may be rounded.
    """
    if isinstance(values, np.ndarray):
        exact.require_unmasked(values)
        return values
    if type(values) is list:
        return _from_list(values, rounds=rounds)
    if is_frame(values):
        return _from_frame(values, rounds=rounds)
    if is_series(values):
        array = _from_series(values)
    elif hasattr(values, "as_py") and hasattr(values, "values"):  # one of Arrow's lists
        return as_array(values.values, rounds=rounds)
    elif is_list(values):
        refuse_dataset(values)
        return _from_list(list(values), rounds=rounds)
    else:
        array = _asarray(values)
    if not rounds:
        exact.require_exact_floats(values, array)
    return array


def as_rows(values: Any, *, rounds: bool = False) -> NDArray[Any]:
    """A column as an array: not a dataset, nor what NumPy would take for a single value."""
    if not (is_frame(values) or is_series(values)):
        refuse_dataset(values, if_iterable=True)
    array = as_array(values, rounds=rounds)
    if array.ndim == 0 and not isinstance(values, np.ndarray):
        raise TypeError(f"expected an array, a tensor or a list, not {type(values).__name__}")
    return array


def _asarray(values: Any) -> NDArray[Any]:
    try:
        with warnings.catch_warnings():
            # NumPy 1.23 only warns where later versions raise.
            warnings.filterwarnings("error", "Creating an ndarray from ragged")
            return np.asarray(values)
    except (ValueError, UserWarning) as error:
        raise UnevenRowsError(
            "the rows must all have the same shape; for sequences, use Ragged.from_list"
        ) from error


def _from_list(values: list[Any], *, rounds: bool) -> NDArray[Any]:
    types = set(map(type, values))
    if types <= _PLAIN:  # quickly, since this may be one of millions of sequences
        array = np.asarray(values)
        if int not in types or array.dtype.kind != "f":
            return array
        array = array if float in types else _as_integers(values, array)
    else:
        own = values
        if any(hasattr(kind, "to_numpy") for kind in types):
            own = [as_array(each, rounds=True) if is_series(each) else each for each in values]
        leaves = list(_leaves(own))
        array = _asarray(own)
        if array.dtype.kind in "SUMm" and leaves:
            exact.common_dtype(leaves, "value")
        if all(each.dtype.kind in "biu" for each in leaves):
            array = _as_integers(own, array)
    if not rounds:
        exact.require_exact_floats(values, array)
    return array


def _leaves(values: Any) -> Iterator[NDArray[Any]]:
    """The arrays in nested lists, and one scalar of each type, or each of those that are times."""
    level = values
    for _ in range(_MOST_AXES):
        lists: dict[int, Any] = {}  # each once, since a list may hold itself
        for kind in set(map(type, level)):
            own = (each for each in level if type(each) is kind)
            if issubclass(kind, (list, tuple)):
                lists.update({id(each): each for each in own})
            elif issubclass(kind, (str, bytes)):
                yield np.asarray(_whole_string(own))
            elif issubclass(kind, np.timedelta64) or not issubclass(kind, _NUMBERS):
                yield from (as_array(each, rounds=True) for each in own)
            else:
                yield np.asarray(next(own))
        if not lists:
            return
        level = list(chain.from_iterable(lists.values()))
    raise ValueError(f"the lists are nested more than {_MOST_AXES} deep")


def _whole_string(strings: Iterator[Any]) -> Any:
    for each in strings:
        if exact.ends_in_zero(each):
            raise ValueError(
                f"NumPy's strings would lose the zero that ends {each[-20:]!r}; give the column as "
                "Objects(values)"
            )
    return each


def _as_integers(values: Any, array: NDArray[Any]) -> NDArray[Any]:
    """NumPy makes floats of integers of which only some need uint64."""
    if not exact.has_large_floats(array):
        return array
    if array.min() >= 0:
        return np.array(values, np.uint64)
    return np.array(values, np.int64) if array.max() < 2.0**63 else array


def _from_series(series: Any) -> NDArray[Any]:
    """A missing number is NaN, where its library makes it so. Rows that are arrays are stacked."""
    arrow = as_arrow(series)
    if arrow is not None and hasattr(arrow.type, "index_type"):
        series = arrow.cast(arrow.type.value_type)  # or chunks give an entry in place of a null
    elif str(getattr(series, "dtype", "")) in ("Int128", "UInt128"):  # which polars will not export
        return _from_list(series.to_list(), rounds=True)
    array = np.asarray(series)
    if array.dtype != object or not array.size:
        return array
    values = array.tolist()
    if any(issubclass(kind, (str, bytes)) for kind in set(map(type, values))):
        return array
    try:
        array = _from_list(values, rounds=True)
    except UnevenRowsError:
        for row, value in enumerate(values):
            if not hasattr(value, "__len__"):
                raise ValueError(
                    f"row {row:,} holds {value!r:.40} in place of an array; fill it in, or drop "
                    "the row"
                ) from None
        raise
    return array if arrow is None else _as_tensors(array, arrow.type)


def _as_tensors(array: NDArray[Any], kind: Any) -> NDArray[Any]:
    """Arrow gives NumPy each of its tensors flat."""
    if getattr(kind, "permutation", None) and kind.permutation != sorted(kind.permutation):
        raise TypeError("its tensors are permuted; pass its table to from_arrow")
    return array.reshape(len(array), *kind.shape) if hasattr(kind, "permutation") else array


def _from_frame(frame: Any, *, rounds: bool) -> NDArray[Any]:
    names, columns = [], []
    for name, series in named_series(frame):
        with naming(f"the frame's column {name!r}"):
            column = as_array(series, rounds=rounds)
            if column.dtype.hasobject or column.ndim != 1:
                raise TypeError(
                    "it does not hold one number a row; fill in what is missing, or make it a "
                    "column of its own"
                )
        names.append(name)
        columns.append(column)
    if not columns:
        return np.empty(frame.shape)
    dtype = exact.common_dtype(columns, "column of the frame")
    if all(column.dtype == dtype for column in columns) and hasattr(frame, "iloc"):
        return np.asarray(np.asarray(frame), dtype)  # often pandas' own memory
    matrix = np.empty(frame.shape, dtype)
    for number, (name, column) in enumerate(zip(names, columns, strict=True)):
        matrix[:, number] = column
        if not rounds:
            with naming(f"the frame's column {name!r}"):
                exact.require_exact_floats(column, matrix[:, number])
    return matrix
