from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from batchloom._stored.pickles import pack, unpack
from batchloom._util.checks import naming
from batchloom.columns._chunked import portable_column, restore_column
from batchloom.columns._coerce import as_column
from batchloom.columns._column import Column
from batchloom.columns._copy_rows import rows_by_chunk
from batchloom.columns._row_order import RowOrder, checked_rows, equal_order
from batchloom.columns._view import SavedRows, View, chunks_of, order_of, with_chunks


class Take(View):
    """A column whose row i is `column[rows[i]]`, with no copy of the column.

    It looks up a side table, such as the features of each rating's film or the picture of each
    caption. A batch has the keys that `column` would give, and plans see the sizes of the rows that
    are taken. `save` writes each of those once, however often it is taken.

    Args:
        column: An array, a tensor, a list or any of the column classes.
        rows: Numbers of its rows, in any order and with repeats; or a slice, or a mask with a flag
            for each row. They are copied, and columns that take the same rows share the copy.

    Example:
        >>> titles = bl.Ragged.from_list([[7], [8, 9]])
        >>> data = {"rating": [5, 3, 4], "title": bl.Take(titles, [1, 1, 0])}
        >>> next(iter(bl.Loader(data, bl.Sequential(3))))["title"].tolist()
        [[8, 9], [8, 9], [7, 0]]
    """

    __slots__ = ("_column", "_rows")

    def __init__(self, column: Any, rows: Any) -> None:
        with naming("the column of Take"):
            column = as_column(column)
        self._take(column, equal_order(checked_rows(rows, len(column))))

    def __repr__(self) -> str:
        return f"Take({self._column!r}, {len(self):,} rows)"

    def __getstate__(self) -> dict[str, Any]:
        return pack(self, {"column": portable_column(self._column), "rows": self._rows.rows})

    def __setstate__(self, state: dict[str, Any]) -> None:
        values = unpack(self, state)
        Take.__init__(self, restore_column(values["column"]), values["rows"])

    def _take(self, column: Column | View, rows: RowOrder) -> None:
        self._column, self._rows, inner = column, rows, order_of(column)
        order = rows if inner is None else equal_order(inner.rows[rows.rows])
        View.__init__(self, chunks_of(column), order)

    def _with_chunks(self, change: Callable[[Any], Column]) -> "Take":
        take = self._blank()
        take._take(with_chunks(self._column, change), self._rows)
        return take

    def _saved(self) -> Iterator[SavedRows]:
        taken = (self._order or self._rows).rows
        used, order = np.unique(taken, return_inverse=True)
        shares = zip(self._chunks, rows_by_chunk(self._chunks, used), strict=True)
        stored = (each for chunk, rows in shares for each in chunk._saved(rows))
        yield SavedRows(stored, None if np.array_equal(used, taken) else order)
