"""One value from each row of a batch, as an array or a list.

An array is copied as soon as its row is made, if the batch's shape is known by then. It is still in
the cache, and its memory then serves the next row.
"""

import math
from collections.abc import Sequence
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


class _Model(NamedTuple):
    """The first array of a key, with which the others must agree."""

    row: int
    shape: tuple[int, ...]
    dtype: DType

    def require_like(self, row: int, array: NDArray[Any], dtype: DType, *, padded: bool) -> None:
        if array.shape[padded:] != self.shape[padded:] or array.ndim != len(self.shape):
            remedy = (
                "pad the other axes yourself" if padded else "name its key in lengths to pad it"
            )
            raise ValueError(
                f"row {row:,} has the shape {array.shape}, but row {self.row:,} has {self.shape}; "
                f"{remedy}, or give collate"
            )
        if dtype != self.dtype:
            raise ValueError(
                f"row {row:,} has the dtype {dtype}, but row {self.row:,} has {self.dtype}; "
                "convert them to one"
            )


class Stacker:
    """Stacks one key's arrays or numbers, or lists its other values. `rows` are for errors."""

    def __init__(self, rows: Sequence[int], pool: _core.BytePool) -> None:
        self._rows, self._pool = rows, pool
        self._waiting: list[Any] = []  # if the first value is no array
        self._model: _Model | None = None

    def add(self, entry: int, value: Any) -> None:
        if self._waiting or not (entry or _is_array(value)):
            self._waiting.append(own_copy(value))
        else:
            self._put(entry, value)

    def finish(self) -> Stacked | list[Any]:
        values = self._waiting
        if values and all(issubclass(kind, _NUMBERS) for kind in set(map(type, values))):
            numbers = as_array(values)
            if numbers.dtype.hasobject:
                raise ValueError("no one dtype holds its numbers; return them as strings")
            return Stacked(numbers, DType(numbers.dtype))
        if values and not any(map(_is_numeric, values)):
            return values
        for entry, value in enumerate(values):
            self._put(entry, value)
        return self._out

    def _put(self, entry: int, value: Any) -> None:
        row = self._rows[entry]
        if not _is_numeric(value):
            raise TypeError(
                f"row {row:,} has {value!r:.40}, where others have numbers; return one kind"
            )
        array, dtype = _as_array(value, row)
        if self._model is None:
            self._model = _Model(row, array.shape, dtype)
            self._out = _empty(self._pool, dtype, [len(self._rows), *array.shape])
        elif (array.shape, dtype) != self._model[1:]:
            self._model.require_like(row, array, dtype, padded=False)
        self._out.values[entry] = array


class Padder:
    """Pads one key's sequences. `rows` are for errors.

    Args:
        known: If plans know the key: its number among their ragged columns, and its rows' lengths,
            which the caller checks.
    """

    def __init__(
        self,
        rows: Sequence[int],
        pool: _core.BytePool,
        selection: _core.Selection,
        known: tuple[int, list[int]] | None,
        pad_value: Any,
    ) -> None:
        self._rows, self._pool, self._selection, self._pad_value = rows, pool, selection, pad_value
        self._layout = known and _core.Padder(selection, *known)
        self._waiting: dict[int, Any] = {}  # by entry
        self._model: _Model | None = None

    def add(self, entry: int, value: Any) -> None:
        if self._layout and _is_array(value) and len(value):
            self._put(self._layout, entry, *_as_array(value, self._rows[entry]))
        else:
            self._waiting[entry] = own_copy(value)

    def finish(self) -> tuple[Stacked, Stacked]:
        """The padded values, and their lengths."""
        values = self._waiting
        layout = self._layout or _core.Padder(self._selection, None, [*map(len, values.values())])
        if not all(map(_is_array, values.values())):  # lists, which take one dtype together
            with naming(f"among the rows {[self._rows[entry] for entry in values]!s:.200}"):
                frames, offsets = join_rows(values.values(), "entry")
            values = dict(zip(values, (frames[a:b] for a, b in pairwise(offsets)), strict=True))
        arrays = {entry: _as_array(value, self._rows[entry]) for entry, value in values.items()}
        # np.array([]) has no dtype or trailing shape of its own, so it comes last and takes them.
        for entry in sorted(arrays, key=lambda at: (not len(arrays[at][0]), -arrays[at][0].ndim)):
            array, dtype = arrays[entry]
            if self._model is not None and not len(array):
                dtype = self._model.dtype
                array = np.empty((0, *self._model.shape[1:]), dtype.numpy)
            self._put(layout, entry, array, dtype)
        return self._out, Stacked(layout.lengths, INT64)

    def _put(self, layout: _core.Padder, entry: int, array: NDArray[Any], dtype: DType) -> None:
        if self._model is None:
            self._pad_item = as_item(self._pad_value, dtype)
            self._out = _empty(self._pool, dtype, [*layout.shape, *array.shape[1:]])
            self._model = _Model(self._rows[entry], array.shape, dtype)
        self._model.require_like(self._rows[entry], array, dtype, padded=True)
        layout.put(entry, array, self._pad_item, self._out.values)


def own_copy(value: Any) -> Any:
    """A value to keep while later rows are made, since the user's function may refill it."""
    if isinstance(value, np.ndarray) or type(value) is list:
        return value.copy()
    return value.clone() if is_tensor(value) else value


def _empty(pool: _core.BytePool, dtype: DType, shape: list[int]) -> Stacked:
    memory = pool.empty(math.prod(shape) * dtype.numpy.itemsize)
    return Stacked(np.ndarray(shape, dtype.numpy, memory), dtype)


def _is_array(value: Any) -> bool:
    """Whether it is a tensor, or an array of numbers."""
    if isinstance(value, np.ndarray):
        return value.dtype.kind not in _NOT_NUMERIC and not value.dtype.hasobject
    return is_tensor(value)


def _is_numeric(value: Any) -> bool:
    return _is_array(value) or isinstance(value, _NUMBERS)


def _as_array(value: Any, row: int) -> tuple[NDArray[Any], DType]:
    """A value in native byte order, and its dtype. An array is copied only if it has another."""
    if type(value) is np.ndarray and value.dtype.isnative:
        return value, DType(value.dtype)
    try:
        if is_tensor(value):
            return _from_tensor(value)
        array = np.asarray(as_array(value))
    except (TypeError, ValueError):
        with naming(f"row {row:,}"):  # only now, since it costs more than a small row does
            raise
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    return array, DType(array.dtype)


def _from_tensor(tensor: Any) -> tuple[NDArray[Any], DType]:
    try:
        array = tensor.numpy()
    except (TypeError, RuntimeError):  # bfloat16 and its like, or one that `borrow` will refuse
        borrowed = borrow(tensor if tensor.ndim else tensor[None])
        return borrowed.array().reshape(tensor.shape), borrowed.dtype
    return array, DType(array.dtype)
