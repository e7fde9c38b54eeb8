from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from batchloom._schema.fields import Kernel
from batchloom.columns._arrow.buffers import BYTES, TEXT, Buffers
from batchloom.columns._arrow.chunks import Chunk, as_chunks, copy_rows
from batchloom.columns._arrow.files import MappedFiles, portable_vectors, restore_vectors
from batchloom.columns._cast import Cast
from batchloom.columns._column import Column, Stored, checked_row, joined
from batchloom.columns._dense import Dense
from batchloom.columns._objects import Objects
from batchloom.columns._ragged import Ragged
from batchloom.columns._row_order import RowOrder, shared_order

_KINDS: dict[str, Any] = {each._KIND: each for each in (Dense, Cast, Ragged, Objects)}
_VECTORS = ("values", "offsets", "codes")  # of `Buffers`


class ArrowColumn(Column):
    """A column of `from_arrow`: arrays, `Ragged` or `Objects`, in its table's chunks and order.

    To a `Concat` it is one chunk, so that the order goes wherever the column does.

    Example:
        >>> import pyarrow as pa
        >>> ids = bl.from_arrow(pa.table({"ids": [[5, 9], [7]]}))["ids"]
        >>> ids.lengths.tolist()
        [2, 1]
        >>> loader = bl.Loader({"ids": ids.replace(pad_value=-1)}, bl.Sequential(2))
        >>> next(iter(loader))["ids"].tolist()
        [[5, 9], [7, -1]]
    """

    __slots__ = ("_buffers", "_chunks", "_own_order", "_own_pieces", "_starts", "_table_order")

    def __init__(self, buffers: Buffers, order: RowOrder | None, files: MappedFiles) -> None:
        self._borrow(buffers, order, files)
        if buffers.dtype in (TEXT, BYTES):
            self._build(Objects, {})
        elif buffers.offsets:
            empty = Ragged(self._chunks[0].values.values[:0], [0])
            self._build(Ragged, empty._options())
        else:
            self._build(Dense, {})

    @property
    def lengths(self) -> NDArray[np.int64]:
        """The length of each row, in a column of lists."""
        if not isinstance(self._own_pieces[0], Ragged):
            raise AttributeError(f"{self!r} has no lengths, since its rows are not lists")
        stored = joined([piece.lengths for piece in self._own_pieces])
        return stored if self._own_order is None else stored[self._own_order.rows]

    def replace(self, **options: Any) -> "ArrowColumn":
        """The same rows with these options changed. For lists they are those of `Ragged`."""
        return self._with_chunks(lambda piece: piece.replace(**options))

    def __len__(self) -> int:
        return int(self._starts[-1]) if self._own_order is None else len(self._own_order.rows)

    def __getitem__(self, row: SupportsIndex) -> Any:
        """One row as it is stored."""
        number = checked_row(row, self)
        stored = number if self._own_order is None else self._own_order.rows[number]
        at = int(self._starts.searchsorted(stored, "right")) - 1
        values, offsets = self._chunks[at]
        rows = values.values if offsets is None else self._own_pieces[at]
        return rows[stored - self._starts[at]]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """A copy, so that a column of numbers can serve as weights, say."""
        if type(self._own_pieces[0]) is not Dense:
            raise TypeError(f"{self!r} is not an array; give it to a Loader as a column")
        if copy is False:
            raise ValueError(f"{self!r} cannot become an array without a copy")
        return np.asarray(np.concatenate([c.values.values for c in self._ordered_chunks()]), dtype)

    def __repr__(self) -> str:
        values, kind = self._chunks[0].values, type(self._own_pieces[0])
        if kind is Objects:
            return f"from_arrow({len(self):,} strings)"
        if kind is Ragged:
            frames = f"{values.dtype}{list(values.shape[1:]) or ''}"
            return f"from_arrow({len(self):,} sequences of {frames})"
        array = f"from_arrow({values.dtype}{[len(self), *values.shape[1:]]})"
        return array if kind is Dense else f"Cast({array}, {self._options()['dtype']})"

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle must name no private class, so `from_arrow` takes this column's state."""
        from batchloom.columns._arrow.convert import from_arrow

        return from_arrow, ({"column": self.__getstate__()},)

    def _borrow(self, buffers: Buffers, order: RowOrder | None, files: MappedFiles) -> None:
        self._buffers, self._table_order, self._own_order = buffers, order, order
        self._chunks = as_chunks(buffers, files)
        rows = [len(values if offsets is None else offsets) for values, offsets in self._chunks]
        self._starts = np.cumsum([0, *rows])
        if buffers.codes:  # a dictionary is an order of its entries
            runs = zip(buffers.codes, buffers.code_starts, strict=True)
            codes = np.concatenate([own.astype(np.int64) + start for own, start in runs])
            self._own_order = RowOrder([codes if order is None else codes[order.rows]])
        if self._own_order is not None:
            self._own_order.require_within(int(self._starts[-1]))

    def _build(self, kind: type[Column], options: dict[str, Any]) -> None:
        self._own_pieces: list[Any] = [self._piece(c, kind, options) for c in self._chunks]

    def _piece(self, chunk: Chunk, kind: type[Column], options: dict[str, Any]) -> Column:
        state: dict[str, Any] = {"values": chunk.values, **options}
        if chunk.offsets is not None:
            state["offsets"] = chunk.offsets.array
            if kind is Objects:
                is_text = np.broadcast_to(self._buffers.dtype == TEXT, len(chunk.offsets))
                state = {"runs": {0: {**state, "values": chunk.values.values, "is_text": is_text}}}
        piece = kind.__new__(kind)
        piece._restore(state)
        return piece

    def _options(self) -> dict[str, Any]:
        return _options_of(self._own_pieces[0])

    def _ordered_chunks(self) -> Iterator[Chunk]:
        order = self._own_order
        return iter(self._chunks) if order is None else copy_rows(self._chunks, order.rows)

    def _pieces(self) -> Sequence[Column]:
        return self._own_pieces

    def _row_order(self) -> RowOrder | None:
        return self._own_order

    def _stored_pieces(self) -> Iterator[Stored]:
        kind, options = type(self._own_pieces[0]), self._options()
        return (self._piece(chunk, kind, options)._to_stored() for chunk in self._ordered_chunks())

    def _with_chunks(self, change: Callable[[Any], Column]) -> "ArrowColumn":
        """`change` keeps a piece's memory, so the first piece tells what becomes of all."""
        model = change(self._own_pieces[0])
        if model is self._own_pieces[0]:
            return self
        column = object.__new__(type(self))
        vars(column).update(vars(self))
        for name in ArrowColumn.__slots__:
            setattr(column, name, getattr(self, name))
        column._build(type(model), _options_of(model))
        return column

    def _traits(self) -> dict[str, object]:
        return self._pieces()[0]._traits()

    def _kernels(self, name: str, chunks: Sequence[Any], ragged_before: int) -> list[Kernel]:
        raise NotImplementedError("a ChunkedColumn asks the pieces")

    def _sizes(self, chunks: Sequence[Any]) -> None:
        raise NotImplementedError("a ChunkedColumn asks the pieces")

    def _state(self) -> dict[str, Any]:
        for values, offsets in self._chunks:
            (values if offsets is None else offsets.source).require_unchanged()
        files, buffers, order = MappedFiles(), self._buffers._asdict(), self._table_order
        buffers.update({name: portable_vectors(buffers[name], files) for name in _VECTORS})
        state = {"kind": self._pieces()[0]._KIND, "options": self._options(), "buffers": buffers}
        runs = [] if order is None else order.runs
        return {**state, "order": portable_vectors(runs, files)}

    def _restore(self, values: dict[str, Any]) -> None:
        vectors = {name: restore_vectors(values["buffers"][name]) for name in _VECTORS}
        runs = restore_vectors(values["order"])
        buffers = Buffers(**{**values["buffers"], **vectors})
        self._borrow(buffers, shared_order(runs) if runs else None, MappedFiles())
        self._build(_KINDS[values["kind"]], values["options"])


def _options_of(piece: Column) -> dict[str, Any]:
    return piece._options() if isinstance(piece, (Cast, Ragged)) else {}


def from_pickle(given: Mapping[Any, Any]) -> ArrowColumn | None:
    """If this is what `ArrowColumn.__reduce__` gives to `from_arrow`."""
    if not (isinstance(given.get("column"), dict) and "version" in given["column"]):
        return None
    column = ArrowColumn.__new__(ArrowColumn)
    column.__setstate__(given["column"])
    return column
