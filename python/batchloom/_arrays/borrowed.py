"""Arrays that belong to the caller and are read where they lie."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from batchloom import _core
from batchloom._arrays.dtype import DType, swapped_fields
from batchloom._arrays.exact import require_fixed_size
from batchloom._arrays.keepalive import KeepAlive
from batchloom._arrays.mapped_file import watch_memmap
from batchloom._arrays.memmap import file_identity, map_again, mapping_of, reference_to

_T = TypeVar("_T")


class BorrowedArray:
    """A NumPy array whose first axis counts rows. `mapped`: another library mapped its file."""

    def __init__(self, array: NDArray[Any], *, mapped: bool = False) -> None:
        require_fixed_size(array)
        # A view of our own: the caller can no longer reshape or resize the array under us.
        self.values: Any = array.view(np.ndarray)
        whole = mapping_of(array)
        self.mapped = mapped or whole is not None
        self._watch = _core.mapped_file_at(array.ctypes.data) if array.size else None
        if self._watch is None and whole is not None:
            self._watch = watch_memmap(whole)
        self._file = file_identity(array)
        swapped = swapped_fields(array.dtype)
        self._view = _core.ArrayView(self.values, swapped, self.mapped)
        self.shape: tuple[int, ...] = array.shape
        self.dtype = DType(array.dtype.newbyteorder("=") if swapped else array.dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"

    def portable(self) -> Any:
        """What to pickle in its place, for `from_portable`. A mapped file travels as its path."""
        self.require_unchanged()
        return (self.mapped and reference_to(self.values, self._file)) or self.values

    def array(self) -> NDArray[Any]:
        return np.asarray(self.values)

    def rows(self, index: int | slice) -> Any:
        """One row, or a view of several, unless the array's mapped file has changed."""
        return self.reading(lambda: self.values[index])

    def view(self, alive: KeepAlive) -> _core.ArrayView:
        alive.keep(self.values)
        if self._watch is not None:
            alive.files.add(self._watch)
        return self._view

    def require_unchanged(self) -> None:
        """Raises OSError if the array is mapped from a file that has changed."""
        if self._guard is not None:
            self._guard.check()

    def reading(self, read: Callable[[], _T]) -> _T:
        """What `read` makes of the array, unless its mapped file has changed."""
        return read() if self._guard is None else self._guard.read(read)

    @cached_property
    def _guard(self) -> _core.FileGuard | None:
        return None if self._watch is None else _core.FileGuard([self._watch])


def from_portable(value: Any) -> Any:
    return map_again(value) if isinstance(value, dict) else value
