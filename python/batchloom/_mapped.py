"""Arrays that are mapped from files, and how they travel to another process."""

import mmap
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray


def mapping_of(array: NDArray[Any]) -> "np.memmap[Any, Any] | None":
    """The memmap that `array` is a view of, if any."""
    owner: Any = array
    while isinstance(owner, np.ndarray):
        if isinstance(owner, np.memmap) and isinstance(owner.base, mmap.mmap):
            return owner
        owner = owner.base
    return None


def by_reference(array: NDArray[Any]) -> object:
    """Something that unpickles as `array`: its file's path if the file holds its values."""
    whole = mapping_of(array)
    # A copy-on-write mapping may have been changed in memory.
    if whole is None or whole.mode == "c" or array.size == 0:
        return array
    if whole.filename is None or not os.path.isfile(whole.filename):  # noqa: PTH113
        return array
    start = array.ctypes.data - whole.ctypes.data
    extent = (os.fspath(whole.filename), whole.offset, whole.nbytes)
    return _Reference(*extent, start, array.shape, array.strides, array.dtype)


class _Reference:
    def __init__(self, *arguments: object) -> None:
        self._arguments = arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return _map_again, self._arguments


def _map_again(
    path: str,
    offset: int,
    size: int,
    start: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    dtype: np.dtype[Any],
) -> NDArray[Any]:
    try:
        whole = np.memmap(path, np.uint8, "r", offset, size)
    except ValueError as error:
        raise OSError(f"{path} is shorter than when it was mapped") from error
    return np.ndarray(shape, dtype, whole, start, strides)
