from collections.abc import Iterator, Sequence
from typing import Any, SupportsIndex

import numpy as np

from batchloom import _core
from batchloom._arrays import borrow
from batchloom._arrays.csr import BorrowedCsr, CsrArrays, scipy_may_reorder
from batchloom._arrays.keepalive import ChangeCheck
from batchloom._arrays.libraries import is_scipy_sparse
from batchloom._arrays.numbers import cast_dtype
from batchloom._arrays.offsets import Offsets, chunk_table
from batchloom._schema.description import Description
from batchloom._schema.fields import BuildContext, Field, Kernel
from batchloom._util.checks import flag
from batchloom.columns._column import Column, checked_row
from batchloom.columns._copy_rows import Rows
from batchloom.columns._dense import native_cast


class Sparse(Column):
    """The rows of a SciPy CSR matrix. A matrix that is given as a column becomes one of these.

    A batch holds the target's CSR type, in which each row's indices rise, or a dense array. Entries
    that repeat an index add up, as in SciPy, before they are cast.

    Args:
        matrix: A `csr_array` or a `csr_matrix`. It is neither copied nor changed.
        dense: Whether a batch is a dense array.
        dtype: Of a batch, if the values are to be converted as `Cast` does it.

    Example:
        >>> from scipy.sparse import csr_array
        >>> counts = bl.Sparse(csr_array([[0, 2, 0], [1, 0, 0]]), dense=True, dtype="float32")
        >>> next(iter(bl.Loader({"counts": counts}, bl.Sequential(2))))["counts"]
        array([[0., 2., 0.],
               [1., 0., 0.]], dtype=float32)
    """

    __slots__ = ("_dense", "_dtype", "_matrix", "_may_move", "_shape", "_stored_dtype")
    _KIND = "sparse"

    def __init__(self, matrix: Any, *, dense: bool = False, dtype: Any = None) -> None:
        if is_scipy_sparse(matrix) and matrix.format != "csr":
            raise TypeError(f"a sparse matrix must be CSR, not {matrix.format}; pass its tocsr()")
        if not is_scipy_sparse(matrix) and not isinstance(matrix, CsrArrays):
            raise TypeError(
                f"Sparse takes a SciPy CSR matrix, not a {type(matrix).__name__}; make one with "
                "scipy.sparse.csr_array"
            )
        arrays = BorrowedCsr(matrix)
        arrays.require_well_formed()
        self._matrix, self._shape = matrix, (len(arrays.offsets), arrays.width)
        self._stored_dtype, self._may_move = arrays.values.dtype, scipy_may_reorder(matrix)
        self._dense, self._dtype = flag("dense", dense), cast_dtype(self._stored_dtype, dtype)

    def __len__(self) -> int:
        return self._shape[0]

    def __getitem__(self, row: SupportsIndex) -> Any:
        """One row as a dense vector, before any cast."""
        matrix = self._borrow()
        own = matrix.offsets.span(checked_row(row, self), len(matrix.values))
        vector = np.zeros(matrix.width, matrix.values.dtype.numpy)
        np.add.at(vector, matrix.indices.rows(own), matrix.values.rows(own))
        return vector

    def __repr__(self) -> str:
        return f"Sparse({self._stored_dtype}{list(self._shape)})"

    def replace(self, **options: Any) -> "Sparse":
        """A column over the same matrix, with `dense` or `dtype` changed."""
        column = super().replace(**options)
        column._matrix, column._may_move = self._matrix, self._may_move  # SciPy may yet sort it
        return column

    def _borrow(self) -> BorrowedCsr:
        arrays = BorrowedCsr(self._matrix)
        shape = len(arrays.offsets), arrays.width
        if (shape, arrays.values.dtype) != (self._shape, self._stored_dtype):
            raise ValueError(
                f"the matrix of {self!r} has become {arrays.values.dtype}{list(shape)}; "
                "make the column and its loader again"
            )
        return arrays

    def _traits(self) -> dict[str, object]:
        return {"dtype": self._dtype, "width": self._shape[1], "dense": self._dense}

    def _kernels(self, name: str, chunks: Sequence["Sparse"], ragged_before: int) -> list[Kernel]:
        width = self._shape[1]

        def build(context: BuildContext) -> _core.Kernel:
            alive, matrices = context.alive, [chunk._borrow() for chunk in chunks]
            alive.pass_checks += [check for each in matrices for check in each.checks]
            if any(chunk._may_move for chunk in chunks):  # at any time, without the caller knowing
                alive.look_ahead = False
            views = [
                (each.indices.view(alive), each.values.view(alive), each.values.dtype.numpy.kind)
                for each in matrices
            ]
            extents = [(each.offsets, len(each.values)) for each in matrices]
            offsets = chunk_table(f"column {name!r}", extents, alive)
            cast = native_cast(name, [each.values for each in matrices], self._dtype)
            rows = _core.SparseRows(views, offsets, width, cast)
            return _core.Densified(rows) if self._dense else _core.Csr(rows)

        field = Field(name, self._dtype, 2, csr_width=None if self._dense else width)
        return [Kernel([field], build)]

    def _describe(self) -> Description:
        matrix = self._borrow()
        dtype = None if self._dtype == self._stored_dtype else self._dtype.name
        options = {"width": matrix.width, "dense": self._dense, "dtype": dtype}
        arrays = {"values": matrix.values, "indices": matrix.indices, "offsets": matrix.offsets}
        return Description(self._KIND, options, arrays, {"values": "offsets", "indices": "offsets"})

    def _restore(self, options: dict[str, Any], arrays: dict[str, Any]) -> None:
        values, indices = (borrow(arrays[role]).values for role in ("values", "indices"))
        offsets = arrays["offsets"]
        indptr = offsets.array if isinstance(offsets, Offsets) else offsets
        matrix = CsrArrays(values, indices, indptr, (len(indptr) - 1, options["width"]))
        Sparse.__init__(self, matrix, dense=options["dense"], dtype=options["dtype"])

    def _saved(self, rows: Rows) -> Iterator[Description]:
        matrix = self._borrow()
        matrix.require_well_formed()
        # By the width, so that chunks which share a file agree.
        dtype = np.int32 if matrix.width <= np.iinfo(np.int32).max else np.int64
        if matrix.indices.dtype.numpy != dtype and matrix.indices.mapped:
            matrix.require_indices_within()
        for each in super()._saved(rows):
            each.arrays["indices"] = borrow(each.arrays["indices"].values.astype(dtype, copy=False))
            yield each


def dense_row_checks(column: Sparse) -> list[ChangeCheck] | None:
    """Checks that fail once the matrix has other arrays. None unless batches are dense."""
    return column._borrow().checks if column._dense else None
