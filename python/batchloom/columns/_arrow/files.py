"""Arrow's buffers that lie in mapped files, and how they travel to another process.

Arrow does not tell which file a buffer is mapped from, but Linux does. On other systems no buffer
counts as mapped.
"""

import weakref
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchloom._arrays.mapped_file import map_file
from batchloom._arrays.memmap import file_identity, map_again, reference_to

_BY_VALUE = -1  # in place of a file's number

# So that the columns of a table map each file once between them.
_unpickled: "weakref.WeakValueDictionary[str, NDArray[Any]]" = weakref.WeakValueDictionary()


class _Region(NamedTuple):
    start: int
    end: int
    offset: int  # in the file
    path: str  # that of a removed file ends in " (deleted)"


class MappedFiles:
    """The files that this process has mapped now, and whose mappings show what the file holds."""

    def __init__(self) -> None:
        try:
            lines = Path("/proc/self/maps").read_text(errors="surrogateescape").split("\n")
        except OSError:
            lines = []
        self._regions = []
        for fields in (line.split(maxsplit=5) for line in lines):
            if fields[5:] and fields[5].startswith("/") and fields[1] in ("r--p", "r--s", "rw-s"):
                start, end = (int(address, 16) for address in fields[0].split("-"))
                self._regions.append(_Region(start, end, int(fields[2], 16), fields[5]))
        self._starts = [region.start for region in self._regions]

    def find(self, vector: NDArray[Any]) -> tuple[str, int] | None:
        """The file that holds a contiguous array, and at which byte."""
        address = vector.ctypes.data
        at = bisect_right(self._starts, address) - 1
        if at < 0 or not vector.size or address + vector.nbytes > self._regions[at].end:
            return None
        region = self._regions[at]
        return region.path, region.offset + address - region.start


def portable_vectors(vectors: Sequence[NDArray[Any]], files: MappedFiles) -> dict[str, Any]:
    """What to pickle in their place. A file is named once, however many of them it holds."""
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
    """Raises OSError if a file has changed since."""
    files, copies = [_map(reference) for reference in state["files"]], iter(state["copies"])
    return [
        next(copies)
        if file == _BY_VALUE
        else np.frombuffer(files[file], state["dtypes"][dtype], count, offset)
        for file, offset, count, dtype in state["places"].tolist()
    ]


def _reference_to(path: str) -> dict[str, Any] | None:
    """To the whole file, unless it has gone."""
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
