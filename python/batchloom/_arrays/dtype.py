"""Element types, including those that only torch has."""

from typing import Any, NamedTuple

import numpy as np


class DType(NamedTuple):
    """A NumPy dtype in native byte order, or a torch dtype that travels in one of its size."""

    numpy: np.dtype[Any]
    torch_only: str | None = None

    @property
    def name(self) -> str:
        return self.torch_only or self.numpy.name

    def __str__(self) -> str:
        return f"torch.{self.torch_only}" if self.torch_only else str(self.numpy)


BOOL = DType(np.dtype(np.bool_))
INT32 = DType(np.dtype(np.int32))
INT64 = DType(np.dtype(np.int64))


def swapped_fields(dtype: np.dtype[Any], offset: int = 0) -> list[tuple[int, int]]:
    """The offset and size of each number in an item that is not in native byte order."""
    if dtype.names is not None and dtype.fields is not None:
        fields = (dtype.fields[name] for name in dtype.names)
        # A set, because the fields of a union overlap and must be swapped once.
        return sorted({each for f in fields for each in swapped_fields(f[0], offset + f[1])})
    if dtype.subdtype is not None:
        element = dtype.subdtype[0]
        starts = range(offset, offset + dtype.itemsize, max(element.itemsize, 1))
        return [each for start in starts for each in swapped_fields(element, start)]
    if dtype.isnative:
        return []
    size = {"c": dtype.itemsize // 2, "U": 4}.get(dtype.kind, dtype.itemsize)
    return [(start, size) for start in range(offset, offset + dtype.itemsize, size)]
