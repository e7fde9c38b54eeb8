"""A batch of sparse rows, from the kernel's one buffer to the target's CSR type."""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom import _core
from batchloom._batcher.targets.target import Target
from batchloom._schema.fields import Field

_HEADER = struct.Struct("6q")  # `Csr::Header`
_INDEX_DTYPES: dict[int, np.dtype[Any]] = {4: np.dtype(np.int32), 8: np.dtype(np.int64)}


def csr_exporter(field: Field, width: int, target: Target) -> _core.Exporter:
    make, dtype = target.csr_maker(field), field.dtype.numpy

    def convert(buffer: NDArray[np.uint8]) -> Any:
        rows, entries, index_bytes, offsets_at, indices_at, values_at = _HEADER.unpack_from(
            buffer.data
        )
        index = _INDEX_DTYPES[index_bytes]
        return make(
            np.ndarray(entries, dtype, buffer, values_at),
            np.ndarray(entries, index, buffer, indices_at),
            np.ndarray(rows + 1, index, buffer, offsets_at),
            (rows, width),
        )

    return _core.Exporter(field.name, np.dtype(np.uint8), 1, None, convert, None)
