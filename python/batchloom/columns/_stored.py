"""Each kind of column as named arrays and JSON options, and back."""

from collections.abc import Iterator
from typing import Any

from batchloom.columns._cast import Cast
from batchloom.columns._column import Column, Stored
from batchloom.columns._dense import Dense
from batchloom.columns._graphs import Graphs
from batchloom.columns._images import Images
from batchloom.columns._objects import Objects
from batchloom.columns._ragged import Ragged
from batchloom.columns._sparse import Sparse

_KINDS: tuple[type[Column], ...] = (Dense, Cast, Ragged, Graphs, Images, Objects, Sparse)


def to_stored(column: Column) -> Iterator[Stored]:
    """Its rows, some at a time."""
    return column._stored_pieces()


def from_stored(kind: str, options: dict[str, Any], arrays: dict[str, Any]) -> Any:
    for each in _KINDS:
        if kind == each._KIND:
            return each._from_stored(options, arrays)
    raise ValueError(f"its kind is {kind!r}, which this batchloom does not know")
