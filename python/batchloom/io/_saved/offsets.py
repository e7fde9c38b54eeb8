"""Offsets that are saved beside a column's lengths, so that processes share them as they load.

A reader that does not know of them finds all it needs in the lengths.
"""

from pathlib import Path
from typing import Any

import numpy as np

from batchloom._arrays.borrowed import BorrowedArray
from batchloom._arrays.offsets import Offsets, borrow_offsets
from batchloom.io._saved.folder import OpenFolder
from batchloom.io._saved.npy import NpyWriter, map_array

_FEWEST_ROWS = 1024  # fewer take two pages, which are not worth a file
_ROWS_AT_ONCE = 1 << 20


def write_offsets(folder: Path, files: dict[str, Any]) -> dict[str, Any]:
    """For each of one part's finished files that holds lengths. Returns their entries, by role."""
    entries = {}
    for role, entry in files.items():
        if not _holds_lengths(role) or entry["shape"][0] < _FEWEST_ROWS:
            continue
        path = folder / entry["file"]
        lengths, total = np.load(path, mmap_mode="r"), np.zeros(1, np.int64)
        writer = NpyWriter(path.with_suffix(".offsets.npy"), BorrowedArray(total))
        writer.append(BorrowedArray(total))
        for first in range(0, len(lengths), _ROWS_AT_ONCE):
            total = total[-1] + np.cumsum(lengths[first : first + _ROWS_AT_ONCE], dtype=np.int64)
            writer.append(BorrowedArray(total))
        entries[role] = writer.finish()
    return entries


def map_offsets(folder: OpenFolder, role: str, entry: dict[str, Any], lengths: Any) -> Offsets:
    """They are compared with the first of the lengths. Kernels check each that they use."""
    array, first = map_array(folder, entry), lengths[:_ROWS_AT_ONCE]
    fits = _holds_lengths(role) and array.dtype == np.int64 and array.shape == (len(lengths) + 1,)
    if not (fits and array[0] == 0 and np.array_equal(np.diff(array[: len(first) + 1]), first)):
        raise OSError(f"{folder.path / entry['file']} does not agree with the column's {role}")
    offsets = borrow_offsets(array)
    offsets.require_within(int(array[-1]))
    return offsets


def _holds_lengths(role: str) -> bool:
    return role in ("lengths", "index_lengths", "n_node", "n_edge")
