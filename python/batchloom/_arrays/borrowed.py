"""Arrays that belong to the caller and are read where they lie."""

import sys
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom import _core
from batchloom._arrays.dtype import DType, swapped_fields
from batchloom._arrays.keepalive import KeepAlive
from batchloom._arrays.memmap import file_identity, map_again, mapping_of, reference_to


class BorrowedArray:
    """A NumPy array whose first axis counts rows. `mapped`: another library mapped its file."""

    def __init__(self, array: NDArray[Any], *, mapped: bool = False) -> None:
        if array.dtype.hasobject:
            raise TypeError(
                f"dtype {array.dtype} has no fixed size; wrap the values in Objects, or encode "
                "them as numbers, or as fixed-width strings with astype('U')"
            )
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


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")  # if nobody imported it, there are no tensors
    return torch is not None and isinstance(value, torch.Tensor)


def as_array(values: object) -> NDArray[Any]:
    masked = sys.modules.get("numpy.ma")
    if masked is not None and masked.is_masked(values):
        raise TypeError("a masked array would lose its mask; pass .filled(value)")
    if isinstance(values, BorrowedArray):
        return values.array()
    if isinstance(values, np.ndarray):
        return values
    try:
        with warnings.catch_warnings():
            # NumPy 1.23 only warns where later versions raise.
            warnings.filterwarnings("error", "Creating an ndarray from ragged")
            array = np.asarray(values)
    except (ValueError, UserWarning) as error:
        raise ValueError(
            "the rows must all have the same shape; for sequences, use Ragged"
        ) from error
    if array.ndim == 0:
        raise TypeError(f"expected an array, a tensor or a list, not {type(values).__name__}")
    return array
