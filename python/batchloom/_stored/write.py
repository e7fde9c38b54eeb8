"""Writing a saved data set, from the descriptions of its columns' rows."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from batchloom._arrays.borrowed import BorrowedArray
from batchloom._arrays.offsets import Offsets
from batchloom._schema.description import Description
from batchloom._schema.sizes import Counts
from batchloom._stored.folder import flush
from batchloom._stored.manifest import MANIFEST, VERSION
from batchloom._stored.npy import NpyWriter

_ROWS_AT_ONCE = 1 << 20


class DataSetWriter:
    """Fills an empty folder. Each part of a column has files of its own, so that mixtures work."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._columns: dict[str, tuple[bool, list[PartWriter]]] = {}

    def parts(self, name: str, count: int, *, concat: bool) -> list["PartWriter"]:
        """The writers of a column's parts. Its first call settles how many there are."""
        if name not in self._columns:
            prefix = self._folder / f"{len(self._columns)}-{_slug(name)}"
            self._columns[name] = concat, [PartWriter(f"{prefix}.{n}") for n in range(count)]
        return self._columns[name][1]

    @property
    def bytes(self) -> int:
        """The bytes of the rows that have been written so far."""
        return sum(part.bytes for _, parts in self._columns.values() for part in parts)

    def finish(self, rows: int) -> None:
        import json  # slow to import

        columns = {
            name: {"concat": concat, "parts": [part.finish() for part in parts]}
            for name, (concat, parts) in self._columns.items()
        }
        manifest = {"version": VERSION, "rows": rows, "columns": columns}
        (self._folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n")
        flush(self._folder / MANIFEST)


class PartWriter:
    """Appends rows to the files of one part of a column."""

    def __init__(self, prefix: str) -> None:
        self._prefix, self._stored_rows, self.bytes = prefix, 0, 0
        self._entry: dict[str, Any] = {}
        self._files: dict[str, NpyWriter] = {}
        self._totals: dict[str, int] = {}  # the last of each role's offsets
        self._order: NpyWriter | None = None

    def append(self, stored: Iterable[Description], order: Counts | None) -> None:
        """Adds the stored rows that `order` numbers, or else all of them."""
        before = self._stored_rows
        for each in stored:
            self._append_arrays(each)
        if order is not None and self._order is None:
            self._order = _started(Path(f"{self._prefix}-order.npy"), np.arange(before))
        if self._order is not None:
            own = np.arange(self._stored_rows - before) if order is None else order
            self._order.append(BorrowedArray(before + own))

    def finish(self) -> dict[str, Any]:
        """Returns the part's entry in the manifest."""
        arrays = {role: file.finish() for role, file in self._files.items()}
        order = {} if self._order is None else {"order": self._order.finish()}
        return {**self._entry, "arrays": arrays, **order}

    def _append_arrays(self, stored: Description) -> None:
        self._entry = {"kind": stored.kind, "options": stored.options, "cut_by": stored.cut_by}
        self._stored_rows += stored.rows
        for role, array in stored.arrays.items():
            is_offsets = isinstance(array, Offsets)
            if role not in self._files:
                path = Path(f"{self._prefix}.{len(self._files)}-{_slug(role)}.npy")
                file = (
                    _started(path, np.zeros(1, np.int64)) if is_offsets else NpyWriter(path, array)
                )
                self._files[role] = file
            if is_offsets:
                self._append_offsets(role, array)
                self.bytes += 8 * len(array)
            else:
                self._files[role].append(array)
                self.bytes += array.array().nbytes

    def _append_offsets(self, role: str, offsets: Offsets) -> None:
        for first in range(0, len(offsets), _ROWS_AT_ONCE):
            lengths = offsets.lengths_between(first, min(first + _ROWS_AT_ONCE, len(offsets)))
            ends = self._totals.get(role, 0) + lengths.cumsum()
            self._files[role].append(BorrowedArray(ends))
            self._totals[role] = int(ends[-1])


def _started(path: Path, numbers: Counts) -> NpyWriter:
    """A new file that holds these numbers."""
    file = NpyWriter(path, BorrowedArray(numbers))
    file.append(BorrowedArray(numbers))
    return file


def _slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", name)[:40]
