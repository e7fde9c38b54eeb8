"""How an index becomes a row of a table. C++ follows a route anew for each batch.

So an edit of a Subset's indices shows at once, and nothing here grows with a dataset's length.
cpp/bindings/torch/route.cpp reads the fields by position, and tells the three apart by the last.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from batchloom._arrays.keepalive import ChangeCheck
from batchloom.torch._row_numbers import ANY_TYPE


class Direct(NamedTuple):
    """The index is the row. The dataset itself has to make a batch with any other index."""

    rows: int
    types: int = ANY_TYPE  # of index, as bits
    from_end: bool = True  # whether -1 is the last row
    kind: int = 0


class Lookup(NamedTuple):
    """A Subset."""

    indices: Callable[[], Any]
    inner: "Route"
    kind: int = 1


class PartRoute(NamedTuple):
    route: "Route"
    first_row: int
    checks: tuple[ChangeCheck, ...]  # for the batches that reach it


class Concatenation(NamedTuple):
    """A ConcatDataset."""

    ends: Callable[[], Any]
    parts: tuple[PartRoute, ...]
    kind: int = 2


Route = Direct | Lookup | Concatenation
