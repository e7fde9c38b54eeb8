from collections.abc import Callable
from typing import TypeVar

_T = TypeVar("_T")


class KeepAlive:
    """Keeps memory alive while native code reads it, and watches any that it cannot keep."""

    def __init__(self, *, look_ahead: bool = True, tensors_watched: bool = False) -> None:
        self.tensors_watched = tensors_watched  # already, by whoever made the alive
        # Whether the memory may be read even while the caller's own code runs.
        self.look_ahead = look_ahead
        self.watches: list[tuple[Callable[[], object], object]] = []
        self._kept: list[object] = []

    def keep(self, owner: _T) -> _T:
        self._kept.append(owner)
        return owner

    def watch(self, question: Callable[[], object]) -> None:
        """Ends the alive before the next batch if the answer is another object or integer."""
        self.watches.append((question, question()))
