"""Chunks of encoded images, one class for each place where their bytes may lie."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom import _core
from batchloom._arrays import borrow
from batchloom._arrays.borrowed import BorrowedArray
from batchloom._arrays.keepalive import KeepAlive
from batchloom._arrays.offsets import borrow_offsets, chunk_table


class Encoded(ABC):
    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def native(self, column: str, alive: KeepAlive) -> _core.ByteSource:
        """`column` is for errors."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """For a pickle: its `kind`, and the arguments that make it again."""

    def read(self, row: int) -> str | bytes:
        """One image's path, or its file's bytes."""
        alive = KeepAlive()
        return self.native("the column", alive).read(row, b"")

    def first(self, count: int) -> "Encoded":
        """At least so many of its first images, at little cost."""
        return self


class ListedImages(Encoded):
    """Strings are paths, and bytes are images."""

    def __init__(self, items: list[str | bytes]) -> None:
        self.items = items

    def __len__(self) -> int:
        return len(self.items)

    def native(self, column: str, alive: KeepAlive) -> _core.ByteSource:
        return _core.ListedBytes(alive.keep(self.items))

    def state(self) -> dict[str, Any]:
        return {"kind": "listed", "items": self.items}

    def read(self, row: int) -> str | bytes:
        return self.items[row]

    def first(self, count: int) -> Encoded:
        return ListedImages(self.items[:count])


class _ByteStrings:
    def __init__(self, values: Any, offsets: Any) -> None:
        array = borrow(values).array()
        if array.dtype != np.uint8 or array.ndim != 1:
            raise TypeError(f"encoded images must be uint8 bytes, not {BorrowedArray(array)!r}")
        self.values = BorrowedArray(np.ascontiguousarray(array))
        self.offsets = borrow_offsets(offsets)
        self.offsets.require_within(len(array))

    def native(self, column: str, alive: KeepAlive) -> tuple[_core.ArrayView, _core.Offsets]:
        table = chunk_table(column, [(self.offsets, len(self.values))], alive)
        return self.values.view(alive), table

    def state(self) -> dict[str, Any]:
        return {"values": self.values, "offsets": self.offsets}


class JoinedImages(Encoded):
    """Images that lie end to end, as may the indexes that `save` made for them.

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


def from_state(kind: str, **arguments: Any) -> Encoded:
    kinds: dict[str, Any] = {"listed": ListedImages, "joined": JoinedImages, "tar": TarMembers}
    encoded: Encoded = kinds[kind](**arguments)
    return encoded
