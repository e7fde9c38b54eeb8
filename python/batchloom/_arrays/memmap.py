"""Arrays that are mapped from files, and how they travel to another process."""

# pathlib would be a fifth of the time that `import batchloom` takes.
# ruff: noqa: PTH123

import mmap
import os
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from batchloom._arrays.mapped_file import FileIdentity, identify, map_file

_BYTE = np.dtype(np.uint8)
_SAMPLE_BYTES = 4096
_COMPARED_BYTES = 1 << 20


def mapping_of(array: NDArray[Any]) -> "np.memmap[Any, Any] | None":
    """The memmap that `array` is a view of, if any."""
    owner: Any = array
    while owner is not None:
        if isinstance(owner, np.memmap) and isinstance(owner.base, mmap.mmap):
            return owner
        # `as_strided` and `frombuffer` put objects that are not arrays into the chain.
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
    return None


def file_identity(array: NDArray[Any]) -> FileIdentity | None:
    """The file that `array` is mapped from, if that has its values."""
    whole = mapping_of(array)
    # A copy-on-write mapping may have been changed in memory.
    if whole is None or whole.mode == "c" or array.nbytes == 0:
        return None
    return identify(whole)


def reference_to(array: NDArray[Any], identity: FileIdentity | None) -> dict[str, Any] | None:
    """Plain values from which `map_again` makes `array`, or None if it must travel by value."""
    whole = mapping_of(array)
    if whole is None or identity is None:
        return None
    before, size = _extent(array)
    first = array.ctypes.data - before - whole.ctypes.data
    dtype = _describe(array.dtype)
    if first < 0 or first + size > whole.nbytes or np.dtype(dtype) != array.dtype:
        return None
    offset = whole.offset + first
    if whole.mode != "r":
        whole.flush()  # or further writes to its dirty pages would leave the file's time as it is
    try:
        with open(identity.path, "rb") as file:
            status = os.fstat(file.fileno())
            if (status.st_dev, status.st_ino) != (identity.device, identity.inode):
                return None
            stamp = _stamp(file, offset, size)
            cut = status.st_size < offset + size
            if not identity.confirmed and (cut or not _holds(file, whole, first, size)):
                return None
    except OSError:
        return None
    if cut:  # reading the values would end the process
        raise OSError(f"{identity.path} has been cut to {status.st_size:,} bytes while mapped")
    return {
        "path": identity.path,
        "stamp": stamp,
        "offset": offset,
        "size": size,
        "start": before,
        "shape": array.shape,
        "strides": array.strides,
        "dtype": dtype,
        "ml_dtypes": _is_from_ml_dtypes(array.dtype),
    }


def map_again(reference: Mapping[str, Any]) -> NDArray[Any]:
    """The array of `reference_to`, read-only, unless its file has changed since."""
    if reference["ml_dtypes"]:
        import ml_dtypes  # noqa: F401 (it tells NumPy the names of its dtypes)

    path, offset, size = reference["path"], reference["offset"], reference["size"]
    expected = reference["stamp"]
    try:
        with open(path, "rb") as file:
            if expected.items() <= _stamp(file, offset, size).items():
                memory = map_file(file, path, _BYTE, (size,), offset)
                layout = (reference["start"], reference["strides"])
                return np.ndarray(reference["shape"], reference["dtype"], memory, *layout)
    except FileNotFoundError:
        pass
    raise OSError(
        f"{path} has been replaced, changed or removed since it was pickled, and the pickle holds "
        "only its path; load the data again"
    )


def _extent(array: NDArray[Any]) -> tuple[int, int]:
    """How many of the bytes that the array spans lie before its first item, and how many in all."""
    reaches = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
    return -sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + array.itemsize


def _stamp(file: BinaryIO, offset: int, size: int) -> dict[str, int]:
    """What tells this file from a later one, which may get its inode, and from its later self.

    The sample is for coarse clocks and copied times. Devices are numbered by each host.
    """
    import zlib

    status, length = os.fstat(file.fileno()), min(size, _SAMPLE_BYTES)
    ends = [os.pread(file.fileno(), length, at) for at in (offset, offset + size - length)]
    return {
        "inode": status.st_ino,
        "size": status.st_size,
        "modified": status.st_mtime_ns,
        "sample": zlib.crc32(b"".join(ends)),
    }


def _holds(file: BinaryIO, whole: "np.memmap[Any, Any]", first: int, size: int) -> bool:
    """Whether the file has these bytes of the memmap. It takes less than pickling them would."""
    mapping: Any = whole.base
    skipped = whole.offset % mmap.ALLOCATIONGRANULARITY
    file.seek(whole.offset + first)
    for at in range(first, first + size, _COMPARED_BYTES):
        length = min(_COMPARED_BYTES, first + size - at)
        if file.read(length) != mapping[skipped + at : skipped + at + length]:
            return False
    return True


def _describe(dtype: np.dtype[Any]) -> Any:
    """Plain values that `np.dtype` takes."""
    if dtype.names is not None and dtype.fields is not None:
        return {
            "names": list(dtype.names),
            "formats": [_describe(dtype.fields[name][0]) for name in dtype.names],
            "offsets": [dtype.fields[name][1] for name in dtype.names],
            "itemsize": dtype.itemsize,
        }
    if dtype.subdtype is not None:
        return _describe(dtype.subdtype[0]), dtype.subdtype[1]
    return dtype.name if _is_from_ml_dtypes(dtype) else dtype.str


def _is_from_ml_dtypes(dtype: np.dtype[Any]) -> bool:
    if dtype.fields is not None:
        return any(_is_from_ml_dtypes(field[0].base) for field in dtype.fields.values())
    return dtype.type.__module__.startswith("ml_dtypes")
