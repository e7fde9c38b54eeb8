from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from batchloom import _core
from batchloom._outline import Outline
from batchloom._source import Loan, borrow
from batchloom._targets import Field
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
        self, name: str, parts: Sequence["Dense"], outline: Outline, loan: Loan
    ) -> list[_core.Column]:
        return [_core.Dense([part.source.lend(loan) for part in parts], None)]


class Picked(Column):
    """Some rows of dense parts that lie end to end, uncopied. It is never a part itself."""

    def __init__(self, parts: Sequence[Dense], rows: NDArray[np.int64]) -> None:
        self._parts = parts
        self._rows = np.ascontiguousarray(rows, np.int64)

    def __len__(self) -> int:
        return len(self._rows)

    def _traits(self) -> dict[str, object]:
        return self._parts[0]._traits()

    def _fields(self, name: str) -> list[Field]:
        return self._parts[0]._fields(name)

    def _kernels(
        self, name: str, parts: Sequence["Picked"], outline: Outline, loan: Loan
    ) -> list[_core.Column]:
        views = [part.source.lend(loan) for part in self._parts]
        return [_core.Dense(views, loan.keep(self._rows))]
