"""Arrays that belong to the caller and are read where they lie."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom import _core
from batchloom._arrays.dtype import DType, swapped_fields
from batchloom._arrays.exact import require_fixed_size
from batchloom._arrays.keepalive import KeepAlive
from batchloom._arrays.memmap import file_identity, map_again, mapping_of, reference_to


class BorrowedArray:
    """A NumPy array whose first axis counts rows. `mapped`: another library mapped its file."""

    def __init__(self, array: NDArray[Any], *, mapped: bool = False) -> None:
        require_fixed_size(array)
        # A view of our own: the caller can no longer reshape or resize the array under us.
        self.values: Any = array.view(np.ndarray)
        self.mapped = mapped or mapping_of(array) is not None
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
        return (self.mapped and reference_to(self.values, self._file)) or self.values

    def array(self) -> NDArray[Any]:
        return np.asarray(self.values)

    def view(self, alive: KeepAlive) -> _core.ArrayView:
        alive.keep(self.values)
        return self._view


def from_portable(value: Any) -> Any:
    return map_again(value) if isinstance(value, dict) else value
