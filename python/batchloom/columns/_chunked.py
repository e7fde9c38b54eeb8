"""A column as a table holds it."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from batchloom._arrays.borrowed import from_portable
from batchloom._schema.fields import Kernel
from batchloom._schema.sizes import Counts, GraphSizes, Sequences
from batchloom._util.checks import integer
from batchloom.columns._coerce import as_column
from batchloom.columns._column import Column
from batchloom.columns._dense import Dense
from batchloom.columns._objects import Objects
from batchloom.columns._row_order import RowOrder, join_orders
from batchloom.columns._string_list import StringList, widest


class ChunkedColumn:
    """Columns of one kind that lie end to end.

    A chunk is one of those, with memory of its own. A part is a run of chunks that a mixture weighs
    as one, and only a `Concat` has any. The caller has checked that the chunks are alike.
    """

    def __init__(self, parts: list[list[Column]], *, has_parts: bool = False) -> None:
        self.parts, self.has_parts = parts, has_parts
        self.chunks = [chunk for part in parts for chunk in part]
        self.part_sizes = [sum(map(len, part)) for part in parts]
        self._rows = integer("the number of rows", sum(self.part_sizes))

    def __len__(self) -> int:
        return self._rows

    def __repr__(self) -> str:
        if len(self.chunks) == 1:
            return repr(self.chunks[0])
        more = f", and {len(self.chunks) - 3:,} more" if len(self.chunks) > 3 else ""
        return f"Concat([{', '.join(map(repr, self.chunks[:3]))}{more}])"

    @property
    def is_ragged(self) -> bool:
        return isinstance(self.pieces[0]._sizes(self.pieces[:1]), Sequences)

    @cached_property
    def pieces(self) -> list[Column]:
        """What the kernels read. A chunk from Arrow has many, and may have an order of its own."""
        return [piece for chunk in self.chunks for piece in chunk._pieces()]

    @property
    def order(self) -> Counts | None:
        """If not None, row r is row `order[r]` of the pieces."""
        return None if self._joined_order is None else self._joined_order.rows

    @cached_property
    def _joined_order(self) -> RowOrder | None:
        return join_orders([(c._row_order(), sum(map(len, c._pieces()))) for c in self.chunks])

    def traits(self) -> tuple[type, dict[str, object]]:
        return type(self.pieces[0]), self.pieces[0]._traits()

    def sizes(self) -> Sequences | GraphSizes | None:
        sizes = self.pieces[0]._sizes(self.pieces)
        return sizes if sizes is None or self.order is None else sizes.subset(self.order)

    def kernels(self, name: str, ragged_before: int) -> list[Kernel]:
        """They count the rows of the pieces: see `order`."""
        return self.pieces[0]._kernels(name, self.pieces, ragged_before)

    def map(self, change: Callable[[Any], Column]) -> "ChunkedColumn":
        """With each chunk changed, and the same parts."""
        parts = [[change(chunk) for chunk in part] for part in self.parts]
        return ChunkedColumn(parts, has_parts=self.has_parts)

    def without_strings(self) -> "ChunkedColumn":
        """For a target whose arrays cannot hold them."""
        if not isinstance(self.chunks[0], StringList):
            return self
        return self.map(lambda chunk: Objects(chunk.strings))

    def for_saving(self) -> "ChunkedColumn":
        """Lists of strings are saved as NumPy batches them."""
        chunks: list[Any] = self.chunks
        if isinstance(chunks[0], StringList):
            dtype = widest(chunks)
            return self.map(lambda chunk: chunk.as_dense(dtype))
        return self

    def portable_parts(self) -> list[list[Any]]:
        """For a pickle, which must name no private class."""
        return [list(map(_portable, part)) for part in self.parts]

    @classmethod
    def from_portable(cls, parts: list[list[Any]], *, has_parts: bool) -> "ChunkedColumn":
        restored = [[as_column(from_portable(chunk)) for chunk in part] for part in parts]
        return cls(restored, has_parts=has_parts)


def _portable(chunk: Column) -> Any:
    if isinstance(chunk, StringList):
        return chunk.strings
    return chunk.source.portable() if type(chunk) is Dense else chunk
