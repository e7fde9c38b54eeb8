"""Where each row's values begin, in a column whose rows vary in size."""

import weakref
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom import _core
from batchloom._arrays.borrowed import BorrowedArray
from batchloom._arrays.keepalive import KeepAlive
from batchloom._arrays.vectors import copy_counts
from batchloom._util.checks import integer
from batchloom._util.limits import MAX_LENGTH

_CHECKED_AT_ONCE = 1 << 20

_shared: "weakref.WeakValueDictionary[object, Offsets]" = weakref.WeakValueDictionary()


class Offsets:
    """Row i has the values `[array[i], array[i + 1])`. Make one with `borrow_offsets`."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.source = BorrowedArray(array)
        self.array: NDArray[Any] = self.source.values  # int32 or int64, and read-only

    def __len__(self) -> int:
        """The number of rows."""
        return len(self.array) - 1

    @cached_property
    def lengths(self) -> NDArray[np.int64]:
        lengths = np.subtract(self.array[1:], self.array[:-1], dtype=np.int64)
        # A difference can wrap round only if an offset is negative.
        if lengths.min(initial=0) < 0 or self.array.min() < 0:
            _require_rising(copy_counts("offsets", self.array))
        return read_only(lengths)

    def require_within(self, values: int) -> None:
        """Many offsets in a file are checked only at their ends here, and the rest when used."""
        array = self.array
        unread = self.source.mapped and len(array) > _CHECKED_AT_ONCE
        if not (unread and 0 <= array[0] <= array[-1] <= values):
            if array.min() < 0:
                copy_counts("offsets", array)  # which names the first
            _require_rising(array)
        if array[-1] > values:
            at = int(np.argmax(array > values))
            raise ValueError(f"offsets[{at}] is {array[at]}, which overruns the {values} values")
        integer("the number of values", array[-1], maximum=MAX_LENGTH)


def borrow_offsets(given: Any) -> Offsets:
    """Borrows memory that the caller cannot write to, and copies any other.

    Columns that are given the same memory share one `Offsets`, and so its lengths.
    """
    array = given if _can_borrow(given) else read_only(copy_counts("offsets", given))
    if array.size == 0:
        raise ValueError("offsets needs one entry more than there are sequences, so at least [0]")
    return _shared.setdefault((array.ctypes.data, array.size, array.dtype), Offsets(array))


def chunk_table(column: str, chunks: list[tuple[Offsets, int]], alive: KeepAlive) -> _core.Offsets:
    """For the kernels of one column, from each chunk's offsets and the number of its values."""
    views = [(offsets.source.view(alive), values) for offsets, values in chunks]
    return _core.Offsets(column, views)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    # Through a memoryview, so that the flag cannot be set back.
    return np.frombuffer(array.data.toreadonly(), array.dtype)


def _can_borrow(given: Any) -> bool:
    if type(given) not in (np.ndarray, np.memmap) or given.dtype not in (np.int32, np.int64):
        return False
    if given.ndim != 1 or not given.flags.c_contiguous or given.flags.writeable:
        return False
    owner = given
    while isinstance(owner, np.ndarray):
        owner = owner.base
    try:
        return memoryview(owner).readonly
    except TypeError:  # an array that owns its memory can be made writeable again
        return False


def _require_rising(offsets: NDArray[Any]) -> None:
    falls = offsets[1:] < offsets[:-1]
    if falls.any():
        at = int(falls.argmax()) + 1
        raise ValueError(
            f"offsets must not fall, but offsets[{at}] is {offsets[at]} after {offsets[at - 1]}"
        )
