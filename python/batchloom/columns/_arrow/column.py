from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom._schema.description import Description
from batchloom._stored import migrate
from batchloom._stored.pickles import pack, unpack
from batchloom.columns._arrow.buffers import BYTES, TEXT, Buffers
from batchloom.columns._arrow.chunks import borrow_chunks
from batchloom.columns._arrow.files import MappedFiles, portable_vectors, restore_vectors
from batchloom.columns._column import Column, restored
from batchloom.columns._copy_rows import copy_rows
from batchloom.columns._dense import Dense
from batchloom.columns._objects import Objects
from batchloom.columns._ragged import Ragged
from batchloom.columns._row_order import RowOrder, shared_order
from batchloom.columns._view import SavedRows, View

_VECTORS = ("values", "offsets", "codes")  # of `Buffers`


class ArrowColumn(View):
    """A column of `from_arrow`: arrays, `Ragged` or `Objects`, in its table's chunks and order.

    Example:
        >>> import pyarrow as pa
        >>> ids = bl.from_arrow(pa.table({"ids": [[5, 9], [7]]}))["ids"]
        >>> ids.lengths.tolist()
        [2, 1]
        >>> loader = bl.Loader({"ids": ids.replace(pad_value=-1)}, bl.Sequential(2))
        >>> next(iter(loader))["ids"].tolist()
        [[5, 9], [7, -1]]
    """

    __slots__ = ("_arrays", "_buffers", "_table_order")

    def __init__(self, buffers: Buffers, order: RowOrder | None, files: MappedFiles) -> None:
        kind = Objects if buffers.dtype in (TEXT, BYTES) else Ragged if buffers.offsets else Dense
        self._borrow(buffers, order, files, kind._KIND, {})

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """A copy, so that a column of numbers or strings can serve as weights or labels."""
        if isinstance(self._chunks[0], Ragged):
            raise TypeError(f"{self!r} is not an array; give it to a Loader as a column")
        if copy is False:
            raise ValueError(f"{self!r} cannot become an array without a copy")
        if isinstance(self._chunks[0], Objects):
            return np.asarray(np.array([self[row] for row in range(len(self))], object), dtype)
        ordered = [each.arrays["values"].values for each in self._in_order()]
        return np.asarray(np.concatenate(ordered), dtype)

    def __repr__(self) -> str:
        values, first = self._arrays[0]["values"], self._chunks[0]
        if isinstance(first, Objects):
            return f"from_arrow({len(self):,} strings)"
        if isinstance(first, Ragged):
            frames = f"{values.dtype}{list(values.shape[1:]) or ''}"
            return f"from_arrow({len(self):,} sequences of {frames})"
        array = f"from_arrow({values.dtype}{[len(self), *values.shape[1:]]})"
        dtype = first._describe().options.get("dtype")
        return f"Cast({array}, {dtype})" if dtype else array

    def __getstate__(self) -> dict[str, Any]:
        for arrays in self._arrays:
            source = arrays["offsets"].source if "offsets" in arrays else arrays["values"]
            source.require_unchanged()
        files, buffers, order = MappedFiles(), self._buffers._asdict(), self._table_order
        buffers.update({name: portable_vectors(buffers[name], files) for name in _VECTORS})
        kind, options, *_ = self._chunks[0]._describe()
        rows = portable_vectors([] if order is None else order.chunks, files)
        return pack(self, {"kind": kind, "options": options, "buffers": buffers, "order": rows})

    def __setstate__(self, state: dict[str, Any]) -> None:
        values = unpack(self, migrate.pickled_arrow_column(state))
        vectors = {name: restore_vectors(values["buffers"][name]) for name in _VECTORS}
        buffers = Buffers(**{**values["buffers"], **vectors})
        rows = restore_vectors(values["order"])
        order = shared_order(rows) if rows else None
        self._borrow(buffers, order, MappedFiles(), values["kind"], values["options"])

    def _borrow(
        self,
        buffers: Buffers,
        order: RowOrder | None,
        files: MappedFiles,
        kind: str,
        options: dict[str, Any],
    ) -> None:
        self._buffers, self._table_order = buffers, order
        self._arrays = borrow_chunks(buffers, files)
        if buffers.codes:  # a dictionary is an order of its entries
            chunks = zip(buffers.codes, buffers.code_starts, strict=True)
            codes = np.concatenate([own.astype(np.int64) + start for own, start in chunks])
            order = RowOrder([codes if order is None else codes[order.rows]])
        super().__init__([restored(Description(kind, options, a)) for a in self._arrays], order)
        if order is not None:
            order.require_within(int(self._starts[-1]))

    def _with_chunks(self, change: Callable[[Any], Column]) -> "ArrowColumn":
        column = self._blank()
        column._arrays, column._buffers = self._arrays, self._buffers
        column._table_order = self._table_order
        View.__init__(column, list(map(change, self._chunks)), self._order)
        return column

    def _in_order(self) -> Iterator[Description]:
        stored = [each for chunk in self._chunks for each in chunk._saved(range(len(chunk)))]
        return iter(stored) if self._order is None else copy_rows(stored, self._order.rows)

    def _saved(self) -> Iterator[SavedRows]:
        yield SavedRows(self._in_order())
