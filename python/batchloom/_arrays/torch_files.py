"""What `torch.save` wrote, mapped by torch and watched for changes by us."""

import mmap
import os
from typing import Any

import numpy as np
import torch

from batchloom import _core


class _Mapped:
    """Shows a storage to NumPy, and keeps the watch on its file for exactly as long."""

    def __init__(self, storage: Any, watches: list[_core.MappedFile]) -> None:
        self.kept = watches, storage
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (storage.nbytes(),),
            "data": (storage.data_ptr(), False),
        }


def load_mapped(path: os.PathLike[str]) -> Any:
    """The tensors and plain values in a file of torch's zip format. No code in it runs."""
    watches: list[_core.MappedFile] = []
    bounds: list[int] = []

    def place(storage: Any, _device: str) -> Any:
        if not storage.nbytes():
            return storage
        bounds.extend([storage.data_ptr(), storage.data_ptr() + storage.nbytes()])
        return torch.from_numpy(np.asarray(_Mapped(storage, watches))).untyped_storage()

    with open(path, "rb") as file:  # noqa: PTH123
        saved = torch.load(os.fspath(path), place, weights_only=True, mmap=True)
        if bounds:
            first = min(bounds) - min(bounds) % mmap.PAGESIZE
            frozen = file.fileno(), os.fstat(file.fileno()).st_size, True
            name = os.fsencode(os.path.realpath(path))
            watches.append(_core.MappedFile(name, first, max(bounds) - first, frozen))
    return saved
