"""A worker's end: pickles a batch, but leaves the memory of its tensors and arrays out."""

import io
import os
import secrets
import sys
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from multiprocessing.reduction import DupFd, ForkingPickler
from typing import Any

import numpy as np

from batchloom import _core
from batchloom._measure.meter import Meter, Reading
from batchloom._measure.stages import TRANSFER
from batchloom._workers.inbox import Block, array_in, copy_of_array_in, open_parcel

_LARGE_PICKLE = 32 << 10  # half of a pipe, past which its writer may have to wait for its reader


class Parcel:
    """A batch on its way. It must be pickled once, and unpickled in the process of its inbox."""

    def __init__(self, *contents: object) -> None:
        self._contents = contents
        self.note: object = None  # for the inbox's `read_note`
        self.reading: Reading | None = None  # for its meter

    def __reduce__(self) -> tuple[Any, ...]:
        return open_parcel, (*self._contents, self.note, self.reading)


class Outbox:
    """Makes parcels for the `Inbox` with this address.

    Args:
        batches_kept: For how many idle batches it keeps memory.
        shares_arrays: Whether NumPy arrays arrive in the shared memory, as tensors do. Otherwise
            they arrive as private copies, as they do from torch's workers.
        meter: Times the making and packing of each batch, and sends that along.
    """

    def __init__(
        self,
        address: int,
        batches_kept: int,
        *,
        shares_arrays: bool = False,
        meter: Meter | None = None,
    ) -> None:
        self._address, self._sender = address, (os.getpid(), secrets.randbits(62))
        self._pool = _core.SharedPool(batches_kept)
        self._shares_arrays, self._meter = shares_arrays, meter

    def serve_this_process(self) -> None:
        """Has batches made in the shared buffers from the start, which saves a copy."""
        self._pool.serve_all_pools()
        if not {"MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"} & os.environ.keys():
            _core.keep_heap()
        if sys.modules.get("torch"):
            _tensors().serve_torch(self._pool)

    def pack(self, make: Callable[[], Any]) -> Parcel:
        """Takes the batch from `make`, so that no caller keeps it alive."""
        if (meter := self._meter) is None:
            return self._pack(make)
        parcel = meter.run(TRANSFER, self._pack, partial(meter.batch, make))
        parcel.reading = meter.take()
        return parcel

    def _pack(self, make: Callable[[], Any]) -> Parcel:
        memories: list[Any] = []  # storages, and arrays of bytes
        descriptors: dict[int, Any] = {}
        try:
            batch, pickled = make(), io.BytesIO()
            self._pickler(pickled, memories).dump(batch)
            del batch
            blocks = [self._block(each, descriptors) for each in memories]
            body: Block = pickled.getvalue()
            if pickled.tell() >= _LARGE_PICKLE:
                body = self._lent_copy(descriptors, pickled.getbuffer()) or body
            return Parcel(self._address, self._sender, descriptors, blocks, body)
        finally:
            self._pool.end_batch()

    def _pickler(self, file: io.BytesIO, memories: list[Any]) -> ForkingPickler:
        """A pickler like a queue's, which leaves what is large in `memories`."""
        pickler = ForkingPickler(file)
        table: Any = pickler.dispatch_table
        table.setdefault(np.ndarray, partial(self._reduce_array, memories))
        if sys.modules.get("torch"):
            _tensors().Reducers(memories).join(table)
        return pickler

    def _reduce_array(self, memories: list[Any], array: Any) -> Any:
        plain = array.dtype.kind in "biufc" and array.dtype.isnative
        if not plain or array.nbytes < _core.least_shared_bytes:
            return array.__reduce__()
        if self._shares_arrays and array.flags.c_contiguous:
            memories.append(array.reshape(-1).view(np.uint8))
            return array_in, (len(memories) - 1, array.dtype, array.shape)
        if (memory := self._pool.empty(array.nbytes)) is None:
            return array.__reduce__()
        order: Any = "F" if array.flags.fnc else "C"
        np.ndarray(array.shape, array.dtype, memory, order=order)[...] = array
        memories.append(memory)
        return copy_of_array_in, (len(memories) - 1, array.dtype, array.shape, order)

    def _block(self, memory: Any, descriptors: dict[int, Any]) -> Block:
        """Where the parent finds this memory."""
        if type(memory) is not np.ndarray:
            return _tensors().block_of(memory, self._pool, partial(self._lend, descriptors))
        lent = self._lend(descriptors, memory.ctypes.data, memory.size)
        return lent or self._lent_copy(descriptors, memory.data) or memory.tobytes()

    def _lent_copy(self, descriptors: dict[int, Any], source: memoryview) -> Block:
        if (copy := self._pool.empty(len(source))) is None:
            return None
        copy.data[:] = source
        return self._lend(descriptors, copy.ctypes.data, copy.size)

    def _lend(self, descriptors: dict[int, Any], address: int, size: int) -> Block:
        if (ticket := self._pool.lend(address)) is None:
            return None
        segment, offset, descriptor = ticket
        if descriptor >= 0 and segment not in descriptors:
            descriptors[segment] = DupFd(descriptor)
        return segment, offset, size


@cache
def _tensors() -> Any:
    return import_module("batchloom._workers.tensors")  # which imports torch
