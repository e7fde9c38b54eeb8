"""A loader's `data` and `rows`, as one table."""

from typing import Any

import numpy as np

from batchloom._arrays.vectors import copy_vector
from batchloom._schema.sizes import Counts
from batchloom._util.checks import naming
from batchloom.columns._concat import Concat
from batchloom.columns._table import Table


def table_of(data: Any) -> Table:
    """Of named columns, or of a list of such tables, each of which is then one part."""
    if not isinstance(data, (list, tuple)):
        return Table(data)
    if not data:
        raise ValueError("data must hold at least one table")
    tables = []
    for number, each in enumerate(data):
        with naming(f"table {number}"):
            tables.append(Table(each))
            if tables[-1].columns.keys() != tables[0].columns.keys():
                ours, theirs = list(tables[-1].columns), list(tables[0].columns)
                raise ValueError(f"its columns are {ours}, but those of table 0 are {theirs}")
    columns = {}
    for name in tables[0].columns:
        with naming(f"column {name!r}"):
            columns[name] = Concat([table.columns[name] for table in tables])
    return Table(columns)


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
