from collections.abc import Sequence
from typing import Any

import numpy as np

from batchloom import _core
from batchloom._arrays import borrow
from batchloom._arrays.csr import BorrowedCsr, CsrArrays, scipy_may_reorder
from batchloom._arrays.keepalive import ChangeCheck
from batchloom._arrays.libraries import is_scipy_sparse
from batchloom._arrays.numbers import number_dtype, require_number
from batchloom._arrays.offsets import chunk_table
from batchloom._schema.fields import BuildContext, Field, Kernel
from batchloom._util.checks import flag
from batchloom.columns._cast import native_cast
from batchloom.columns._column import Column, Stored
from batchloom.columns._ragged import offsets_of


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
        self._set_options(dense, dtype)

    def __len__(self) -> int:
        return self._shape[0]

    def __repr__(self) -> str:
        return f"Sparse({self._stored_dtype}{list(self._shape)})"

    def _set_options(self, dense: bool, dtype: Any) -> None:
        if dtype is not None:
            require_number(self._stored_dtype)
        self._dense = flag("dense", dense)
        self._dtype = self._stored_dtype if dtype is None else number_dtype(dtype)

    def _restore_from(self, model: "Sparse", options: dict[str, Any]) -> None:
        self._matrix, self._shape = model._matrix, model._shape
        self._stored_dtype, self._may_move = model._stored_dtype, model._may_move
        self._set_options(**{"dtype": None, **model._options(), **options})

    def _options(self) -> dict[str, Any]:
        cast = {} if self._dtype == self._stored_dtype else {"dtype": self._dtype.name}
        return {"dense": self._dense, **cast}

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

    def _state(self) -> dict[str, Any]:
        matrix = self._borrow()
        arrays = {"data": matrix.values, "indices": matrix.indices, "indptr": matrix.offsets.source}
        return {"matrix": {**arrays, "shape": self._shape}, **self._options()}

    def _restore(self, values: dict[str, Any]) -> None:
        Sparse.__init__(self, **{**values, "matrix": CsrArrays(**values["matrix"])})

    def _to_stored(self) -> Stored:
        matrix = self._borrow()
        matrix.require_well_formed()
        indices = matrix.indices.values[matrix.used]
        # By the width, so that chunks which share a file agree.
        dtype = np.int32 if matrix.width <= np.iinfo(np.int32).max else np.int64
        if indices.dtype != dtype and matrix.indices.mapped:
            matrix.require_indices_within()
        arrays = {
            "values": borrow(matrix.values.values[matrix.used]),
            "indices": borrow(indices.astype(dtype, copy=False)),
            "lengths": borrow(matrix.offsets.lengths),
        }
        return Stored(self._KIND, {"width": matrix.width, **self._options()}, arrays, version=2)

    @classmethod
    def _from_stored(cls, options: dict[str, Any], arrays: dict[str, Any]) -> "Sparse":
        offsets = offsets_of(arrays["lengths"], arrays["values"])
        shape = len(offsets) - 1, options["width"]
        matrix = CsrArrays(arrays["values"], arrays["indices"], offsets, shape)
        return cls(matrix, dense=options["dense"], dtype=options.get("dtype"))


def dense_row_checks(column: Sparse) -> list[ChangeCheck] | None:
    """For a drop-in: they fail once the matrix has other arrays. None unless batches are dense."""
    return column._borrow().checks if column._dense else None
