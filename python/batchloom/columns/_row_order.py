"""An order in which a column gives the rows that it stores."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom._arrays.offsets import read_only
from batchloom._arrays.vectors import copy_vector
from batchloom._schema.sizes import Counts

# Columns with one order share its array, so that a batch looks each row up once for all of them.
_shared: "weakref.WeakValueDictionary[object, RowOrder]" = weakref.WeakValueDictionary()


class RowOrder:
    """Row r of a column is its stored row `rows[r]`.

    Args:
        chunks: Vectors of integers that lie end to end, and that nobody will change.
    """

    def __init__(self, chunks: Sequence[NDArray[Any]]) -> None:
        self.chunks = chunks
        whole = len(chunks) == 1 and chunks[0].dtype == np.int64 and chunks[0].flags.aligned
        rows = chunks[0] if whole else np.concatenate(chunks, dtype=np.int64, casting="unsafe")
        self.rows: NDArray[np.int64] = read_only(rows)
        self._least, self._greatest = rows.min(initial=0), rows.max(initial=-1)

    def require_within(self, stored: int) -> None:
        """Refuses a row outside the stored ones, since kernels trust an order."""
        if self._least < 0 or self._greatest >= stored:
            row = int(np.argmax((self.rows < 0) | (self.rows >= stored)))
            raise ValueError(
                f"row {row:,} refers to entry {self.rows[row]:,}, but there are {stored:,}; "
                "the table is damaged, so make it again"
            )


def shared_order(chunks: Sequence[NDArray[Any]]) -> RowOrder:
    key = tuple((chunk.ctypes.data, len(chunk), chunk.dtype) for chunk in chunks)
    return _shared.get(key) or _shared.setdefault(key, RowOrder(chunks))


def equal_order(rows: Counts) -> RowOrder:
    """An order of these rows, which nobody will change: one that exists, if it has the same."""
    import zlib

    known = _shared.setdefault((len(rows), zlib.crc32(rows.data)), order := RowOrder([rows]))
    return known if known is order or np.array_equal(known.rows, rows) else order


def join_orders(parts: Sequence[tuple[RowOrder | None, int]]) -> RowOrder | None:
    """The order of columns end to end, from each one's order, if any, and its stored rows."""
    if len(parts) == 1 or not any(order for order, _ in parts):
        return parts[0][0]
    if (joined := _shared.get(tuple(parts))) is None:
        chunks, start = [], 0
        for order, stored in parts:
            chunks.append(start + (np.arange(stored) if order is None else order.rows))
            start += stored
        joined = _shared[tuple(parts)] = RowOrder([np.concatenate(chunks)])
    return joined


def checked_rows(rows: Any, count: int) -> Counts:
    """Row numbers, a slice, or a mask with a flag for each row, as a private array of numbers."""
    if isinstance(rows, (slice, range)):
        span = range(count)[rows] if isinstance(rows, slice) else rows
        for end in (*span[:1], *span[-1:]):  # before it takes any memory
            _require_inside(end, "it has", count)
        return np.arange(span.start, span.stop, span.step, dtype=np.int64)
    given = copy_vector("rows", rows, "biu", "integers or a mask")
    if given.dtype.kind == "b":
        if len(given) != count:
            raise ValueError(f"rows is a mask of {len(given):,} flags, for {count:,} rows")
        return np.flatnonzero(given)
    for at in (given.argmin(), given.argmax()) if given.size else ():
        _require_inside(int(given[at]), f"rows[{at}] is", count)
    return given.astype(np.int64, copy=False)


def _require_inside(row: int, subject: str, count: int) -> None:
    if not 0 <= row < count:
        raise IndexError(
            f"rows must be from 0 to {count - 1:,}, as in the data, but {subject} {row}"
        )
