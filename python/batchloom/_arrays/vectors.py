"""One-dimensional arguments, such as weights and counts, which are copied."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom._arrays.borrowed import as_array, is_tensor


def copy_vector(name: str, values: Any, kinds: str, what: str) -> NDArray[Any]:
    """A private copy of a one-dimensional argument whose dtype is of one of `kinds`."""
    if is_tensor(values):
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values
    vector = np.array(as_array(values))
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
