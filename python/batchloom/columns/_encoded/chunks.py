"""Chunks of encoded files, one class for each place where their bytes may lie."""

import io
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom import _core
from batchloom._arrays import borrow
from batchloom._arrays.borrowed import BorrowedArray
from batchloom._arrays.keepalive import KeepAlive
from batchloom._arrays.offsets import borrow_offsets, chunk_table
from batchloom._schema.shards import Shard

_TAR_HEADER_BYTES, _TAR_NAME_BYTES = 512, 100


class Encoded(ABC):
    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def native(self, column: str, alive: KeepAlive) -> _core.ByteSource:
        """`column` is for errors."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """For a pickle: its `kind`, and the arguments that make it again."""

    @abstractmethod
    def open(self, row: int) -> io.RawIOBase | io.BytesIO:
        """One file, unbuffered, for a reader that may want only part of it."""

    @abstractmethod
    def shard(self) -> Shard:
        """Its files as one shard, with their bytes as far as those are known."""

    def name(self, row: int) -> str:
        """A file's name for errors, or nothing if it has none."""
        return ""

    def read(self, row: int) -> str | bytes:
        """One file's path, or its bytes."""
        alive = KeepAlive()
        return self.native("the column", alive).read(row, b"")

    def first(self, count: int) -> "Encoded":
        """At least so many of its first files, at little cost."""
        return self


class ListedFiles(Encoded):
    """Strings are paths, and bytes are files."""

    def __init__(self, items: list[str | bytes]) -> None:
        self.items = items

    def __len__(self) -> int:
        return len(self.items)

    def native(self, column: str, alive: KeepAlive) -> _core.ByteSource:
        return _core.ListedBytes(alive.keep(self.items))

    def state(self) -> dict[str, Any]:
        return {"kind": "listed", "items": self.items}

    def shard(self) -> Shard:
        return Shard(len(self), sum(len(item) for item in self.items if isinstance(item, bytes)))

    def open(self, row: int) -> io.RawIOBase | io.BytesIO:
        item = self.items[row]
        return io.BytesIO(item) if isinstance(item, bytes) else io.FileIO(item)

    def name(self, row: int) -> str:
        item = self.items[row]
        return item if isinstance(item, str) else ""

    def read(self, row: int) -> str | bytes:
        return self.items[row]

    def first(self, count: int) -> Encoded:
        return ListedFiles(self.items[:count])


class _ByteStrings:
    def __init__(self, values: Any, offsets: Any) -> None:
        array = borrow(values).array()
        if array.dtype != np.uint8 or array.ndim != 1:
            raise TypeError(f"encoded files must be uint8 bytes, not {BorrowedArray(array)!r}")
        self.values = BorrowedArray(np.ascontiguousarray(array))
        self.offsets = borrow_offsets(offsets)
        self.offsets.require_within(len(array))

    def native(self, column: str, alive: KeepAlive) -> tuple[_core.ArrayView, _core.Offsets]:
        table = chunk_table(column, [(self.offsets, len(self.values))], alive)
        return self.values.view(alive), table

    def state(self) -> dict[str, Any]:
        return {"values": self.values, "offsets": self.offsets}


class JoinedFiles(Encoded):
    """Files that lie end to end, as may the indexes that `save` made for them.

    Each of the two is a dict of `values` and `offsets`.
    """

    def __init__(self, images: dict[str, Any], indexes: dict[str, Any] | None = None) -> None:
        self._images = _ByteStrings(**images)
        self._indexes = None if indexes is None else _ByteStrings(**indexes)
        if self._indexes and len(self._indexes.offsets) != len(self):
            raise ValueError(f"{len(self):,} images have {len(self._indexes.offsets):,} indexes")

    def __len__(self) -> int:
        return len(self._images.offsets)

    def native(self, column: str, alive: KeepAlive) -> _core.ByteSource:
        indexes = self._indexes.native(column, alive) if self._indexes else None
        return _core.JoinedBytes(len(self), self._images.native(column, alive), indexes)

    def state(self) -> dict[str, Any]:
        indexes = self._indexes.state() if self._indexes else None
        return {"kind": "joined", "images": self._images.state(), "indexes": indexes}

    def shard(self) -> Shard:
        first, end = self._images.offsets.ends()
        return Shard(len(self), end - first)

    def open(self, row: int) -> io.RawIOBase | io.BytesIO:
        values = self._images.values
        own = self._images.offsets.span(row, len(values))

        def read(start: int, size: int) -> bytes:
            return bytes(values.reading(values.values[own][start : start + size].tobytes))

        return _Stretch(read, own.stop - own.start)


class TarMembers(Encoded):
    """Each row of `members` has the start of one's bytes, their number, and its header's digest."""

    def __init__(self, path: str, members: NDArray[np.int64]) -> None:
        self._path, self._members = path, members

    def __len__(self) -> int:
        return len(self._members)

    def native(self, column: str, alive: KeepAlive) -> _core.ByteSource:
        return _core.TarBytes(self._path, alive.keep(self._members))

    def state(self) -> dict[str, Any]:
        return {"kind": "tar", "path": self._path, "members": self._members}

    def shard(self) -> Shard:
        return Shard(len(self), int(self._members[:, 1].sum()))

    def open(self, row: int) -> io.RawIOBase | io.BytesIO:
        start, size, digest = self._members[row].tolist()
        with ExitStack() as files:
            tar = files.enter_context(io.FileIO(self._path)).fileno()
            if _core.tar_header_digest(_header_before(tar, start)) != digest:
                raise OSError(f"{self._path} has been cut short or changed since it was listed")
            return _Stretch(lambda at, n: os.pread(tar, n, start + at), size, files.pop_all())

    def name(self, row: int) -> str:
        with io.FileIO(self._path) as tar:
            header = _header_before(tar.fileno(), int(self._members[row, 0]))
        name = header[:_TAR_NAME_BYTES].partition(b"\0")[0]
        return f"{os.fsdecode(name)} in {self._path}"


def _header_before(tar: int, start: int) -> bytes:
    return os.pread(tar, _TAR_HEADER_BYTES, start - _TAR_HEADER_BYTES)


class _Stretch(io.RawIOBase):
    """So many bytes as a file. `read` takes a start and a count, and `files` close with it."""

    def __init__(
        self, read: Callable[[int, int], bytes], size: int, files: ExitStack | None = None
    ) -> None:
        self._read, self._size, self._files, self._position = read, size, files, 0

    def close(self) -> None:
        if self._files:
            self._files.close()
        super().close()

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max((0, self._position, self._size)[whence] + offset, 0)
        return self._position

    def read(self, size: int = -1) -> bytes:
        left = max(self._size - self._position, 0)
        found = self._read(self._position, left if size < 0 else min(size, left))
        self._position += len(found)
        return found

    def readinto(self, buffer: Any) -> int:
        found = self.read(len(buffer))
        buffer[: len(found)] = found
        return len(found)


def paths_in(chunks: Sequence[Encoded]) -> list[str]:
    """Each file's path if all have one, and otherwise none."""
    items: list[Any] = [item for chunk in chunks for item in getattr(chunk, "items", [None])]
    return items if all(isinstance(item, str) for item in items) else []


def from_state(kind: str, **arguments: Any) -> Encoded:
    kinds: dict[str, Any] = {"listed": ListedFiles, "joined": JoinedFiles, "tar": TarMembers}
    encoded: Encoded = kinds[kind](**arguments)
    return encoded
