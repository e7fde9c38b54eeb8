"""A worker's end: pickles a batch, but leaves the memory of its tensors and arrays out."""

import ctypes
import io
import os
import secrets
from collections.abc import Callable
from multiprocessing.reduction import DupFd, ForkingPickler
from typing import Any

import numpy as np
import torch
from torch.multiprocessing.reductions import reduce_storage, reduce_tensor

from batchloom import _core
from batchloom._workers.inbox import Block, array_in, open_parcel, storage_in, tensor_in

_LEAST = _core.least_shared_bytes
_LARGE_PICKLE = 32 << 10  # half of a pipe, past which its writer may have to wait for its reader


class Parcel:
    """A batch on its way. It must be pickled once, and unpickled in the process of its inbox."""

    def __init__(self, *contents: object) -> None:
        self._contents = contents
        self.note: object = None  # for the inbox's `read_note`

    def __reduce__(self) -> tuple[Any, ...]:
        return open_parcel, (*self._contents, self.note)


class Outbox:
    """Makes parcels for the `Inbox` with this address.

    Args:
        batches_kept: For how many idle batches it keeps memory.
    """

    def __init__(self, address: int, batches_kept: int) -> None:
        self._address, self._sender = address, (os.getpid(), secrets.randbits(62))
        self._pool = _core.SharedPool(batches_kept)

    def serve_this_process(self) -> None:
        """Has batches made in the shared buffers from the start, which saves a copy.

        torch's own collate function, PyG's and their many copies ask `_new_shared` for memory.
        """
        self._pool.serve_all_pools()
        if not {"MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"} & os.environ.keys():
            _core.keep_heap()
        storages: Any = torch.UntypedStorage
        torchs = storages._new_shared

        def new_shared(size: int, *, device: Any = "cpu") -> Any:
            if torch.device(device).type != "cpu":
                return torchs(size, device=device)
            memory = self._pool.empty(size)
            return storages(size) if memory is None else _as_storage(memory)

        storages._new_shared = staticmethod(new_shared)

    def pack(self, make: Callable[[], Any]) -> Parcel:
        """Takes the batch from `make`, so that no caller keeps it alive."""
        try:
            batch, memories, pickled = make(), _Memories(self._pool), io.BytesIO()
            memories.pickler(pickled).dump(batch)
            del batch
            descriptors: dict[int, Any] = {}
            blocks = [self._block(each, descriptors) for each in memories.found]
            body: Block = pickled.getvalue()
            if pickled.tell() >= _LARGE_PICKLE:
                body = self._lent_copy(pickled.getbuffer(), descriptors) or body
            return Parcel(self._address, self._sender, descriptors, blocks, body)
        finally:
            self._pool.end_batch()

    def _block(self, memory: Any, descriptors: dict[int, Any]) -> Block:
        """Where the parent finds this memory. A storage that is returned goes torch's way."""
        if type(memory) is np.ndarray:
            return self._lend(memory.ctypes.data, memory.size, descriptors)
        address, size = memory.data_ptr(), memory.nbytes()
        if not size:
            return b""
        if memory.is_shared():
            return memory
        # The batch is gone, so whatever else refers to the storage has been kept by the worker.
        kept = torch._C._storage_Use_Count(memory._cdata) > 1
        if size < _LEAST and not kept:
            return ctypes.string_at(address, size)
        if block := self._lend(address, size, descriptors):
            return block
        can_move = not kept or hasattr(memory, "_swap_data_ptr_")
        copy = self._pool.empty(max(size, _LEAST)) if can_move else None
        if copy is None:
            return memory
        ctypes.memmove(moved := copy.ctypes.data, address, size)
        if kept:  # as under torch, both processes then see what either of them writes
            memory._swap_data_ptr_(_as_storage(copy[:size]))
        return self._lend(moved, size, descriptors)

    def _lent_copy(self, source: memoryview, descriptors: dict[int, Any]) -> Block:
        if (copy := self._pool.empty(len(source))) is None:
            return None
        copy.data[:] = source
        return self._lend(copy.ctypes.data, copy.size, descriptors)

    def _lend(self, address: int, size: int, descriptors: dict[int, Any]) -> Block:
        if (ticket := self._pool.lend(address)) is None:
            return None
        segment, offset, descriptor = ticket
        if descriptor >= 0 and segment not in descriptors:
            descriptors[segment] = DupFd(descriptor)
        return segment, offset, size


class _Memories:
    """The storages and large arrays of one batch, each once, so that views stay views."""

    def __init__(self, pool: _core.SharedPool) -> None:
        self.found: list[Any] = []
        self._pool = pool
        self._places: dict[int, int] = {}

    def pickler(self, file: io.BytesIO) -> ForkingPickler:
        """One like a queue's. It keeps the reducers that a program has registered itself."""
        pickler = ForkingPickler(file)
        table: Any = pickler.dispatch_table
        if table.get(torch.Tensor) is reduce_tensor:
            table[torch.Tensor] = self._tensor
        if table.get(torch.UntypedStorage) is reduce_storage:
            table[torch.UntypedStorage] = self._storage
        table.setdefault(np.ndarray, self._array)
        return pickler

    def _tensor(self, tensor: torch.Tensor) -> Any:
        usual = tensor.is_cpu and tensor.layout is torch.strided and not tensor.requires_grad
        if not usual or tensor.is_nested or tensor.is_quantized:
            return reduce_tensor(tensor)  # type: ignore[no-untyped-call]
        place, offset = self._place(tensor.untyped_storage()), tensor.storage_offset()
        return tensor_in, (place, tensor.dtype, tuple(tensor.shape), tensor.stride(), offset)

    def _storage(self, storage: Any) -> Any:
        if storage.device.type != "cpu":
            return reduce_storage(storage)  # type: ignore[no-untyped-call]
        return storage_in, (self._place(storage),)

    def _array(self, array: Any) -> Any:
        plain = array.dtype.kind in "biufc" and array.dtype.isnative
        memory = self._pool.empty(array.nbytes) if plain else None
        if memory is None:
            return array.__reduce__()
        order: Any = "F" if array.flags.fnc else "C"
        np.ndarray(array.shape, array.dtype, memory, order=order)[...] = array
        self.found.append(memory)
        return array_in, (len(self.found) - 1, array.dtype, array.shape, order)

    def _place(self, storage: Any) -> int:
        place = self._places.setdefault(storage._cdata, len(self.found))
        if place == len(self.found):
            self.found.append(storage)
        return place


def _as_storage(memory: Any) -> Any:
    return torch.frombuffer(memory, dtype=torch.uint8).untyped_storage()
