from collections.abc import Sequence
from typing import Any

from batchloom import _core
from batchloom._arrays import borrow
from batchloom._schema.fields import BuildContext, Field, Kernel
from batchloom.columns._column import Column, Stored


class Dense(Column):
    """Rows of one shape. Users give the array itself, and it is pickled as that."""

    __slots__ = ("source",)
    _KIND = "array"

    def __init__(self, values: object) -> None:
        self.source = borrow(values)

    def __len__(self) -> int:
        return len(self.source)

    def __repr__(self) -> str:
        return repr(self.source)

    def _traits(self) -> dict[str, object]:
        return {"dtype": self.source.dtype, "row shape": self.source.shape[1:]}

    def _kernels(self, name: str, chunks: Sequence["Dense"], ragged_before: int) -> list[Kernel]:
        def build(context: BuildContext) -> _core.Kernel:
            return _core.Dense([chunk.source.view(context.alive) for chunk in chunks])

        return [Kernel([Field(name, self.source.dtype, len(self.source.shape))], build)]

    def _restore(self, values: dict[str, Any]) -> None:
        Dense.__init__(self, **values)

    def _upgrade(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {"values": fields.pop("source")}

    def _to_stored(self) -> Stored:
        return Stored(self._KIND, {}, {"values": self.source})

    @classmethod
    def _from_stored(cls, options: dict[str, Any], arrays: dict[str, Any]) -> Any:
        return arrays["values"]
