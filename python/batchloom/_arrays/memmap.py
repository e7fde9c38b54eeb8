"""Arrays that are mapped from files, and how they travel to another process."""

import mmap
import os
from pathlib import Path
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


def file_identity(array: NDArray[Any]) -> tuple[int, int] | None:
    """The inode and size now at the path of a mapped array, if the file has its values."""
    whole = mapping_of(array)
    # A copy-on-write mapping may have been changed in memory.
    if whole is None or whole.mode == "c" or whole.filename is None or array.size == 0:
        return None
    return _identity(os.fspath(whole.filename))


def by_reference(array: NDArray[Any], identity: tuple[int, int] | None) -> object:
    """Something that unpickles as `array`: its path, if that still names the file of `identity`."""
    whole = mapping_of(array)
    if whole is None or identity is None or file_identity(array) != identity:
        return array
    start = array.ctypes.data - whole.ctypes.data
    extent = (str(whole.filename), identity, whole.offset, whole.nbytes)
    return _Reference(*extent, start, array.shape, array.strides, array.dtype)


def _identity(path: str) -> tuple[int, int] | None:
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return status.st_ino, status.st_size


class _Reference:
    def __init__(self, *arguments: object) -> None:
        self._arguments = arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return _map_again, self._arguments


def _map_again(
    path: str,
    identity: tuple[int, int],
    offset: int,
    size: int,
    start: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    dtype: np.dtype[Any],
) -> NDArray[Any]:
    if _identity(path) != identity:
        raise OSError(f"{path} has been replaced or removed since the loader was pickled")
    return np.ndarray(shape, dtype, np.memmap(path, np.uint8, "r", offset, size), start, strides)
