"""A column as a table holds it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from batchloom._arrays.borrowed import from_portable
from batchloom._schema.description import Description
from batchloom._schema.fields import Kernel
from batchloom._schema.sizes import Counts, GraphSizes, Sequences
from batchloom._util.checks import integer
from batchloom.columns._coerce import as_column
from batchloom.columns._column import Column
from batchloom.columns._copy_rows import copy_rows
from batchloom.columns._dense import Dense
from batchloom.columns._row_order import join_orders
from batchloom.columns._view import SavedRows, View, chunks_of, order_of, saved_rows, with_chunks


class ChunkedColumn(View):
    """Parts that lie end to end, and that the caller has found alike.

    `has_parts` says whether a mixture may weigh them, as it may those of a `Concat`.
    """

    __slots__ = ("has_parts", "part_sizes", "parts")

    def __init__(self, parts: Sequence[Column | View], *, has_parts: bool = False) -> None:
        self.parts, self.has_parts = parts, has_parts
        self.part_sizes = list(map(len, parts))
        integer("the number of rows", sum(self.part_sizes))
        order = None
        if any(map(order_of, parts)):
            order = join_orders([(order_of(p), sum(map(len, chunks_of(p)))) for p in parts])
        super().__init__([chunk for part in parts for chunk in chunks_of(part)], order)

    def __repr__(self) -> str:
        if len(self.parts) == 1:
            return repr(self.parts[0])
        more = f", and {len(self.parts) - 3:,} more" if len(self.parts) > 3 else ""
        return f"Concat([{', '.join(map(repr, self.parts[:3]))}{more}])"

    @property
    def chunks(self) -> Sequence[Column]:
        """The columns that store its rows, which are what kernels read."""
        return self._chunks

    @property
    def order(self) -> Counts | None:
        """The row of the chunks that each row is, or None if it has all of them as they lie."""
        return None if self._order is None else self._order.rows

    @property
    def is_ragged(self) -> bool:
        return isinstance(self._chunks[0]._sizes(self._chunks[:1]), Sequences)

    def traits(self) -> tuple[object, dict[str, object]]:
        """What is equal for columns that can lie end to end."""
        return traits_of(self)

    def sizes(self) -> Sequences | GraphSizes | None:
        sizes = self._chunks[0]._sizes(self._chunks)
        return sizes if sizes is None or self.order is None else sizes.subset(self.order)

    def kernels(self, name: str, ragged_before: int) -> list[Kernel]:
        """The column's kernels, which count the rows of the chunks: see `order`."""
        return self._chunks[0]._kernels(name, self._chunks, ragged_before)

    def map(self, change: Callable[[Any], Column]) -> "ChunkedColumn":
        """The same parts and order, with each chunk changed."""
        parts = [with_chunks(part, change) for part in self.parts]
        return ChunkedColumn(parts, has_parts=self.has_parts)

    def stored(self) -> Iterator[Description]:
        """All its rows in order, some at a time, as the arrays that `save` would write."""
        for stored, order in self._saved():
            yield from stored if order is None else copy_rows(list(stored), order)

    _with_chunks = map

    def _saved(self) -> Iterator[SavedRows]:
        return (rows for part in self.parts for rows in saved_rows(part))


def traits_of(column: Column | View) -> tuple[object, dict[str, object]]:
    """A column's kind and its traits. Classes that have the same kernels are of one kind."""
    first = chunks_of(column)[0]
    return type(first)._kernels, first._traits()


def portable_column(column: Column | View) -> Any:
    """What to pickle in a column's place, since a pickle must name no private class."""
    if isinstance(column, ChunkedColumn):
        return list(map(portable_column, column.parts))
    return column._source.portable() if type(column) is Dense else column


def restore_column(portable: Any, *, has_parts: bool = False) -> Any:
    """The inverse of `portable_column`."""
    if isinstance(portable, list):
        return ChunkedColumn(list(map(restore_column, portable)), has_parts=has_parts)
    return as_column(from_portable(portable))
