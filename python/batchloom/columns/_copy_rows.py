"""Some rows of a column of any kind, copied out of its description."""

import math
from collections.abc import Iterator, Sequence, Sized
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from batchloom import _core
from batchloom._arrays import borrow
from batchloom._arrays.borrowed import BorrowedArray
from batchloom._arrays.keepalive import KeepAlive
from batchloom._arrays.offsets import chunk_table, offsets_of
from batchloom._schema.description import Description
from batchloom._schema.sizes import Counts

Rows = range | Counts  # a range has every row

_COPIED_AT_ONCE = 64 << 20  # bytes


def copy_rows(chunks: Sequence[Description], rows: Rows) -> Iterator[Description]:
    """Copies rows of chunks that lie end to end, into one or more descriptions of bounded size.

    If all rows are wanted, nothing is copied.
    """
    if isinstance(rows, range):
        yield from map(_trimmed, chunks)
        return
    model, alive = chunks[0], KeepAlive()
    lengths = {role: _lengths_of(chunks, role)[rows] for role in set(model.cut_by.values())}
    sources = {role: each for role, each in model.arrays.items() if role not in lengths}
    kernels = [(_kernel(chunks, role, alive), None, ()) for role in sources]
    exporters = [
        _core.Exporter(role, each.dtype.numpy, len(each.shape), None, None, None)
        for role, each in sources.items()
    ]
    maker = _core.BatchMaker(kernels, exporters, alive.owners, True, False, alive.guard())

    sizes = np.full(len(rows), rows.itemsize)
    for role, each in sources.items():
        entry_bytes = each.dtype.numpy.itemsize * math.prod(each.shape[1:])
        sizes += entry_bytes * (lengths[model.cut_by[role]] if role in model.cut_by else 1)
    cuts = np.flatnonzero(np.diff(sizes.cumsum() // _COPIED_AT_ONCE)) + 1
    stored = sum(chunk.rows for chunk in chunks)
    for first, end in pairwise([0, *cuts, len(rows)]):
        empty = [each.array()[:0] for each in sources.values()]
        copies = maker.take(rows[first:end], stored, 0, 0, 0) if end else empty
        arrays: dict[str, Any] = {role: offsets_of(own[first:end]) for role, own in lengths.items()}
        for (role, source), copy in zip(sources.items(), copies, strict=True):
            arrays[role] = BorrowedArray(copy)
            arrays[role].dtype = source.dtype  # which NumPy may lack
        yield model._replace(arrays={role: arrays[role] for role in model.arrays})


def rows_by_chunk(chunks: Sequence[Sized], rows: Rows) -> list[Rows]:
    """Rows that rise, shared out among chunks that lie end to end, and numbered within each."""
    sizes = list(map(len, chunks))
    if isinstance(rows, range):
        return list(map(range, sizes))
    starts = list(accumulate(sizes[:-1], initial=0))
    shares = zip(np.split(rows, rows.searchsorted(starts[1:])), starts, sizes, strict=True)
    return [range(size) if len(own) == size else own - start for own, start, size in shares]


def _lengths_of(chunks: Sequence[Description], role: str) -> Counts:
    own: list[Counts] = [chunk.arrays[role].lengths for chunk in chunks]
    return own[0] if len(own) == 1 else np.concatenate(own)


def _trimmed(chunk: Description) -> Description:
    """The chunk without the values that lie before its first row, or after its last."""
    arrays = dict(chunk.arrays)
    for role, cut_by in chunk.cut_by.items():
        first, last = arrays[cut_by].ends()
        if last - first != len(arrays[role]):
            arrays[role] = borrow(arrays[role].values[first:last])
    return chunk._replace(arrays=arrays)


def _kernel(chunks: Sequence[Description], role: str, alive: KeepAlive) -> _core.Kernel:
    views = [chunk.arrays[role].view(alive) for chunk in chunks]
    if (cut_by := chunks[0].cut_by.get(role)) is None:
        return _core.Dense(views)
    extents = [(chunk.arrays[cut_by], len(chunk.arrays[role])) for chunk in chunks]
    axis = _core.GraphAxis(chunk_table("it", extents, alive), "it", "values", None, 0)
    return _core.Joined(views, "it", axis, None)
