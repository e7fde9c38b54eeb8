"""Where each row's values begin, in a column whose rows vary in size."""

import weakref
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom import _core
from batchloom._arrays.borrowed import BorrowedArray
from batchloom._arrays.keepalive import KeepAlive
from batchloom._arrays.vectors import copy_counts, running_offsets
from batchloom._util.checks import integer
from batchloom._util.limits import MAX_LENGTH

_CHECKED_AT_ONCE = 1 << 20

_shared: "weakref.WeakValueDictionary[object, Offsets]" = weakref.WeakValueDictionary()


class Offsets:
    """Row i has the values `[array[i], array[i + 1])`. Make one with `borrow_offsets`."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.source = BorrowedArray(array)
        self._rises = False  # once that has been checked

    def __len__(self) -> int:
        """The number of rows."""
        return len(self.source) - 1

    @property
    def array(self) -> NDArray[Any]:
        """The offsets as a vector: int32 or int64, and read-only."""
        return self.between(0, len(self))

    @cached_property
    def lengths(self) -> NDArray[np.int64]:
        return read_only(self.lengths_between(0, len(self)))

    def between(self, first: int, end: int) -> NDArray[Any]:
        """The offsets of these rows, and the one after them."""
        offsets: NDArray[Any] = self.source.values[first : end + 1]
        return offsets

    def span(self, row: int, values: int) -> slice:
        """The slice of this row's values, among so many."""
        begin, end = self.source.reading(lambda: self.between(row, row + 1).tolist())
        if not 0 <= begin <= end <= values:
            raise ValueError(f"the offsets of sequence {row}, {begin} and {end}, are damaged")
        return slice(begin, end)

    def ends(self) -> tuple[int, int]:
        """Where the first row begins, and where the last ends."""
        rows = len(self)
        return int(self.between(0, 0)[0]), int(self.between(rows, rows)[0])

    def lengths_between(self, first: int, end: int) -> NDArray[np.int64]:
        """The lengths of these rows, as a new array."""
        return self.source.reading(lambda: self._lengths_between(first, end))

    def _lengths_between(self, first: int, end: int) -> NDArray[np.int64]:
        offsets = self.between(first, end)
        lengths: NDArray[np.int64] = np.subtract(offsets[1:], offsets[:-1], dtype=np.int64)
        # A difference can wrap round only if an offset is negative.
        if lengths.min(initial=0) < 0 or offsets.min() < 0:
            _require_rising(offsets, first)
        return lengths

    def require_within(self, values: int) -> None:
        """Refuses offsets that fall or overrun. Of many in a file, only the ends are read here."""
        self.source.reading(lambda: self._require_within(values))

    def _require_within(self, values: int) -> None:
        first, last = self.ends()
        unread = self.source.mapped and len(self) >= _CHECKED_AT_ONCE
        if not ((unread or self._rises) and 0 <= first <= last <= values):
            _require_rising(self.array)
            self._rises = True
        if last > values:
            at = int(np.argmax(self.array > values))
            raise ValueError(
                f"offsets[{at}] is {self.array[at]}, which overruns the {values} values"
            )
        integer("the number of values", last, maximum=MAX_LENGTH)

    def native(self, values: int, alive: KeepAlive) -> _core.OffsetArray:
        return _core.OffsetArray(self.source.view(alive), values, 0)


class BytePositions(Offsets):
    """Offsets as Megatron's index has them: int64, in bytes, and without the last.

    Kernels and `Chunks` read them as they are. `array` is a copy.
    """

    def __init__(self, positions: NDArray[Any], value_bytes: int, values: int) -> None:
        super().__init__(positions)
        self.value_bytes, self.values = value_bytes, values

    def __len__(self) -> int:
        return len(self.source)

    def between(self, first: int, end: int) -> NDArray[Any]:
        positions = self.source.values[first : end + 1]
        offsets = np.full(end - first + 1, self.values, np.int64)
        np.floor_divide(positions, self.value_bytes, out=offsets[: len(positions)])
        if int(np.bitwise_or.reduce(positions)) % self.value_bytes:
            at = int(np.argmax(positions % self.value_bytes != 0))
            raise ValueError(
                f"sequence {first + at} begins at byte {positions[at]}, which is inside a value"
            )
        return read_only(offsets)

    def native(self, values: int, alive: KeepAlive) -> _core.OffsetArray:
        return _core.OffsetArray(self.source.view(alive), self.values, self.value_bytes)


def borrow_offsets(given: Any) -> Offsets:
    """Borrows memory that the caller cannot write to, and copies any other.

    Columns that are given the same memory share one `Offsets`, and so its lengths.
    """
    if isinstance(given, Offsets):
        return given
    array = given if _can_borrow(given) else read_only(copy_counts("offsets", given))
    if array.size == 0:
        raise ValueError("offsets needs one entry more than there are sequences, so at least [0]")
    return _shared.setdefault((array.ctypes.data, array.size, array.dtype), Offsets(array))


def offsets_of(lengths: Any) -> Offsets:
    """The offsets of rows that have these lengths, from 0."""
    return Offsets(read_only(running_offsets("the lengths", np.asarray(lengths, np.int64))))


def borrow_byte_positions(positions: Any, value_bytes: int, values: int) -> Offsets:
    """Borrows the positions of rows that fill `values` values, each of 2^n bytes."""
    if not (_can_borrow(positions) and positions.dtype == np.int64):
        positions = read_only(copy_counts("offsets", positions))
    return BytePositions(positions, value_bytes, values)


def chunk_table(column: str, chunks: list[tuple[Offsets, int]], alive: KeepAlive) -> _core.Offsets:
    """The offsets that a column's kernels read, from each chunk's, and its number of values."""
    return _core.Offsets(column, [offsets.native(values, alive) for offsets, values in chunks])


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


def _require_rising(offsets: NDArray[Any], first: int = 0) -> None:
    """Refuses offsets that are negative or fall. `first` is the number of the first of them."""
    if offsets.min() < 0:
        at = int(np.argmax(offsets < 0))
        raise ValueError(
            f"offsets must not be negative, but offsets[{first + at}] is {offsets[at]}"
        )
    falls = offsets[1:] < offsets[:-1]
    if falls.any():
        at = int(falls.argmax()) + 1
        raise ValueError(
            f"offsets must not fall, but offsets[{first + at}] is {offsets[at]} after "
            f"{offsets[at - 1]}"
        )
