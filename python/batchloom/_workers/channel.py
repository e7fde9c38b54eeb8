"""A queue between processes that needs no thread and no lock for its usual messages.

multiprocessing's hands each message to a thread, whose waking costs more than a small batch.
"""

import os
import pickle
import queue
import select
import socket
import struct
import threading
import time
from collections import deque
from multiprocessing.reduction import ForkingPickler
from typing import Any

_PIECE = 32 << 10  # bytes of a message in one packet, which the system keeps whole
_HEADER = struct.Struct("=i?")  # the sender's process id, and whether the message ends here


class Channel:
    """Has what torch's DataLoader uses of `multiprocessing.Queue`, for one reader at a time.

    `put` never waits. What the socket has no room for is sent by a thread, and is lost if the
    process ends first.

    Args:
        context: The multiprocessing context whose processes will be given it.
    """

    def __init__(self, context: Any) -> None:
        ends = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.__setstate__((*ends, context.Semaphore(0)))

    def __getstate__(self) -> Any:
        return self._reader, self._writer, self._count

    def __setstate__(self, state: Any) -> None:
        self._reader, self._writer, self._count = state
        self._reader.setblocking(False)
        self._writer.setblocking(False)
        self._readable = select.poll()
        self._readable.register(self._reader, select.POLLIN)
        self._begun: dict[int, list[bytes]] = {}  # the pieces so far, by sender
        self._backlog: deque[bytes] = deque()
        self._sending = False  # whether a thread is at work on the backlog
        self._lock = threading.RLock()  # guards those two; a finaliser may call `put` again

    def __del__(self) -> None:
        # Without the lock, which a fork may have inherited while another thread held it.
        self._reader.close()
        self._writer.close()

    def put(self, message: object) -> None:
        body, process = _pickled(message), os.getpid()
        self._count.release()
        with self._lock:
            for start in range(0, len(body), _PIECE):
                end = start + _PIECE
                packet = _HEADER.pack(process, end >= len(body)) + body[start:end]
                if self._sending or not self._sent(packet):
                    self._send_later(packet)

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            try:
                packet = self._reader.recv(_HEADER.size + _PIECE)
            except BlockingIOError:
                left = None if deadline is None else max(deadline - time.monotonic(), 0) * 1000
                if not self._readable.poll(left if block else 0):
                    raise queue.Empty from None
                continue
            sender, ends = _HEADER.unpack_from(packet)
            piece = packet[_HEADER.size :]
            if not ends:
                self._begun.setdefault(sender, []).append(piece)
                continue
            self._count.acquire(False)
            earlier = self._begun.pop(sender, None)
            return pickle.loads(piece if earlier is None else b"".join([*earlier, piece]))

    def qsize(self) -> int:
        return int(self._count.get_value())

    def empty(self) -> bool:
        return not self._readable.poll(0)

    def cancel_join_thread(self) -> None:
        """No process waits for the thread in any case."""

    def close(self) -> None:
        with self._lock:
            self._backlog.clear()
            self._reader.close()
            self._writer.close()

    def _sent(self, packet: bytes) -> bool:
        try:
            self._writer.send(packet)
        except BlockingIOError:
            return False
        return True

    def _send_later(self, packet: bytes) -> None:
        self._backlog.append(packet)
        if not self._sending:
            self._sending = True
            writable = select.poll()
            writable.register(self._writer, select.POLLOUT)
            threading.Thread(target=self._drain, args=(writable,), daemon=True).start()

    def _drain(self, writable: Any) -> None:
        while True:
            with self._lock:
                while self._backlog and self._sent(self._backlog[0]):
                    self._backlog.popleft()
                if not self._backlog:
                    self._sending = False
                    return
            writable.poll(1000)  # not for ever, since `close` does not wake it


def _pickled(message: Any) -> bytes | memoryview:
    # Most are a number and a list of indices, and need none of multiprocessing's reducers.
    indices = message[1] if type(message) is tuple and len(message) == 2 else None
    if type(indices) is list and type(message[0]) is int and set(map(type, indices)) == {int}:
        return pickle.dumps(message)
    return ForkingPickler.dumps(message)


class WithChannels:
    """A multiprocessing context whose queues are channels."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def Queue(self) -> Channel:
        return Channel(self._context)
