"""One value from each row of a batch, as an array or a list."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchloom import _core
from batchloom._arrays import borrow, is_tensor
from batchloom._arrays.convert import as_array
from batchloom._arrays.dtype import INT64, DType
from batchloom._util.checks import naming
from batchloom.columns._lists import join_rows
from batchloom.columns._pad_value import as_item

_NUMBERS = (int, float, complex, np.number, np.bool_, np.datetime64)
_NOT_NUMERIC = "OSUT"  # kinds of dtype: objects and strings


class Stacked(NamedTuple):
    """An array of a batch that has yet to be handed to the loader's framework."""

    values: NDArray[Any]
    dtype: DType


class Collator:
    """Stacks or pads the values of one key. `rows` are their rows' numbers, for errors."""

    def __init__(self) -> None:
        self._pool = _core.BytePool()

    def stack(self, values: Sequence[Any], rows: Sequence[int]) -> Stacked | list[Any]:
        if all(issubclass(kind, _NUMBERS) for kind in set(map(type, values))):
            numbers = as_array(list(values))
            if numbers.dtype.hasobject:
                raise ValueError("no one dtype holds its numbers; return them as strings")
            return Stacked(numbers, DType(numbers.dtype))
        numeric = list(map(_is_numeric, values))
        if not any(numeric):
            return list(values)
        _require_same(numeric, rows, lambda at: f"a {type(values[at]).__name__}", "return one kind")
        arrays, dtypes = _as_arrays(values, rows)
        shapes = [array.shape for array in arrays]
        remedy = "name the key in lengths to pad it, or give collate"
        _require_same(shapes, rows, lambda at: f"the shape {shapes[at]}", remedy)
        _require_same_dtype(dtypes, rows)
        out = self._empty(dtypes[0], [len(arrays), *shapes[0]])
        return Stacked(np.stack(arrays, out=out), dtypes[0])

    def pad(
        self,
        values: Sequence[Any],
        rows: Sequence[int],
        selection: _core.Selection,
        column: int | None,
        pad_value: Any,
    ) -> tuple[Stacked, Stacked]:
        """The padded values and their lengths. `column` is the key's number among ragged ones."""
        if not all(map(_is_numeric, values)):  # lists
            with naming(f"among the rows {list(rows)!s:.200}"):
                frames, offsets = join_rows(values, "entry")
            values = [frames[begin:end] for begin, end in pairwise(offsets)]
        arrays, dtypes = _as_arrays(values, rows)
        # np.array([]) has no dtype or trailing shape of its own.
        model = max(range(len(arrays)), key=lambda at: (len(arrays[at]) > 0, arrays[at].ndim))
        for at, array in enumerate(arrays):
            if not len(array):
                arrays[at], dtypes[at] = arrays[model][:0], dtypes[model]
        shapes = [array.shape[1:] for array in arrays]
        remedy = "only the first axis is padded, so pad the others yourself, or give collate"
        _require_same(shapes, rows, lambda at: f"the shape {arrays[at].shape}", remedy)
        _require_same_dtype(dtypes, rows)
        dtype = dtypes[0]
        padded, lengths = selection.pad(
            arrays, column, as_item(pad_value, dtype), lambda shape: self._empty(dtype, shape)
        )
        return Stacked(padded, dtype), Stacked(lengths, INT64)

    def _empty(self, dtype: DType, shape: list[int]) -> NDArray[Any]:
        memory = self._pool.empty(math.prod(shape) * dtype.numpy.itemsize)
        return np.ndarray(shape, dtype.numpy, memory)


def _is_numeric(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind not in _NOT_NUMERIC and not value.dtype.hasobject
    return isinstance(value, _NUMBERS) or is_tensor(value)


def _as_arrays(values: Sequence[Any], rows: Sequence[int]) -> tuple[list[Any], list[DType]]:
    """In native byte order. Only those in another are copied."""
    if set(map(type, values)) == {np.ndarray}:
        dtype, *others = {array.dtype for array in values}
        if dtype.isnative and not others:
            return list(values), [DType(dtype)] * len(values)
    arrays, dtypes = [], []
    for value, row in zip(values, rows, strict=True):
        try:
            array, dtype = _from_tensor(value) if is_tensor(value) else _from_array(value)
        except (TypeError, ValueError):
            with naming(f"row {row:,}"):  # only now, since it costs more than a small row does
                raise
        arrays.append(array)
        dtypes.append(dtype)
    return arrays, dtypes


def _from_array(value: Any) -> tuple[NDArray[Any], Any]:
    array = np.asarray(as_array(value))
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    return array, DType(array.dtype)


def _from_tensor(tensor: Any) -> tuple[NDArray[Any], Any]:
    try:
        array = tensor.numpy()
    except (TypeError, RuntimeError):  # bfloat16 and its like, or one that `borrow` will refuse
        borrowed = borrow(tensor if tensor.ndim else tensor[None])
        return borrowed.array().reshape(tensor.shape), borrowed.dtype
    return array, DType(array.dtype)


def _require_same_dtype(dtypes: list[DType], rows: Sequence[int]) -> None:
    _require_same(dtypes, rows, lambda at: f"the dtype {dtypes[at]}", "convert them to one")


def _require_same(
    found: list[Any], rows: Sequence[int], describe: Callable[[int], str], remedy: str
) -> None:
    if found.count(found[0]) != len(found):
        at = next(at for at, each in enumerate(found) if each != found[0])
        raise ValueError(
            f"row {rows[at]:,} has {describe(at)}, but row {rows[0]:,} has {describe(0)}; {remedy}"
        )
