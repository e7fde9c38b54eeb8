"""Mapping a file, watching it for changes, and finding out which file a mapping shows."""

# pathlib would be a fifth of the time that `import batchloom` takes.
# ruff: noqa: PTH115, PTH116, PTH123

import ctypes
import errno
import math
import mmap
import os
from functools import cache
from typing import Any, BinaryIO, Literal, NamedTuple

import numpy as np

from batchloom import _core

_MAP_FIXED = 0x10  # on Linux, macOS and the BSDs; the mmap module does not name it


class FileIdentity(NamedTuple):
    """A mapped file. No other file can get its inode while the mapping lives."""

    path: str
    device: int
    inode: int
    confirmed: bool  # if not, this is only what lay at the path some time after it was mapped


class _Mapping(mmap.mmap):
    identity: FileIdentity
    watch: _core.MappedFile


def map_file(
    file: BinaryIO,
    path: str,
    dtype: np.dtype[Any],
    shape: tuple[int, ...],
    offset: int,
    mode: Literal["r", "c"] = "r",
) -> "np.ndarray[Any, Any]":
    """Maps a file without keeping a descriptor open, of which a process may have only 1,024.

    `path` is the absolute path of `file`. Once that changes, whatever reads it through a
    `BorrowedArray` raises OSError.
    """
    from pathlib import Path

    if math.prod(shape) * dtype.itemsize == 0:  # which cannot be mapped
        return np.empty(shape, dtype)
    status = os.fstat(file.fileno())
    end = offset + math.prod(shape) * dtype.itemsize
    if end > status.st_size:
        raise ValueError(f"it has {status.st_size:,} bytes, but its values end at byte {end:,}")
    skipped = offset % mmap.ALLOCATIONGRANULARITY
    protection = mmap.PROT_READ | (mmap.PROT_WRITE if mode == "c" else 0)
    sharing = mmap.MAP_PRIVATE if mode == "c" else mmap.MAP_SHARED
    try:
        # An anonymous mapping has no descriptor. It owns the addresses, and the file is laid over
        # them. From Python 3.13 on, `trackfd=False` does the same.
        mapping = _Mapping(-1, end - offset + skipped, mmap.MAP_PRIVATE, protection)
        address = _address_of(mapping)
        arguments = (protection, sharing | _MAP_FIXED, file.fileno(), offset - skipped)
        if _system_mmap()(address, len(mapping), *arguments) != address:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    except OSError as error:
        hint = "; see vm.max_map_count and ulimit -v" if error.errno == errno.ENOMEM else ""
        raise OSError(error.errno, f"cannot map {path}: {error.strerror}{hint}") from None
    mapping.identity = FileIdentity(path, status.st_dev, status.st_ino, confirmed=True)
    frozen = file.fileno(), end, True
    mapping.watch = _core.MappedFile(os.fsencode(path), address, len(mapping), frozen)
    array: Any = np.ndarray.__new__(np.memmap, shape, dtype, mapping, skipped)
    array._mmap, array.filename, array.offset, array.mode = mapping, Path(path), offset, mode
    return array  # type: ignore[no-any-return]


def map_whole(
    path: str | os.PathLike[str], mode: Literal["r", "c"] = "r"
) -> "np.ndarray[Any, Any]":
    """All the bytes of a file."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        return map_file(file, os.path.realpath(path), np.dtype(np.uint8), (size,), 0, mode)


def watch_memmap(whole: "np.memmap[Any, Any]") -> _core.MappedFile:
    """A watch on the caller's own memmap, whose file the caller may change, but not cut."""
    mapping: Any = whole.base
    name = os.fsencode(whole.filename or "a mapped file")
    return _core.MappedFile(name, _address_of(mapping), len(mapping), None)


def freeze_memmap(whole: "np.memmap[Any, Any]") -> None:
    """Makes a change to the file of a new memmap an error, as it is after `map_file`."""
    mapping: Any = whole.base
    path, first = os.path.realpath(whole.filename or ""), _address_of(mapping)
    offset = whole.offset - whole.offset % mmap.ALLOCATIONGRANULARITY
    memory = range(first, first + len(mapping))
    vars(whole)["_watch"] = watch_region(path, os.stat(path).st_ino, memory, offset)


def watch_region(
    path: str, inode: int, memory: range, offset: int, *, by_time: bool = True
) -> _core.MappedFile | None:
    """A watch on what another library has mapped from this offset, unless the file has gone.

    Without `by_time`, only cutting the file or writing it anew is a change.
    """
    try:
        with open(path, "rb") as file:
            status = os.fstat(file.fileno())
            if status.st_ino != inode:
                return None
            frozen = file.fileno(), min(offset + len(memory), status.st_size), by_time
            return _core.MappedFile(os.fsencode(path), memory.start, len(memory), frozen)
    except OSError:
        return None


def identify(whole: "np.memmap[Any, Any]") -> FileIdentity | None:
    """The file behind a memmap, unless it has no name any more."""
    mapping: Any = whole.base
    if isinstance(mapping, _Mapping):
        return mapping.identity
    # `filename` may have been given to another file since the caller mapped it.
    name = _name_in_kernel(mapping)
    path = name or (whole.filename and os.path.realpath(whole.filename))
    if not path:
        return None
    try:
        status = os.stat(path)
    except OSError:
        return None
    confirmed = name is not None and _name_in_kernel(mapping) == name
    return FileIdentity(path, status.st_dev, status.st_ino, confirmed)


def _name_in_kernel(mapping: mmap.mmap) -> str | None:
    """What Linux calls the mapped file now. That of a removed file ends in " (deleted)"."""
    start = _address_of(mapping)
    end = start + -(-len(mapping) // mmap.PAGESIZE) * mmap.PAGESIZE
    try:
        return os.readlink(f"/proc/self/map_files/{start:x}-{end:x}")
    except OSError:
        return None


def _address_of(mapping: mmap.mmap) -> int:
    return np.frombuffer(mapping, np.uint8).ctypes.data


@cache
def _system_mmap() -> Any:
    function = ctypes.CDLL(None, use_errno=True).mmap
    function.restype = ctypes.c_void_p
    function.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
    return function
