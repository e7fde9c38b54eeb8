"""Arrays that belong to the caller and are read where they lie."""

import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom import _core
from batchloom._dtype import DType, swapped_fields


class Loan:
    """Keeps memory alive while native code reads it, and watches any that cannot be kept."""

    def __init__(self) -> None:
        self._kept: list[object] = []
        self._watched: list[tuple[Callable[[], int], int]] = []

    def keep(self, owner: object) -> None:
        self._kept.append(owner)

    def watch(self, address: Callable[[], int]) -> None:
        self._watched.append((address, address()))

    @property
    def secure(self) -> bool:
        """Whether the memory may be read even while the caller's own code runs."""
        return not self._watched

    def moved(self) -> bool:
        return any(address() != original for address, original in self._watched)


class Source:
    """A NumPy array whose first axis counts rows."""

    def __init__(self, array: NDArray[Any]) -> None:
        if array.dtype.hasobject:
            raise TypeError(
                f"dtype {array.dtype} has no fixed size; encode the values as numbers, or as "
                "fixed-width strings with astype('U')"
            )
        # A view of our own: the caller can no longer reshape or resize the array under us.
        self._array = array.view(np.ndarray)
        swapped = swapped_fields(array.dtype)
        self._view = _core.ArrayView(self._array, swapped)
        self.shape: tuple[int, ...] = array.shape
        self.dtype = DType(array.dtype.newbyteorder("=") if swapped else array.dtype)

    def array(self) -> NDArray[Any]:
        return self._array

    def lend(self, loan: Loan) -> _core.ArrayView:
        loan.keep(self._array)
        return self._view


def borrow(values: object) -> Source:
    """Wraps an array or a tensor without copying it. Anything else is converted, once."""
    if is_tensor(values):
        from batchloom._tensor_source import TensorSource

        source: Source = TensorSource(values)
    else:
        source = Source(_as_array(values))
    if not source.shape:
        raise ValueError("expected an array of rows, not a single value")
    return source


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")  # if nobody imported it, there are no tensors
    return torch is not None and isinstance(value, torch.Tensor)


def copy_vector(name: str, values: Any, kinds: str, what: str) -> NDArray[Any]:
    """A private copy of a one-dimensional argument whose dtype is of one of `kinds`."""
    if is_tensor(values):
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values
    vector = np.array(_as_array(values))
    if vector.dtype.kind not in kinds and vector.size:
        raise TypeError(f"{name} must be {what}, not {vector.dtype}")
    if vector.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, not of shape {vector.shape}")
    return vector


def _as_array(values: object) -> NDArray[Any]:
    masked = sys.modules.get("numpy.ma")
    if masked is not None and masked.is_masked(values):
        raise TypeError("a masked array would lose its mask; pass .filled(value)")
    if isinstance(values, np.ndarray):
        return values
    try:
        with warnings.catch_warnings():
            # NumPy 1.23 only warns where later versions raise.
            warnings.filterwarnings("error", "Creating an ndarray from ragged")
            array = np.asarray(values)
    except (ValueError, UserWarning) as error:
        raise ValueError("the rows must all have the same shape") from error
    if array.ndim == 0:
        raise TypeError(f"expected an array, a tensor or a list, not {type(values).__name__}")
    return array
