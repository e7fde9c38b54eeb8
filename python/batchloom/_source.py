"""Arrays that belong to the caller and are read where they lie."""

import sys
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from batchloom import _core
from batchloom._dtype import DType, swapped_fields
from batchloom._mapped import by_reference, file_identity, mapping_of

_T = TypeVar("_T")


class Loan:
    """Keeps memory alive while native code reads it, and watches any that it cannot keep."""

    def __init__(self, *, look_ahead: bool = True, tensors_watched: bool = False) -> None:
        self.tensors_watched = tensors_watched  # already, by whoever made the loan
        # Whether the memory may be read even while the caller's own code runs.
        self.look_ahead = look_ahead
        self.watches: list[tuple[Callable[[], object], object]] = []
        self._kept: list[object] = []

    def keep(self, owner: _T) -> _T:
        self._kept.append(owner)
        return owner

    def watch(self, question: Callable[[], object]) -> None:
        """Ends the loan before the next batch if the answer is another object or integer."""
        self.watches.append((question, question()))


class Source:
    """A NumPy array whose first axis counts rows."""

    def __init__(self, array: NDArray[Any]) -> None:
        if array.dtype.hasobject:
            raise TypeError(
                f"dtype {array.dtype} has no fixed size; encode the values as numbers, or as "
                "fixed-width strings with astype('U')"
            )
        # A view of our own: the caller can no longer reshape or resize the array under us.
        self.values: Any = array.view(np.ndarray)
        self.mapped = mapping_of(array) is not None
        self._file = file_identity(array)
        swapped = swapped_fields(array.dtype)
        self._view = _core.ArrayView(self.values, swapped, self.mapped)
        self.shape: tuple[int, ...] = array.shape
        self.dtype = DType(array.dtype.newbyteorder("=") if swapped else array.dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"

    def __reduce__(self) -> tuple[Any, ...]:
        return borrow, (by_reference(self.values, self._file) if self.mapped else self.values,)

    def array(self) -> NDArray[Any]:
        return np.asarray(self.values)

    def lend(self, loan: Loan) -> _core.ArrayView:
        loan.keep(self.values)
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


def copy_counts(name: str, values: Any) -> NDArray[np.int64]:
    """A read-only copy of integers that are not negative."""
    counts = copy_vector(name, values, "iu", "integers").astype(np.int64, copy=False)
    if counts.size and counts.min() < 0:
        at = int(np.argmax(counts < 0))
        raise ValueError(f"{name} must not be negative, but {name}[{at}] is {counts[at]}")
    counts.flags.writeable = False
    return counts


def running_offsets(name: str, counts: NDArray[np.int64]) -> NDArray[np.int64]:
    """Where each of these counts begins, and where the last ends."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    if offsets.min() < 0:
        raise ValueError(f"{name} add up to more than 2^63")
    return offsets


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
        raise ValueError(
            "the rows must all have the same shape; for sequences, use Ragged"
        ) from error
    if array.ndim == 0:
        raise TypeError(f"expected an array, a tensor or a list, not {type(values).__name__}")
    return array
