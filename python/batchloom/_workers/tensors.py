"""How torch's tensors get into a parcel, and out of it. Their storages are sent, once each."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.multiprocessing.reductions import reduce_storage, reduce_tensor

from batchloom import _core
from batchloom._workers.inbox import OPENED, Block, writable

_LEAST = _core.least_shared_bytes
# torch 2.1 makes a storage's Python object anew at each use, and never frees its attributes.
_STORAGES_KEEP_ATTRIBUTES = torch.__version__ >= "2.2"


def serve_torch(pool: _core.SharedPool) -> None:
    """Answers `_new_shared`, which torch's collate function, PyG's and their copies call."""
    storages: Any = torch.UntypedStorage
    torchs = storages._new_shared

    def new_shared(size: int, *, device: Any = "cpu") -> Any:
        if torch.device(device).type != "cpu":
            return torchs(size, device=device)
        memory = pool.empty(size)
        return storages(size) if memory is None else _as_storage(memory)

    storages._new_shared = staticmethod(new_shared)


class Reducers:
    """Pickles tensors without their storages, which it adds to `found`. Views stay views."""

    def __init__(self, found: list[Any]) -> None:
        self._found = found
        self._places: dict[int, int] = {}

    def join(self, table: Any) -> None:
        """Replaces torch's in a pickler's table, but not those that a program has registered."""
        if table.get(torch.Tensor) is reduce_tensor:
            table[torch.Tensor] = self._tensor
        if table.get(torch.UntypedStorage) is reduce_storage:
            table[torch.UntypedStorage] = self._storage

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

    def _place(self, storage: Any) -> int:
        place = self._places.setdefault(storage._cdata, len(self._found))
        if place == len(self._found):
            self._found.append(storage)
        return place


def block_of(storage: Any, pool: _core.SharedPool, lend: Callable[[int, int], Block]) -> Block:
    """Where the parent finds a storage. One that is returned as it is goes torch's way."""
    address, size = storage.data_ptr(), storage.nbytes()
    if not size:
        return b""
    if storage.is_shared():
        return storage
    # The batch is gone, so whatever else refers to the storage has been kept by the worker.
    kept = torch._C._storage_Use_Count(storage._cdata) > 1
    if size < _LEAST and not kept:
        return ctypes.string_at(address, size)
    if block := lend(address, size):
        return block
    can_move = not kept or hasattr(storage, "_swap_data_ptr_")
    copy = pool.empty(max(size, _LEAST)) if can_move else None
    if copy is None:
        return storage
    ctypes.memmove(moved := copy.ctypes.data, address, size)
    if kept:  # as under torch, both processes then see what either of them writes
        storage._swap_data_ptr_(_as_storage(copy[:size]))
    return lend(moved, size)


def tensor_in(place: int, dtype: torch.dtype, shape: Any, strides: Any, offset: int) -> Any:
    memories, first_views = OPENED.get()
    memory = memories[place]
    fresh = place not in first_views and type(memory) in (bytes, np.ndarray)
    if fresh and not len(memory) % dtype.itemsize:  # which takes half the time of the other way
        tensor = first_views[place] = _flat(memory, dtype)
        return tensor.as_strided_(shape, strides, offset)
    tensor = torch.empty(0, dtype=dtype, device="cpu")
    return tensor.set_(storage_in(place), offset, shape, strides)


def storage_in(place: int) -> Any:
    memories, first_views = OPENED.get()
    if isinstance(memories[place], torch.UntypedStorage):
        return memories[place]
    if place not in first_views:
        first_views[place] = _flat(memories[place], torch.uint8)
    return first_views[place].untyped_storage()


def _flat(memory: Any, dtype: torch.dtype) -> torch.Tensor:
    if not len(memory):
        return torch.empty(0, dtype=dtype, device="cpu")
    memory = writable(memory)
    tensor = torch.frombuffer(memory, dtype=dtype)
    # `share_memory_()` moves the storage, where torch's is shared already. An array that was made
    # of the tensor before still points here.
    if _STORAGES_KEEP_ATTRIBUTES:
        vars(tensor.untyped_storage())["_batchloom_memory"] = memory
    return tensor


def _as_storage(memory: Any) -> Any:
    return torch.frombuffer(memory, dtype=torch.uint8).untyped_storage()
