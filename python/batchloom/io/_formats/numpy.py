"""NumPy's .npy and .npz files."""

import struct
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from batchloom._stored.npy import NpyHeader, read_header
from batchloom._util.optional import require
from batchloom.columns import Sparse
from batchloom.io._errors import reading, require_equal_rows, require_memory
from batchloom.io._source import CHUNK_BYTES, Columns, Source

_SCIPYS = {"data", "format", "shape"}
_LOCAL_HEADER = struct.Struct("<26xHH")  # of a zip's member: the sizes of its name and its extras


class NpySource(Source):
    def open(self) -> list[str]:
        return [self.stem]

    def read(self, names: Sequence[str]) -> Columns:
        with reading(self.label), self.path.open("rb") as file:
            header = _read_header(file, self.path.stat().st_size)
            array = _mapped(self, header, header.size)
        return self.without_scalars({self.stem: array})


class NpzSource(Source):
    """What `savez` wrote is mapped. What `savez_compressed` wrote is unpacked."""

    def open(self) -> list[str]:
        with reading(self.label), zipfile.ZipFile(self.path) as archive:
            members = [each for each in archive.infolist() if each.filename.endswith(".npy")]
        self._members = {each.filename.removesuffix(".npy"): each for each in members}
        self._is_sparse = self._members.keys() > _SCIPYS
        return [self.stem] if self._is_sparse else list(self._members)

    def read(self, names: Sequence[str]) -> Columns:
        if self._is_sparse:
            scipy = require("scipy.sparse", f"the sparse matrix in {self.label}", "sparse")
            require_memory(sum(each.file_size for each in self._members.values()), None)
            with reading(self.label):
                return {self.stem: Sparse(scipy.load_npz(self.path).tocsr())}
        headers = self._headers(names)
        packed = [name for name in headers if self._is_packed(name)]
        require_memory(sum(headers[name].nbytes for name in packed))
        with reading(self.label), zipfile.ZipFile(self.path) as archive:
            return {name: self._whole(archive, name, headers[name]) for name in headers}

    def chunks(self, names: Sequence[str]) -> Iterator[Columns]:
        headers = {} if self._is_sparse else self._headers(names)
        if not any(map(self._is_packed, headers)) or any(
            h.fortran or not h.nbytes for h in headers.values()
        ):
            yield self.read(names)
            return
        rows = next(iter(headers.values())).shape[0]
        step = max(rows * CHUNK_BYTES // sum(each.nbytes for each in headers.values()), 1)
        with reading(self.label), zipfile.ZipFile(self.path) as archive, ExitStack() as stack:
            files = {n: stack.enter_context(archive.open(self._members[n])) for n in headers}
            for name, file in files.items():
                file.read(headers[name].size)
            for first in range(0, rows, step):
                self.progress = first / rows
                count = min(step, rows - first)
                yield {name: _next_rows(files[name], headers[name], count) for name in files}

    def _is_packed(self, name: str) -> bool:
        return self._members[name].compress_type != zipfile.ZIP_STORED

    def _headers(self, names: Sequence[str]) -> dict[str, NpyHeader]:
        headers = {}
        with zipfile.ZipFile(self.path) as archive:
            for name in names:
                with (
                    reading(f"{name!r:.80} in {self.label}"),
                    archive.open(self._members[name]) as file,
                ):
                    headers[name] = _read_header(file, self._members[name].file_size)
        headers = self.without_scalars(headers)
        require_equal_rows({name: each.shape[0] for name, each in headers.items()})
        return headers

    def _whole(self, archive: zipfile.ZipFile, name: str, header: NpyHeader) -> Any:
        member = self._members[name]
        if self._is_packed(name):
            with archive.open(member) as file:
                return npy.read_array(file)
        with self.path.open("rb") as file:
            file.seek(member.header_offset)
            skipped = _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size)))
        return _mapped(self, header, member.header_offset + skipped + header.size)


def _read_header(file: IO[bytes], file_size: int) -> NpyHeader:
    header = read_header(file)
    if header.dtype.hasobject:
        raise ValueError(
            "Object arrays need pickle, which could run any code; if you trust the file, "
            "use numpy.load(..., allow_pickle=True)"
        )
    if header.size + header.nbytes > file_size:
        kind = f"{header.dtype}{list(header.shape)}"
        raise ValueError(f"it is cut short: {file_size:,} bytes cannot hold {kind}")
    return header


def _mapped(source: Source, header: NpyHeader, start: int) -> Any:
    if header.fortran:
        return source.map(header.dtype, header.shape[::-1], start).T
    return source.map(header.dtype, header.shape, start)


def _next_rows(file: IO[bytes], header: NpyHeader, count: int) -> Any:
    data = file.read(header.nbytes // header.shape[0] * count)
    return np.frombuffer(data, header.dtype).reshape(count, *header.shape[1:])
