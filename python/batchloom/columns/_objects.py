import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, SupportsIndex

import numpy as np

from batchloom import _core
from batchloom._arrays.dtype import INT64
from batchloom._arrays.keepalive import KeepAlive
from batchloom._arrays.libraries import as_arrow, is_frame, is_series, refuse_dataset
from batchloom._arrays.offsets import chunk_table
from batchloom._arrays.strings import (
    EncodedStrings,
    as_arrow_strings,
    borrow_arrow_strings,
    encode_strings,
)
from batchloom._schema.description import Description
from batchloom._schema.fields import BuildContext, Field, Kernel
from batchloom._schema.shards import Shard
from batchloom.columns._column import Column, checked_row
from batchloom.columns._copy_rows import Rows, copy_rows, rows_by_chunk

# Consecutive rows. Only a chunked Arrow array gives a column more than one such chunk.
_Chunk = tuple[Any, ...] | EncodedStrings


class Objects(Column):
    """Any Python values, such as strings. A batch holds a list of them, whatever the target.

    Args:
        values: One for each row. The list is copied, but batches share the values themselves.
            Arrow's strings stay in its buffers until a batch needs them.

    Example:
        >>> notes = bl.Objects(["a", None, {"b": 1}])
        >>> next(iter(bl.Loader({"notes": notes}, bl.Sequential(3))))
        {'notes': ['a', None, {'b': 1}]}
    """

    __slots__ = ("_chunks",)
    _KIND = "strings"

    def __init__(self, values: Iterable[Any]) -> None:
        self._chunks = _as_chunks(values)

    def __len__(self) -> int:
        return sum(map(len, self._chunks))

    def __getitem__(self, row: SupportsIndex) -> Any:
        """The value in this row."""
        number, first = checked_row(row, self), self._chunks[0]
        if isinstance(first, tuple) and number < len(first):
            return first[number]
        return _ToList("Objects", self._chunks)(np.array([number], np.int64))[0]

    def __repr__(self) -> str:
        return f"Objects({len(self):,} values)"

    def _kernels(self, name: str, chunks: Sequence["Objects"], ragged_before: int) -> list[Kernel]:
        to_list = _ToList(f"column {name!r}", [own for each in chunks for own in each._chunks])

        def build(_: BuildContext, kept: _ToList = to_list) -> _core.Kernel:
            return _core.SourceRows()

        # The garbage collector cannot see into an exporter, and a value may refer to the loader.
        # So the exporter's reference is weak, and `build`, which the loader keeps, has the other.
        return [Kernel([Field(name, INT64, 1, weakref.proxy(to_list))], build)]

    def _describe(self) -> Description:
        own = (c if isinstance(c, tuple) else _arrays_of(c) for c in self._chunks)
        size = sum(len(each.values) for each in self._chunks if isinstance(each, EncodedStrings))
        arrays = {"chunks": dict(enumerate(own))}
        return Description(self._KIND, {}, arrays, shards=[Shard(len(self), size)])

    def _restore(self, options: dict[str, Any], arrays: dict[str, Any]) -> None:
        own = arrays["chunks"].values() if "chunks" in arrays else [arrays]
        self._chunks = [each if isinstance(each, tuple) else EncodedStrings(**each) for each in own]

    def _saved(self, rows: Rows) -> Iterator[Description]:
        for chunk, own in zip(self._chunks, rows_by_chunk(self._chunks, rows), strict=True):
            if isinstance(chunk, tuple):
                chunk, own = encode_strings(chunk, own), range(len(own))
            strings = Description(self._KIND, {}, _arrays_of(chunk), {"values": "offsets"})
            yield from copy_rows([strings], own)


def _arrays_of(strings: EncodedStrings) -> dict[str, Any]:
    return {"values": strings.values, "offsets": strings.offsets, "is_text": strings.is_text}


class _ToList:
    """A function from row numbers to their values. It keeps alive what the native table borrows."""

    def __init__(self, subject: str, chunks: Sequence[_Chunk]) -> None:
        self._table, self._alive = _core.ObjectTable(subject), KeepAlive()
        for chunk in chunks:
            if isinstance(chunk, tuple):
                self._table.add_objects(self._alive.keep(chunk))
            else:
                offsets = chunk_table(subject, [(chunk.offsets, len(chunk.values))], self._alive)
                values, is_text = chunk.values.view(self._alive), chunk.is_text.view(self._alive)
                self._table.add_encoded(values, offsets, is_text)
        self._files = self._alive.guard()

    def __call__(self, rows: Any) -> list[Any]:
        if self._files is None:
            return self._table.take(rows)
        values: list[Any] = self._files.read(lambda: self._table.take(rows))
        return values


def _as_chunks(values: Any) -> list[_Chunk]:
    if isinstance(values, Objects):
        return values._chunks
    strings = as_arrow_strings(values)
    if strings is not None and not strings.null_count:
        from batchloom.columns._arrow.files import watching

        with watching(getattr(strings, "chunks", [strings])):
            return [*borrow_arrow_strings(strings)] or [()]
    if values is not None and as_arrow(values) is values:
        return [tuple(values.to_pylist())]
    if is_series(values) and hasattr(values, "to_arrow"):  # polars, whose lists would be series
        return [tuple(values.to_list())]
    refuse_dataset(values)
    unordered = isinstance(values, (Mapping, set, frozenset))
    if unordered or isinstance(values, (str, bytes)) or is_frame(values) or not np.iterable(values):
        raise TypeError(
            f"Objects takes a list with a value for each row, not a {type(values).__name__}"
        )
    if isinstance(values, np.ndarray) and values.dtype.kind in "SU":
        return [tuple(values.tolist())]  # as str and bytes, not NumPy's subclasses
    return [tuple(values)]
