"""Arrow's buffers that lie in mapped files, and how they travel to another process.

Arrow does not tell which file a buffer is mapped from, but Linux does. On other systems no buffer
counts as mapped.
"""

import os
import weakref
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchloom import _core
from batchloom._arrays.mapped_file import map_file, watch_region
from batchloom._arrays.memmap import file_identity, map_again, reference_to

_BY_VALUE = -1  # in place of a file's number

# So that the columns of a table map each file once between them.
_unpickled: "weakref.WeakValueDictionary[str, NDArray[Any]]" = weakref.WeakValueDictionary()


class _Region(NamedTuple):
    path: str
    inode: int
    memory: range  # of addresses
    offset: int  # in the file


class MappedFiles:
    """The files that this process has mapped now, and whose mappings show what the file holds.

    Linux takes a while to list them, so one of these should serve a whole table.
    """

    def __init__(self) -> None:
        try:
            self._lines = Path("/proc/self/maps").read_bytes().split(b"\n")[:-1]
        except OSError:
            self._lines = []

    def find(self, vector: NDArray[Any]) -> tuple[str, int] | None:
        """The file that holds a contiguous array, and at which byte.

        The path of a removed file ends in " (deleted)".
        """
        region = self._region_of(vector)
        return region and (region.path, region.offset + vector.ctypes.data - region.memory.start)

    def watch(self, vector: NDArray[Any]) -> _core.MappedFile | None:
        """A watch on the file that holds a contiguous array.

        A file that the caller mapped may be touched, as caches are to keep them from a purge.
        """
        known = _core.mapped_file_at(vector.ctypes.data) if vector.size else None
        region = None if known else self._region_of(vector)
        return watch_region(*region, by_time=False) if region else known

    def _region_of(self, vector: NDArray[Any]) -> _Region | None:
        address = vector.ctypes.data
        at = bisect_right(self._lines, address, key=lambda line: int(line[: line.index(b"-")], 16))
        if at == 0 or not vector.size:
            return None
        span, access, offset, _, inode, *path = self._lines[at - 1].split(maxsplit=5)
        start, end = (int(each, 16) for each in span.split(b"-"))
        shows_file = path and path[0].startswith(b"/") and access in (b"r--p", b"r--s", b"rw-s")
        if not shows_file or address + vector.nbytes > end:
            return None
        return _Region(os.fsdecode(path[0]), int(inode), range(start, end), int(offset, 16))


@contextmanager
def watching(chunks: Sequence[Any]) -> Iterator[None]:
    """Lets the arrays that are borrowed from these Arrow arrays find their files' watches."""
    found = (each for chunk in chunks for each in chunk.buffers() if each)
    # Arrow's own allocations are mutable and whole, and need no listing of the process's files.
    buffers = [each for each in found if each.parent is not None or not each.is_mutable]
    files = MappedFiles() if buffers else None
    watches = [files.watch(np.frombuffer(each, np.uint8)) for each in buffers] if files else []
    yield
    watches.clear()


def portable_vectors(vectors: Sequence[NDArray[Any]], files: MappedFiles) -> dict[str, Any]:
    """What to pickle in place of vectors. A file is named once, however many of them it holds."""
    found = [files.find(vector) for vector in vectors]
    references = {path: _reference_to(path) for path in {place[0] for place in found if place}}
    numbers = {path: n for n, path in enumerate(sorted(p for p in references if references[p]))}
    places, copies = np.full((len(vectors), 4), _BY_VALUE, np.int64), []
    dtypes = sorted({vector.dtype.str for vector in vectors})
    for at, (vector, place) in enumerate(zip(vectors, found, strict=True)):
        if place is None or (reference := references[place[0]]) is None:
            copies.append(vector)
            continue
        path, offset = place
        if offset + vector.nbytes > reference["size"]:  # reading it would end the process
            raise OSError(f"{path} has been cut to {reference['size']:,} bytes while mapped")
        places[at] = numbers[path], offset, len(vector), dtypes.index(vector.dtype.str)
    named = [references[path] for path in numbers]
    return {"files": named, "places": places, "dtypes": dtypes, "copies": copies}


def restore_vectors(state: Mapping[str, Any]) -> list[NDArray[Any]]:
    """The vectors of `portable_vectors`. Raises OSError if a file has changed since."""
    files, copies = [_map(reference) for reference in state["files"]], iter(state["copies"])
    return [
        next(copies)
        if file == _BY_VALUE
        else np.frombuffer(files[file], state["dtypes"][dtype], count, offset)
        for file, offset, count, dtype in state["places"].tolist()
    ]


def _reference_to(path: str) -> dict[str, Any] | None:
    """A reference to the whole file, unless it has gone."""
    try:
        with Path(path).open("rb") as file:
            size = file.seek(0, 2)
            whole = map_file(file, path, np.dtype(np.uint8), (size,), 0) if size else None
    except OSError:
        return None
    if whole is None:
        raise OSError(f"{path} has been cut to 0 bytes while mapped")
    return reference_to(whole, file_identity(whole))


def _map(reference: Mapping[str, Any]) -> NDArray[Any]:
    checked = map_again(reference)
    return _unpickled.setdefault(repr((reference["path"], reference["stamp"])), checked)
