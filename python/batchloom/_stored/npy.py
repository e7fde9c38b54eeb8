"""One .npy file: written in chunks, and mapped after checking."""

import ast
import math
import os
import re
import struct
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from batchloom._arrays.borrowed import BorrowedArray
from batchloom._arrays.mapped_file import map_file
from batchloom._stored.folder import OpenFolder
from batchloom._util.checks import integer
from batchloom._util.optional import require

_CHUNK_BYTES = 64 << 20
_LONGEST_HEADER = 10_000
_ALIGNMENT = 4096  # so that rows of a page's size, or a fraction of it, do not straddle pages


class NpyHeader(NamedTuple):
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype[Any]
    size: int

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class NpyWriter:
    """Appends rows. The header has room for any row count, and is written last."""

    def __init__(self, path: Path, model: BorrowedArray) -> None:
        self._path, self._row_shape, self._rows = path, model.shape[1:], 0
        self._model, self._dtype = model.dtype, model.dtype.numpy
        self._element = f"torch.{model.dtype.name}" if model.dtype.torch_only else None
        if self._dtype.type.__module__.startswith("ml_dtypes"):
            self._element = f"ml_dtypes.{self._dtype.name}"
        self._stored = np.dtype(f"i{self._dtype.itemsize}") if self._element else self._dtype
        path.write_bytes(self._header())

    def append(self, source: BorrowedArray) -> None:
        if source.dtype != self._model:
            raise ValueError(
                f"it is stored as {source.dtype}, but goes into one file with {self._model}; "
                "convert one of them, or make them parts of a Concat"
            )
        if source.shape[1:] != self._row_shape:
            raise ValueError(
                f"its rows are stored in the shape {source.shape[1:]}, but go into one file with "
                f"rows of {self._row_shape}; make them parts of a Concat"
            )
        array = source.array()
        step = _CHUNK_BYTES // (array[:1].nbytes + 1) + 1

        def write() -> None:
            with self._path.open("ab") as file:
                for first in range(0, len(array), step):
                    rows = array[first : first + step]
                    file.write(np.ascontiguousarray(rows, self._dtype).tobytes())

        source.reading(write)
        source.require_unchanged()
        self._rows += len(array)

    def finish(self) -> dict[str, Any]:
        """Returns the file's entry in the manifest."""
        with self._path.open("r+b") as file:
            file.write(self._header())
            file.flush()
            os.fsync(file.fileno())
        entry = {"file": self._path.name, **_summary(self._stored, (self._rows, *self._row_shape))}
        return {**entry, "element": self._element} if self._element else entry

    def _header(self) -> bytes:
        rest = "".join(f" {size}," for size in self._row_shape)
        description = ascii(npy.dtype_to_descr(self._stored))
        text = (
            f"{{'descr': {description}, 'fortran_order': False, 'shape': ({self._rows:20},{rest})}}"
        )
        start = npy.magic(2, 0)
        size = -(-(len(start) + 4 + len(text) + 1) // _ALIGNMENT) * _ALIGNMENT - len(start) - 4
        if size > _LONGEST_HEADER:
            raise TypeError("its dtype has too many fields for NumPy to read back")
        return start + struct.pack("<I", size) + text.ljust(size - 1).encode() + b"\n"


def map_array(folder: OpenFolder, entry: dict[str, Any]) -> Any:
    """The array that a manifest's entry describes, provided that the file agrees with it."""
    if Path(entry["file"]).name != entry["file"]:
        raise ValueError(f"the file {entry['file']!r} is not inside the folder")
    path = folder.path / entry["file"]
    library, _, element = str(entry.get("element", "")).partition(".")
    try:
        with folder.open(entry["file"]) as file:
            shape, fortran, dtype, start = read_header(file)
            if dtype.hasobject or fortran:
                raise ValueError("it holds objects, or is in Fortran order")
            size = os.fstat(file.fileno()).st_size
            # Copy-on-write for torch, which cannot take read-only memory. Pages are still shared.
            mode: Any = "c" if library == "torch" else "r"
            array = map_file(file, str(path), dtype, shape, start, mode)
    except OSError:
        raise
    except Exception as error:  # parsing a header raises errors of many types
        raise OSError(f"{path} is cut short or damaged: {error}") from error
    found = _summary(array.dtype, array.shape)
    if any(entry[key] != value for key, value in found.items()):
        raise OSError(
            f"{path} holds {found['dtype']} {found['shape']}, "
            f"but the manifest says {entry['dtype']} {entry['shape']}"
        )
    if size != start + array.nbytes:
        raise OSError(f"{path} is longer than its header says")
    if not library:
        return array
    if library == "torch":
        torch = require("torch", f"the dtype of {path}", "torch")
        kind = getattr(torch, element, None)
        if (
            isinstance(kind, torch.dtype)
            and torch.empty(0, dtype=kind).element_size() == dtype.itemsize
        ):
            return torch.from_numpy(array).view(kind)
    elif library == "ml_dtypes":
        import ml_dtypes

        return array.view(getattr(ml_dtypes, element))
    raise ValueError(f"{entry['element']!r} is not a type that the values in {path} can have")


def read_header(file: IO[bytes]) -> NpyHeader:
    """Parses a header. NumPy's second try at a damaged one takes seconds on our padding."""
    version = npy.read_magic(file)
    size = int.from_bytes(file.read(2 if version == (1, 0) else 4), "little")
    if size > _LONGEST_HEADER:
        raise ValueError(f"its header has {size:,} bytes, and may have {_LONGEST_HEADER:,}")
    text = file.read(size).decode("utf-8" if version > (2, 0) else "latin-1").rstrip(" \n")
    header = ast.literal_eval(re.sub(r"(?<=\d)L(?=[,)])", "", text))  # Python 2 wrote (10L, 3L)
    shape = tuple(integer("a size", each) for each in header["shape"])
    return NpyHeader(
        shape, header["fortran_order"], npy.descr_to_dtype(header["descr"]), file.tell()
    )


def _summary(dtype: np.dtype[Any], shape: tuple[int, ...]) -> dict[str, Any]:
    return {"dtype": dtype.str, "shape": list(shape)}
