"""The chunks of an Arrow column as arrays that kernels can read, and copies of their rows."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from batchloom import _core
from batchloom._arrays.borrowed import BorrowedArray
from batchloom._arrays.keepalive import KeepAlive
from batchloom._arrays.offsets import Offsets, borrow_offsets, chunk_table, read_only
from batchloom._arrays.vectors import running_offsets
from batchloom._schema.sizes import Counts
from batchloom.columns._arrow.buffers import BITS, BYTES, TEXT, Buffers
from batchloom.columns._arrow.files import MappedFiles
from batchloom.columns._column import joined

_COPIED_AT_ONCE = 64 << 20  # bytes


class Chunk(NamedTuple):
    values: BorrowedArray
    offsets: Offsets | None


def as_chunks(buffers: Buffers, files: MappedFiles) -> list[Chunk]:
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
        offsets = None
        if buffers.offsets:
            given = buffers.offsets[number]
            offsets = borrow_offsets(read_only(given - given[0]) if given[0] else given)
            offsets.require_within(items)
        chunks.append(Chunk(BorrowedArray(values, mapped=files.find(flat) is not None), offsets))
        del watches
    return chunks


def copy_rows(chunks: Sequence[Chunk], rows: Counts) -> Iterator[Chunk]:
    """These rows, in chunks of a bounded size. There is always at least one."""
    alive, model = KeepAlive(), chunks[0].values
    views = [chunk.values.view(alive) for chunk in chunks]
    extents = [(offsets, len(values)) for values, offsets in chunks if offsets is not None]
    kernel: _core.Kernel
    if extents:
        axis = _core.GraphAxis(chunk_table("it", extents, alive), "it", "values", None, 0)
        kernel = _core.Joined(views, "it", axis, None)
        lengths = joined([offsets.lengths for offsets, _ in extents])
    else:
        kernel = _core.Dense(views)
        lengths = np.broadcast_to(np.int64(1), sum(len(chunk.values) for chunk in chunks))
    exporter = _core.Exporter("it", model.dtype.numpy, len(model.shape), None, None, None)
    maker = _core.BatchMaker([(kernel, None)], [exporter], alive.owners, True, False, alive.guard())

    item_bytes = model.dtype.numpy.itemsize * math.prod(model.shape[1:])
    ends = np.cumsum(lengths[rows] * item_bytes + rows.itemsize)
    cuts = np.flatnonzero(np.diff(ends // _COPIED_AT_ONCE)) + 1
    for own in np.split(rows, cuts):
        values = maker.take(own, len(lengths), 0, 0, 0)[0] if len(own) else model.values[:0]
        offsets = read_only(running_offsets("the lengths", lengths[own])) if extents else None
        yield Chunk(BorrowedArray(values), None if offsets is None else borrow_offsets(offsets))
