"""Whether a dataset reads files, in which case no small change would get it a proof."""

import mmap
import re
from collections.abc import Iterator
from io import IOBase
from itertools import islice
from types import CodeType, FunctionType, GetSetDescriptorType

import numpy as np

from batchloom.torch._recognise.getitem.sandbox.objects import class_member

_READING = re.compile(
    r"(^|_|im|dcm)(open|load|loader|loadtxt|loadmat|read|readline|fromfile|memmap|File)(_|$)"
)
_STORES = ("h5py", "lmdb", "netCDF4", "sqlite3", "tarfile", "zarr", "zipfile")
_OF_LMDB = ("Environment", "Transaction")
_MOST_FUNCTIONS = 32


def reads_files(dataset: object) -> bool:
    """A guess that runs none of its code, from what `__getitem__` and its helpers name."""
    classes = type(dataset).__mro__
    holder = class_member(classes, "__dict__")
    own = holder.__get__(dataset) if type(holder) is GetSetDescriptorType else {}
    functions = [class_member(classes, "__getitem__")]
    for function in islice(functions, _MOST_FUNCTIONS):
        for name in _names_in(function.__code__):
            named = own.get(name), class_member(classes, name), function.__globals__.get(name)
            if _READING.search(name) or any(map(_is_a_file, named)):
                return True
            functions += (f for f in named if type(f) is FunctionType and f not in functions)
    return False


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if type(inner) is CodeType:
            yield from _names_in(inner)


def _is_a_file(value: object) -> bool:
    """Whether it is an open file or store, or a list or a dict that begins with one."""
    if type(value) in (list, tuple, dict):
        value = next(iter(value.values() if type(value) is dict else value), None)  # type: ignore[call-overload]
    kind = type(value)
    package = str(kind.__module__).partition(".")[0]
    # LMDB's classes do not name their module.
    is_a_store = package in _STORES or (package == "builtins" and kind.__name__ in _OF_LMDB)
    return is_a_store or issubclass(kind, (IOBase, mmap.mmap, np.memmap))
