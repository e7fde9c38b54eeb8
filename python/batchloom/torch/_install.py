"""The fast path for torch's own DataLoader class."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from torch.utils import data

from batchloom._batcher.targets.torch import can_pin
from batchloom.torch._data_loader import DataLoader
from batchloom.torch._fast_path import FastPath
from batchloom.torch._iterator import fast_iterator
from batchloom.torch._resume import Progress

# A subclass that replaces one of these makes its passes in a way of its own.
_HOOKS = ("_get_iterator", "_index_sampler", "_auto_collation")

_installed: Any = None  # our `__iter__`, while it is in force


def install() -> None:
    """Gives every torch DataLoader in this process the fast path, from its next pass on.

    That includes loaders that exist already, and those that libraries make. They give the same
    batches as before, and gain no methods. Calling it again does nothing.
    """
    global _installed
    if _installed is None:
        _installed = _iter_in_place_of(data.DataLoader.__iter__)
        data.DataLoader.__iter__ = _installed  # type: ignore[method-assign]


def uninstall() -> None:
    """Undoes `install`. A pass that is under way, and persistent workers, go on as they began."""
    global _installed
    ours, _installed = _installed, None
    # If another library has wrapped ours in turn, ours stays, and only passes calls on.
    if ours is not None and data.DataLoader.__iter__ is ours:
        data.DataLoader.__iter__ = vars(ours)["__wrapped__"]  # type: ignore[method-assign]


def _iter_in_place_of(torchs: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @wraps(torchs)
    def fast_iter(self: Any) -> Any:
        if _installed is not fast_iter or isinstance(self, DataLoader):
            return torchs(self)
        for name in _HOOKS:
            if name in vars(self) or getattr(type(self), name) is not vars(data.DataLoader)[name]:
                FastPath.of(self).refuse(f"{type(self).__name__} has its own {name}")
                return torchs(self)
        pinned = self.pin_memory and can_pin()
        iterator = fast_iterator(self, Progress, pinned=pinned, opted_in=False)
        return torchs(self) if iterator is None else iterator

    return fast_iter
