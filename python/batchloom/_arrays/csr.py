"""SciPy's CSR matrices, read where they lie. SciPy is not imported."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchloom._arrays.borrowed import BorrowedArray
from batchloom._arrays.keepalive import ChangeCheck
from batchloom._arrays.libraries import is_scipy_sparse
from batchloom._arrays.offsets import Offsets
from batchloom._util.checks import integer, naming

_ARRAYS = ("data", "indices", "indptr")
_SUMMED = "?bBhHiIlLqQfdFD"  # the dtypes, by NumPy's letters, whose values kernels can add up


class CsrArrays(NamedTuple):
    """A matrix that has been loaded or unpickled, with SciPy's names."""

    data: NDArray[Any]
    indices: NDArray[Any]
    indptr: NDArray[Any]
    shape: tuple[int, int]


class BorrowedCsr:
    """A matrix's arrays as they are now. Kernels check each offset and index as they use it.

    SciPy sorts and sums a matrix in place whenever one of its own operations needs that, and may
    then give it new arrays. So the offsets are borrowed too, and `checks` notice the new arrays.
    """

    def __init__(self, matrix: Any) -> None:
        if len(matrix.shape) != 2:
            raise ValueError(f"a sparse matrix needs two axes, not the shape {matrix.shape}")
        rows, self.width = (integer("a size of the matrix", size) for size in matrix.shape)
        self.checks = [ChangeCheck.of(partial(getattr, matrix, name)) for name in _ARRAYS]
        self.checks.append(ChangeCheck.of(partial(getattr, matrix, "shape"), by_value=True))
        self.values = BorrowedArray(self._vector(matrix, "data", _as_values))
        self.indices = BorrowedArray(self._vector(matrix, "indices", _as_indices))
        self.offsets = Offsets(self._vector(matrix, "indptr", _as_indices))
        if len(self.offsets) != rows:
            found = len(self.offsets.array)
            raise ValueError(f"indptr has {found:,} entries, but {rows:,} rows need {rows + 1:,}")
        if len(self.values) != len(self.indices):
            raise ValueError(
                f"data has {len(self.values):,} entries, but indices has {len(self.indices):,}"
            )

    @property
    def used(self) -> slice:
        """The entries of `values` and `indices` that rows use. There may be room to spare."""
        return slice(0, int(self.offsets.array[-1]))

    def require_well_formed(self) -> None:
        """The indices of a mapped file are left to the kernels."""
        indptr = self.offsets.array
        if indptr[0] != 0:
            raise ValueError(f"indptr must begin with 0, not {indptr[0]:,}")
        with naming("indptr"):
            self.offsets.require_within(len(self.values))
        if not self.indices.mapped:
            self.require_indices_within()

    def require_indices_within(self) -> None:
        indices = self.indices.values[self.used]
        if indices.min(initial=0) < 0 or indices.max(initial=-1) >= self.width:
            at = int(np.argmax((indices < 0) | (indices >= self.width)))
            row = int(self.offsets.array.searchsorted(at, "right")) - 1
            raise ValueError(
                f"row {row:,} has the index {indices[at]:,}, but the matrix has {self.width:,} "
                "columns; build it again with a shape that holds its indices"
            )

    def _vector(self, matrix: Any, name: str, dtype_for: Callable[[str, Any], Any]) -> NDArray[Any]:
        given = getattr(matrix, name)
        if not isinstance(given, np.ndarray) or given.ndim != 1:
            raise ValueError(f"the matrix's {name} must be a one-dimensional array")
        vector = np.require(given, dtype_for(name, given.dtype), ["C", "A"])
        if vector.ctypes.data != given.ctypes.data:
            self.checks.append(ChangeCheck(object, None))  # a copy is outdated at once
        return vector


def scipy_may_reorder(matrix: Any) -> bool:
    """Whether so much as `matrix.max()` would move entries. The matrix must be well formed."""
    if not is_scipy_sparse(matrix) or not matrix.indices.flags.writeable:
        return False
    return not copy.copy(matrix).has_canonical_format  # which the copy remembers, not the caller's


def _as_values(name: str, dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.char not in _SUMMED:
        raise TypeError(f"a sparse matrix cannot hold {dtype}; convert it with astype")
    return dtype.newbyteorder("=")


def _as_indices(name: str, dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.kind not in "iu":
        raise TypeError(f"the matrix's {name} must be integers, not {dtype}")
    return np.dtype(np.int32 if np.can_cast(dtype, np.int32) else np.int64)
