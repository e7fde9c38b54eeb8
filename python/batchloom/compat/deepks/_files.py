"""A system's .npy files, in the shapes that the readers give them."""

import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchloom._arrays.mapped_file import freeze_memmap

Array = NDArray[Any]


class FrameArray(NamedTuple):
    array: Array
    converged: bool = False  # whether it has only those frames, or all that the files have


def note(*words: object) -> None:
    print("#", *words, file=sys.stderr)


def mapped(path: str) -> Array:
    """The file's array, of which nothing is read until it is needed."""
    try:
        with np.errstate(over="raise"):
            array = np.lib.format.open_memmap(path, "r")
        freeze_memmap(array)
    except OSError:
        raise
    except Exception as error:  # NumPy's header parser raises errors of many types
        raise ValueError(f"cannot read {path}: {error}") from error
    if array.dtype.kind not in "biufc":
        raise ValueError(f"{path} must hold numbers, not {array.dtype}")
    return array


class SystemFiles:
    """Reshapes arrays along named axes, and remembers which file gave each axis its size.

    Args:
        find: The path of the file with this stem, if there is one.
    """

    def __init__(self, folder: str, find: Callable[[str | None], str | None]) -> None:
        self.folder, self.find = folder, find
        self.sizes: dict[str, int] = {}
        self._origins: dict[str, str] = {}

    def path(self, stem: str | None) -> str:
        path = self.find(stem)
        if path is None:
            raise FileNotFoundError(f"{stem}.npy is missing from {self.folder}")
        return path

    def set_size(self, axis: str, size: int, origin: str) -> None:
        self.sizes[axis], self._origins[axis] = size, origin

    def read(self, stem: str | None, *axes: int | str) -> Array:
        """The file along these axes. One that is new, or called "any", takes what is left."""
        array = mapped(self.path(stem))
        shape = [self.sizes.get(axis, -1) if isinstance(axis, str) else axis for axis in axes]
        known = math.prod(size for size in shape if size != -1)
        whole = [(array.size // known if known else 1) if size == -1 else size for size in shape]
        if math.prod(whole) != array.size:
            raise self._misfit(stem, array, f"as {tuple(shape)}", axes)
        for axis, size in zip(axes, whole, strict=True):
            if isinstance(axis, str) and axis != "any" and axis not in self.sizes:
                self.set_size(axis, size, f"{stem}.npy, of shape {array.shape}")
        return array.reshape(whole)

    def read_frames(self, stem: str | None, least_axes: int = 1) -> Array:
        """The file as it is stored, with the frames on its first axis."""
        array = mapped(self.path(stem))
        if array.shape[:1] != (self.sizes["frames"],) or array.ndim < least_axes:
            rank = f" and at least {least_axes} axes" if least_axes > 1 else ""
            raise self._misfit(stem, array, f"with frames first{rank}", ("frames",))
        return array

    def _misfit(
        self, stem: str | None, array: Array, form: str, axes: tuple[int | str, ...]
    ) -> ValueError:
        by_origin: dict[str, list[str]] = {}
        for axis in dict.fromkeys(axes):
            if isinstance(axis, str) and axis in self.sizes:
                by_origin.setdefault(self._origins[axis], []).append(f"{self.sizes[axis]} {axis}")
        reasons = [f"{' and '.join(sizes)} by {origin}" for origin, sizes in by_origin.items()]
        return ValueError(
            f"cannot read {self.path(stem)} {form}: it has the shape {array.shape}, "
            f"but there are {'; '.join(reasons)}"
        )
