"""Columns whose rows are those of other columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, SupportsIndex, TypeVar

import numpy as np
from numpy.typing import NDArray

from batchloom._schema.description import Description
from batchloom._schema.sizes import Counts, Sequences
from batchloom.columns._column import Column, checked_row
from batchloom.columns._row_order import RowOrder

_Self = TypeVar("_Self", bound="View")


class SavedRows(NamedTuple):
    """Consecutive rows of a column, as `save` writes them."""

    stored: Iterator[Description]
    order: Counts | None = None  # which stored row each is, unless they are all, as they lie


class View(ABC):
    """Chunks of one kind that lie end to end, and the order in which it gives their rows."""

    __slots__ = ("__dict__", "__weakref__", "_chunks", "_order", "_starts")

    def __init__(self, chunks: Sequence[Column], order: RowOrder | None) -> None:
        self._chunks, self._order = chunks, order
        self._starts = np.fromiter(accumulate(map(len, chunks), initial=0), np.int64)

    @property
    def lengths(self) -> NDArray[np.int64]:
        """The length of each row, if the rows are sequences."""
        sizes = self._chunks[0]._sizes(self._chunks)
        if not isinstance(sizes, Sequences):
            raise AttributeError(f"{self!r} has no lengths, since its rows are not lists")
        return sizes.lengths.view() if self._order is None else sizes.lengths[self._order.rows]

    def __len__(self) -> int:
        """The number of rows."""
        return int(self._starts[-1]) if self._order is None else len(self._order.rows)

    def __getitem__(self, row: SupportsIndex) -> Any:
        """One row as it is stored."""
        number = checked_row(row, self)
        stored = number if self._order is None else int(self._order.rows[number])
        at = int(self._starts.searchsorted(stored, "right")) - 1
        return self._chunks[at][stored - self._starts[at]]

    def replace(self: _Self, **options: Any) -> _Self:
        """The same rows, with these options of their column changed."""
        return self._with_chunks(lambda chunk: chunk.replace(**options))

    @abstractmethod
    def _with_chunks(self: _Self, change: Callable[[Any], Column]) -> _Self:
        """The same view of what `change` makes of each chunk."""

    @abstractmethod
    def _saved(self) -> Iterator[SavedRows]:
        """All its rows, as `save` writes them."""

    def _blank(self: _Self) -> _Self:
        """An object of its class that has only the attributes which a user gave it."""
        view = object.__new__(type(self))
        vars(view).update(vars(self))
        return view


def chunks_of(column: Column | View) -> Sequence[Column]:
    return column._chunks if isinstance(column, View) else (column,)


def order_of(column: Column | View) -> RowOrder | None:
    return column._order if isinstance(column, View) else None


def with_chunks(column: Column | View, change: Callable[[Any], Column]) -> Column | View:
    return column._with_chunks(change) if isinstance(column, View) else change(column)


def saved_rows(column: Column | View) -> Iterator[SavedRows]:
    if isinstance(column, View):
        return column._saved()
    return iter([SavedRows(column._saved(range(len(column))))])
