"""A parent's end: maps its workers' memory, and rebuilds their batches on it."""

import os
import pickle
import secrets
from collections.abc import Callable
from contextvars import ContextVar
from time import perf_counter
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from batchloom import _core
from batchloom._measure.meter import Meter, Reading
from batchloom._measure.stages import TRANSFER

# Memory in a parcel: its bytes; a segment, an offset and a size; or a storage that torch shares.
Block = Any
Sender = tuple[int, int]  # a process id, and a random number, since the system uses ids again

_INBOXES: WeakValueDictionary[int, "Inbox"] = WeakValueDictionary()
_SMALL = _core.BytePool()


class Inbox:
    """Receives the parcels of one set of workers, for as long as it is kept.

    Args:
        read_note: Called with each batch that has a note, and the note, on the unpickling thread.
        meter: Gets what the workers have measured, and the time that opening takes.
    """

    def __init__(
        self, read_note: Callable[[Any, Any], None] | None = None, *, meter: Meter | None = None
    ) -> None:
        self.address = secrets.randbits(62)
        self._read_note, self._meter = read_note, meter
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
        reading: Reading | None,
    ) -> Any:
        start = perf_counter()
        for number, descriptor in descriptors.items():
            self._map((sender, number), descriptor.detach())
        memories: list[Any] = [
            self._segments[sender, each[0]].adopt(each[1], each[2]) if type(each) is tuple else each
            for each in (*blocks, body)
        ]
        token = OPENED.set(Opened(memories, {}))
        try:
            batch = pickle.loads(memories[-1])
        finally:
            OPENED.reset(token)
        for key in [key for key, segment in self._segments.items() if segment.finished]:
            del self._segments[key]
        if reading is not None and self._meter is not None:
            self._meter.add(reading)
            self._meter.seconds[TRANSFER] += perf_counter() - start
        if note is not None and self._read_note is not None:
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


class Opened(NamedTuple):
    """The memory of the parcel that is being unpickled."""

    memories: list[Any]
    first_views: dict[int, Any]  # by place: the tensor whose storage later ones share


OPENED: ContextVar[Opened] = ContextVar("opened")


def open_parcel(address: int, *contents: Any) -> Any:
    return _INBOXES[address].open(*contents)


def array_in(place: int, dtype: Any, shape: Any) -> Any:
    return np.ndarray(shape, dtype, writable(OPENED.get().memories[place]))


def copy_of_array_in(place: int, dtype: Any, shape: Any, order: Any) -> Any:
    # As under torch, a later fork's writes to it must not reach this process.
    return np.ndarray(shape, dtype, OPENED.get().memories[place], order=order).copy(order)


def writable(memory: Any) -> Any:
    """A block's memory as an array of bytes."""
    if type(memory) is not bytes:
        return memory
    # Aligned as torch aligns, on which the rounding of some of its kernels depends.
    copy = _SMALL.empty(len(memory))
    copy.data[:] = memory
    return copy


def _is_running(process: int) -> bool:
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True
