"""Writing Megatron's token files, for tests and benchmarks."""

import struct
from pathlib import Path

import numpy as np

CODES = {"uint8": 1, "int8": 2, "int16": 3, "int32": 4, "int64": 5, "uint16": 8}
_AT_ONCE = 1 << 22


def write_megatron(prefix, lengths, tokens=None, dtype="uint16", *, repeats=1):
    """Of `lengths`, repeated. Without tokens the .bin is a sparse file of zeros."""
    lengths, item = np.asarray(lengths, "<i4"), np.dtype(dtype).itemsize
    count, size = len(lengths) * repeats, int(lengths.sum(dtype=np.int64)) * item
    starts = (np.cumsum(lengths, dtype=np.int64) - lengths) * item
    with Path(f"{prefix}.idx").open("wb") as index:
        index.write(b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, CODES[dtype], count, count + 1))
        for _ in range(repeats):
            index.write(lengths.tobytes())
        for repeat in range(repeats):
            index.write((starts + repeat * size).tobytes())
        if count <= _AT_ONCE:
            index.write(np.arange(count + 1, dtype="<i8").tobytes())
        else:  # GPTDataset reads only the last of the documents' starts, so the rest are a hole
            index.seek(index.tell() + 8 * count)
            index.write(struct.pack("<q", count))
    with Path(f"{prefix}.bin").open("wb") as file:
        if tokens is None:
            file.truncate(size * repeats)
        else:
            file.write(np.asarray(tokens, dtype).tobytes() * repeats)
    return prefix
