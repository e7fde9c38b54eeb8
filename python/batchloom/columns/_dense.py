from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from batchloom import _core
from batchloom._arrays import borrow
from batchloom._arrays.keepalive import KeepAlive
from batchloom._schema.fields import Field
from batchloom._schema.sizes import DataSizes
from batchloom.columns._column import Column


class Dense(Column):
    """Rows of one shape."""

    def __init__(self, values: object) -> None:
        self.source = borrow(values)

    def __len__(self) -> int:
        return len(self.source)

    def __repr__(self) -> str:
        return repr(self.source)

    def _traits(self) -> dict[str, object]:
        return {"dtype": self.source.dtype, "row shape": self.source.shape[1:]}

    def _fields(self, name: str) -> list[Field]:
        return [Field(name, self.source.dtype, len(self.source.shape))]

    def _kernels(
        self, name: str, parts: Sequence["Dense"], data_sizes: DataSizes, alive: KeepAlive
    ) -> list[_core.Kernel]:
        return [_core.Dense([part.source.view(alive) for part in parts], None)]


class Picked(Column):
    """Some rows, or all, of dense parts that lie end to end. It is never a part itself."""

    def __init__(self, parts: Sequence[Dense], rows: NDArray[np.int64] | None = None) -> None:
        self._parts = parts
        self._rows = None if rows is None else np.ascontiguousarray(rows, np.int64)
        self._stored = sum(map(len, parts))

    @staticmethod
    def concat(columns: Sequence["Picked"]) -> "Picked":
        """The columns, which must have the same traits, end to end."""
        parts = [part for column in columns for part in column._parts]
        if all(column._rows is None for column in columns):
            return Picked(parts)
        starts = accumulate((column._stored for column in columns), initial=0)
        rows = [start + column._every_row() for start, column in zip(starts, columns, strict=False)]
        return Picked(parts, np.concatenate(rows))

    def pick(self, rows: NDArray[np.int64]) -> "Picked":
        """Of these rows, which the caller has checked."""
        return Picked(self._parts, rows if self._rows is None else self._rows[rows])

    def __len__(self) -> int:
        return self._stored if self._rows is None else len(self._rows)

    def _every_row(self) -> NDArray[np.int64]:
        return np.arange(self._stored) if self._rows is None else self._rows

    def _traits(self) -> dict[str, object]:
        return self._parts[0]._traits()

    def _fields(self, name: str) -> list[Field]:
        return self._parts[0]._fields(name)

    def _kernels(
        self, name: str, parts: Sequence["Picked"], data_sizes: DataSizes, alive: KeepAlive
    ) -> list[_core.Kernel]:
        views = [part.source.view(alive) for part in self._parts]
        return [_core.Dense(views, alive.keep(self._rows))]
