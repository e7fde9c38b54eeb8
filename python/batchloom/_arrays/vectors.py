"""One-dimensional arguments, such as weights and counts, which are copied."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom._arrays.borrowed import BorrowedArray
from batchloom._arrays.convert import as_rows
from batchloom._arrays.libraries import is_tensor
from batchloom._util.checks import naming


def copy_vector(name: str, values: Any, kinds: str, what: str) -> NDArray[Any]:
    """A private copy of a one-dimensional argument whose dtype is of one of `kinds`."""
    if is_tensor(values):
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values
    elif isinstance(values, BorrowedArray):
        values = values.array()
    with naming(name):
        vector = np.array(as_rows(values, rounds="f" in kinds))
    if vector.dtype.kind not in kinds and vector.size:
        gaps = np.flatnonzero(vector.dtype.kind == "f" and np.isnan(vector))
        gap = f": {name}[{gaps[0]}] is missing" if len(gaps) else ""
        raise TypeError(f"{name} must be {what}, not {vector.dtype}{gap}")
    if vector.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, not of shape {vector.shape}")
    return vector


def copy_counts(name: str, values: Any) -> NDArray[np.int64]:
    """A read-only copy of integers that are not negative."""
    given = copy_vector(name, values, "iu", "integers")
    counts = given.astype(np.int64, copy=False)
    if counts.size and counts.min() < 0:
        at = int(np.argmax(counts < 0))
        rule = "not be negative" if given[at] < 0 else "be below 2^63"
        raise ValueError(f"{name} must {rule}, but {name}[{at}] is {given[at]}")
    counts.flags.writeable = False
    return counts


def running_offsets(name: str, counts: NDArray[np.int64]) -> NDArray[np.int64]:
    """Where each of these counts begins, and where the last ends."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    if offsets.min() < 0:
        raise ValueError(f"{name} add up to more than 2^63")
    return offsets
