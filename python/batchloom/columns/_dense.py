from collections.abc import Sequence
from typing import Any, SupportsIndex

from batchloom import _core
from batchloom._arrays import borrow
from batchloom._arrays.borrowed import BorrowedArray
from batchloom._arrays.dtype import DType
from batchloom._arrays.numbers import cast_dtype
from batchloom._schema.description import Description
from batchloom._schema.fields import BuildContext, Field, Kernel
from batchloom.columns._column import Column, checked_row


class Dense(Column):
    """Rows of one shape. Users give the array itself, or a `Cast` for batches of another dtype."""

    __slots__ = ("_dtype", "_source")
    _KIND = "array"

    def __init__(self, values: object, dtype: Any = None) -> None:
        self._source = borrow(values)
        self._dtype = cast_dtype(self._source.dtype, dtype)

    @property
    def values(self) -> Any:
        """The array or tensor as it is stored, before any cast."""
        return self._source.values

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, row: SupportsIndex) -> Any:
        """One row as it is stored, before any cast."""
        return self._source.rows(checked_row(row, self))

    def __repr__(self) -> str:
        return repr(self._source)

    def _describe(self) -> Description:
        options = {} if type(self) is Dense else {"dtype": self._dtype.name}
        return Description(self._KIND, options, {"values": self._source})

    def _restore(self, options: dict[str, Any], arrays: dict[str, Any]) -> None:
        Dense.__init__(self, arrays["values"], **options)

    def _kernels(self, name: str, chunks: Sequence["Dense"], ragged_before: int) -> list[Kernel]:
        def build(context: BuildContext) -> _core.Kernel:
            sources = [chunk._source for chunk in chunks]
            views = [source.view(context.alive) for source in sources]
            cast = native_cast(name, sources, self._dtype)
            return _core.Dense(views) if cast is None else _core.Cast(views, cast)

        return [Kernel([Field(name, self._dtype, len(self._source.shape))], build)]

    def _traits(self) -> dict[str, object]:
        return {"dtype": self._dtype, "row shape": self._source.shape[1:]}


def native_cast(
    name: str, sources: Sequence[BorrowedArray], dtype: DType
) -> _core.ColumnCast | None:
    """The cast for the kernel of column `name`, or None if a plain copy will do."""
    if all(source.dtype == dtype or source.dtype.name == dtype.name for source in sources):
        return None
    names = [source.dtype.name for source in sources]
    return _core.ColumnCast(f"column {name!r}", names, dtype.name)
