"""The chunks of an Arrow column as arrays that kernels can read."""

import math
from typing import Any

import numpy as np

from batchloom._arrays.borrowed import BorrowedArray
from batchloom._arrays.offsets import borrow_offsets, read_only
from batchloom.columns._arrow.buffers import BITS, BYTES, TEXT, Buffers
from batchloom.columns._arrow.files import MappedFiles


def borrow_chunks(buffers: Buffers, files: MappedFiles) -> list[dict[str, Any]]:
    """The arrays of each chunk, by their roles in a `Dense`, a `Ragged` or `Objects`."""
    chunks = []
    for number, items in enumerate(buffers.items):
        flat = buffers.values[number]
        # The arrays that are borrowed below find these watches by address, and then hold them.
        watches = [files.watch(each[number]) for each in (buffers.values, buffers.offsets) if each]
        if buffers.dtype == BITS:
            first, count = buffers.skipped_bits[number], items * math.prod(buffers.shape)
            flat = np.unpackbits(flat, bitorder="little")[first : first + count].view(bool)
        elif buffers.dtype not in (TEXT, BYTES):
            flat = flat.astype(buffers.dtype, copy=False)
        values = flat.reshape(items, *buffers.shape)
        if buffers.axes:
            values = values.transpose(0, *(1 + axis for axis in buffers.axes))
        arrays: dict[str, Any] = {
            "values": BorrowedArray(values, mapped=files.find(flat) is not None)
        }
        if buffers.offsets:
            given = buffers.offsets[number]
            arrays["offsets"] = borrow_offsets(read_only(given - given[0]) if given[0] else given)
        if buffers.dtype in (TEXT, BYTES):
            arrays["is_text"] = np.broadcast_to(buffers.dtype == TEXT, len(arrays["offsets"]))
        chunks.append(arrays)
        del watches
    return chunks
