"""A parent's end: maps its workers' memory, and rebuilds their batches on it."""

import os
import pickle
import secrets
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch

from batchloom import _core

# Memory in a parcel: its bytes; a segment, an offset and a size; or a storage that torch shares.
Block = Any
Sender = tuple[int, int]  # a process id, and a random number, since the system uses ids again

_INBOXES: WeakValueDictionary[int, "Inbox"] = WeakValueDictionary()
_SMALL = _core.BytePool()
# torch 2.1 makes a storage's Python object anew at each use, and never frees its attributes.
_STORAGES_KEEP_ATTRIBUTES = torch.__version__ >= "2.2"


class Inbox:
    """Receives the parcels of one set of workers, for as long as it is kept.

    Args:
        read_note: Called with each batch that has a note, and the note, on the unpickling thread.
    """

    def __init__(self, read_note: Callable[[Any, Any], None]) -> None:
        self.address = secrets.randbits(62)
        self._read_note = read_note
        self._segments: dict[tuple[Sender, int], _core.SharedSegment] = {}
        _INBOXES[self.address] = self

    def __del__(self) -> None:
        self.close()

    def close(self) -> None:
        """Once the workers have ended: frees all memory but that of the batches in use."""
        while self._segments:
            self._segments.popitem()[1].close()

    def open(
        self,
        sender: Sender,
        descriptors: dict[int, Any],
        blocks: list[Block],
        body: Block,
        note: Any,
    ) -> Any:
        for number, descriptor in descriptors.items():
            self._map((sender, number), descriptor.detach())
        memories: list[Any] = [
            self._segments[sender, each[0]].adopt(each[1], each[2]) if type(each) is tuple else each
            for each in (*blocks, body)
        ]
        token = _OPENED.set(_Opened(memories))
        try:
            batch = pickle.loads(memories[-1])
        finally:
            _OPENED.reset(token)
        for key in [key for key, segment in self._segments.items() if segment.finished]:
            del self._segments[key]
        if note is not None:
            self._read_note(batch, note)
        return batch

    def _map(self, key: tuple[Sender, int], descriptor: int) -> None:
        try:
            if key not in self._segments:
                for ended in [each for each in self._segments if not _is_running(each[0][0])]:
                    self._segments.pop(ended).close()
                self._segments[key] = _core.SharedSegment(descriptor)
        finally:
            os.close(descriptor)


class _Opened:
    """The memory of the parcel that is being unpickled."""

    def __init__(self, memories: list[Any]) -> None:
        self.memories = memories
        self.first_views: dict[int, torch.Tensor] = {}

    def storage(self, place: int) -> Any:
        memory = self.memories[place]
        if isinstance(memory, torch.UntypedStorage):
            return memory
        if place not in self.first_views:
            self.first_views[place] = _flat(memory, torch.uint8)
        return self.first_views[place].untyped_storage()


_OPENED: ContextVar[_Opened] = ContextVar("opened")


def open_parcel(address: int, *contents: Any) -> Any:
    return _INBOXES[address].open(*contents)


def tensor_in(place: int, dtype: torch.dtype, shape: Any, strides: Any, offset: int) -> Any:
    opened = _OPENED.get()
    memory = opened.memories[place]
    fresh = place not in opened.first_views and type(memory) in (bytes, np.ndarray)
    if fresh and not len(memory) % dtype.itemsize:  # which takes half the time of the other way
        tensor = opened.first_views[place] = _flat(memory, dtype)
        return tensor.as_strided_(shape, strides, offset)
    tensor = torch.empty(0, dtype=dtype, device="cpu")
    return tensor.set_(opened.storage(place), offset, shape, strides)


def storage_in(place: int) -> Any:
    return _OPENED.get().storage(place)


def array_in(place: int, dtype: Any, shape: Any, order: Any) -> Any:
    # As under torch, a later fork's writes to it must not reach this process.
    return np.ndarray(shape, dtype, _OPENED.get().memories[place], order=order).copy(order)


def _flat(memory: Any, dtype: torch.dtype) -> torch.Tensor:
    if type(memory) is bytes:
        if not memory:
            return torch.empty(0, dtype=dtype, device="cpu")
        # Aligned as torch aligns, on which the rounding of some of its kernels depends.
        sent, memory = memory, _SMALL.empty(len(memory))
        memory.data[:] = sent
    tensor = torch.frombuffer(memory, dtype=dtype)
    # `share_memory_()` moves the storage, where torch's is shared already. An array that was made
    # of the tensor before still points here.
    if _STORAGES_KEEP_ATTRIBUTES:
        vars(tensor.untyped_storage())["_batchloom_memory"] = memory
    return tensor


def _is_running(process: int) -> bool:
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True
