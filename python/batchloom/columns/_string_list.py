from collections.abc import Sequence
from typing import Any

import numpy as np

from batchloom import _core
from batchloom._arrays.dtype import DType
from batchloom._schema.fields import BuildContext, Field, Kernel
from batchloom.columns._column import Column
from batchloom.columns._dense import Dense


class StringList(Column):
    """A list of strings, or of bytes: NumPy's fixed-width strings, or else `Objects`.

    Users give the list itself, and it is pickled as that. The array, in which every row takes the
    room of the longest, is made only if the target has strings.
    """

    __slots__ = ("strings",)

    def __init__(self, strings: Sequence[Any]) -> None:
        self.strings = tuple(strings)

    def __len__(self) -> int:
        return len(self.strings)

    def __repr__(self) -> str:
        return f"{widest([self])}[{len(self)}]"

    def as_dense(self, dtype: np.dtype[Any] | None = None) -> Dense:
        return Dense(np.array(self.strings, dtype))

    def _traits(self) -> dict[str, object]:
        return {"type of string": "str" if isinstance(self.strings[0], str) else "bytes"}

    def _kernels(
        self, name: str, chunks: Sequence["StringList"], ragged_before: int
    ) -> list[Kernel]:
        dtype = widest(chunks)

        def build(context: BuildContext) -> _core.Kernel:
            return _core.Dense([c.as_dense(dtype).source.view(context.alive) for c in chunks])

        return [Kernel([Field(name, DType(dtype), 1)], build)]


def is_string_list(values: object) -> bool:
    if not (isinstance(values, (list, tuple)) and values and isinstance(values[0], (str, bytes))):
        return False
    types = set(map(type, values))
    return types <= {str, np.str_} or types <= {bytes, np.bytes_}


def widest(chunks: Sequence[StringList]) -> np.dtype[Any]:
    width = max(1, *(max(map(len, chunk.strings)) for chunk in chunks))
    return np.dtype(f"{'U' if isinstance(chunks[0].strings[0], str) else 'S'}{width}")
