"""The one rule for a column's type, whatever the format: each value stays what it was."""

import operator
import sys
from collections.abc import Sequence
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np

from batchloom._util.limits import MAX_DEPTH
from batchloom.columns import Dense, Objects, Ragged, as_chunked
from batchloom.loader import Loader
from batchloom.plans import Sequential

_EXACT_IN_FLOATS = 2**53
_NULL = type(None)


class Mixed(list[Any]):
    """The values of a column that no array holds, and that is not all text."""


class ColumnType:
    """What has been seen of a column so far, in any block of any of its files."""

    def __init__(self) -> None:
        self.kinds: set[type] = set()  # of the innermost values; `object` if no array holds them
        self.missing = False
        self.are_lists: set[bool] = set()  # of the rows
        self.shapes: set[tuple[int, ...]] = set()  # of the items of those lists
        self.arrow: Any = None  # the type, in formats that have Arrow's
        self._least = self._greatest = 0

    def see_integers(self, least: int, greatest: int) -> None:
        self._least, self._greatest = min(self._least, least), max(self._greatest, greatest)

    @property
    def dtype(self) -> Any:
        """The dtype that holds every value, or None. A missing one needs floats, for NaN."""
        if len(self.shapes) > 1 or len(self.are_lists) > 1:
            return None
        if self.kinds == {bool}:
            return np.float64 if self.missing else np.bool_
        if not self.kinds <= {int, float} or not (self.kinds or True in self.are_lists):
            return None
        if float in self.kinds or self.missing:
            return np.float64 if max(-self._least, self._greatest) <= _EXACT_IN_FLOATS else None
        if self._least >= -(2**63) and self._greatest < 2**63:
            return np.int64
        return np.uint64 if self._least >= 0 and self._greatest < 2**64 else None

    @property
    def is_text(self) -> bool:
        return self.kinds <= {str} and True not in self.are_lists

    @property
    def form(self) -> object:
        """Blocks that were converted under the same form can be joined."""
        stored = None if self.arrow is None else (self.arrow, self.missing, object in self.kinds)
        return self.dtype, self.is_text, frozenset(self.shapes), stored


def from_values(values: list[Any], seen: ColumnType) -> Any:
    """Python's values, as JSON and torch's files hold them, as an array, a `Ragged` or a list."""
    items, kinds = values, set(map(type, values))
    seen.are_lists.update(kind is list for kind in kinds)
    shape: list[int] = []
    for depth in range(MAX_DEPTH + 1):
        if kinds.isdisjoint([list, dict]):
            break
        if depth == MAX_DEPTH:
            raise ValueError(f"it nests deeper than the limit of {MAX_DEPTH}")
        if kinds != {list} or (depth and len(set(map(len, items))) > 1):
            seen.kinds.add(object)
            items = [list(e.values()) if type(e) is dict else e for e in items]
            items = [each for each in items if type(each) is list]
        shape.append(len(items[0]))
        items = reduce(operator.iadd, items, [])  # twice as fast as chain
        kinds = set(map(type, items))
    if shape and (items or shape[1:]):
        seen.shapes.add(tuple(shape[1:]))
    seen.kinds |= kinds - {_NULL}
    seen.missing |= _NULL in kinds
    array = _as_array(items, kinds, seen)
    if array is None:
        return values if seen.is_text else Mixed(values)
    if True not in seen.are_lists:
        return array
    offsets = np.cumsum([0, *map(len, values)])
    return Ragged(array.reshape(offsets[-1], *next(iter(seen.shapes), ())), offsets)


def _as_array(items: list[Any], kinds: set[type], seen: ColumnType) -> Any:
    if seen.dtype and int in kinds:
        if kinds == {int}:  # NumPy finds the range several times as fast as Python
            try:
                array = np.fromiter(items, np.int64, len(items))
                seen.see_integers(int(array.min()), int(array.max()))
                return seen.dtype and array.astype(seen.dtype, copy=False)
            except OverflowError:
                pass
        integers = [each for each in items if type(each) is int]
        seen.see_integers(min(integers), max(integers))
    return seen.dtype and np.array(items, seen.dtype)  # in which None is NaN


def joined(blocks: Sequence[Any]) -> Any:
    """The blocks of one column, which have one form, as one."""
    first = blocks[0]
    if len(blocks) == 1:
        return first
    if isinstance(first, Ragged):
        lengths = np.concatenate([[0], *(block.lengths for block in blocks)])
        return Ragged(np.concatenate([block.values for block in blocks]), lengths.cumsum())
    if isinstance(first, list):
        return type(first)(chain.from_iterable(blocks))
    if isinstance(first, np.ndarray):
        return np.concatenate(blocks)
    return sys.modules["pyarrow"].concat_arrays([each.cast("large_string") for each in blocks])


def as_column(column: Any) -> Any:
    """A list, or an array of Arrow's strings, as `Objects`."""
    return Objects(column) if isinstance(column, list) or hasattr(column, "to_pylist") else column


def all_rows(column: Any, most: int | None = None) -> Any:
    """A column, or its first rows, as one batch: a list or an array."""
    plan = Sequential(most or max(len(column), 1))
    loader = Loader({"x": as_column(column)}, plan, world_size=1)  # also under torch.distributed
    return next(iter(loader), {"x": []})["x"]


def cells_of(column: Any) -> list[Any]:
    """The values of a column that has a single one in each row. Of any other, none."""
    first = as_chunked(column := as_column(column)).chunks[0]
    if isinstance(first, Objects):
        return list(all_rows(column))
    values = all_rows(column) if isinstance(first, Dense) else None
    return values.tolist() if isinstance(values, np.ndarray) and values.ndim == 1 else []
