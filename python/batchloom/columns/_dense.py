from collections.abc import Sequence

from batchloom import _core
from batchloom._source import Loan, borrow
from batchloom._targets import Field
from batchloom.columns._column import Column


class Dense(Column):
    """Rows of one shape."""

    def __init__(self, values: object) -> None:
        self._source = borrow(values)

    def __len__(self) -> int:
        return self._source.shape[0]

    def __repr__(self) -> str:
        return f"{self._source.dtype}{list(self._source.shape)}"

    def _traits(self) -> dict[str, object]:
        return {"dtype": self._source.dtype, "row shape": self._source.shape[1:]}

    def _fields(self, name: str) -> list[Field]:
        return [Field(name, self._source.dtype, len(self._source.shape))]

    def _gather(self, parts: Sequence["Dense"], loan: Loan) -> _core.Column:
        return _core.Dense([part._source.lend(loan) for part in parts])
