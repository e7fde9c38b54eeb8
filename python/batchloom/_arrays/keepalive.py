"""Keeping borrowed memory alive, and noticing when it has moved."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from batchloom import _core

_T = TypeVar("_T")


class ChangeCheck(NamedTuple):
    """Something to read again, and what it gives for as long as nothing has changed.

    `_core.has_changed` runs a tuple of these. One that raises an exception has changed.
    """

    read: Callable[[], object]
    expected: object
    by_value: bool = False  # whether an equal object will do, or only the very same

    @classmethod
    def of(cls, read: Callable[[], object], *, by_value: bool = False) -> "ChangeCheck":
        """Expects what `read` gives now."""
        return cls(read, read(), by_value)


class KeepAlive:
    """Collects the owners of the memory that some kernels read, and checks on what can move.

    Args:
        look_ahead: Whether the memory will be read while the caller's own code runs. An array that
            cannot allow that turns it off.
        tensors_checked: Whether someone else checks before each batch that no tensor has moved.
    """

    def __init__(self, *, look_ahead: bool = False, tensors_checked: bool = False) -> None:
        self.look_ahead = look_ahead
        self.tensors_checked = tensors_checked
        self.owners: list[object] = []
        self.files: set[_core.MappedFile] = set()  # those that the memory is mapped from
        self.batch_checks: list[ChangeCheck] = []  # on memory that a move would free
        self.pass_checks: list[ChangeCheck] = []  # on memory that a move would only leave behind

    def keep(self, owner: _T) -> _T:
        self.owners.append(owner)
        return owner

    def guard(self) -> _core.FileGuard | None:
        """What refuses a read once one of the mapped files has changed. None if there are none."""
        return _core.FileGuard(list(self.files)) if self.files else None
