"""Finding the file or the utterance that each row of a table names."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from batchloom._util.terminal import listed
from batchloom.io._errors import question

NO_FILE = -1
SPLIT = re.compile(  # as in train2017, trainset and trainA, but not trainer
    r"(?<![a-z])(train(ing)?|val(id(ation)?)?|dev|test(ing)?|eval|unlabell?ed)(set|data)?"
    r"((?![a-z])|(?-i:(?<=[a-z])(?=[A-Z])))",
    re.IGNORECASE,
)
_SUFFIX = re.compile(r"\.[A-Za-z]\w{1,3}$")
_ID = re.compile(r"(?<![a-zA-Z])id$|I[dD]$")


class Names:
    """The names of files, by which a cell may call them: with a suffix or folders, or without."""

    def __init__(self, keys: Sequence[str], near: Sequence[Path]) -> None:
        """Indexes the keys. `near` are the folders from which a cell's path may start."""
        self.keys, self._near = keys, near
        self._paths = paths = [key.split("/") for key in keys]
        depths = range(1, max(map(len, paths), default=1) + 1)
        distinct = (d for d in depths if len({tuple(p[-d:]) for p in paths}) == len(paths))
        self._depth = next(distinct, 0)  # so many of a path's last parts tell the files apart
        if not self._depth:
            ((key, _),) = Counter(keys).most_common(1)
            raise ValueError(f"{key!r:.80} comes twice, so its rows cannot be paired by name")
        names = ["/".join(path[-self._depth :]) for path in paths]
        stems = [_SUFFIX.sub("", name) for name in names]
        self._rows: dict[str, int] = {}
        # An id of 7 names 007.jpg, unless there is also a 7.jpg.
        for aliases in [stem.lstrip("0") or "0" for stem in stems], stems, names:
            counts = Counter(aliases)
            self._rows.update((a, row) for row, a in enumerate(aliases) if counts[a] == 1)

    def find(self, cell: object) -> int:
        if type(cell) not in (str, int):
            return NO_FILE
        parts = str(cell).strip().replace("\\", "/").split("/")
        name = "/".join(parts[-self._depth :])
        row = self._rows.get(name if name in self._rows else _SUFFIX.sub("", name), NO_FILE)
        # val/1.jpg is not train/1.jpg, though a path from another machine may name it.
        if row != NO_FILE and len(parts) > 1 and parts[-2:-1] != self._paths[row][-2:-1]:
            splits = map(SPLIT.search, [parts[-2], *self._paths[row][-2:-1]])
            if len({each[1][:3].lower() for each in splits if each}) > 1:
                return NO_FILE
            there = (at for folder in self._near if (at := folder / "/".join(parts)).exists())
            if Path(self.keys[row]).exists() and not all(map(Path(self.keys[row]).samefile, there)):
                return NO_FILE
        return row


def pair(
    names: Names, columns: Mapping[str, Sequence[Any]], subject: str
) -> tuple[str, list[int]] | None:
    """The one column that names the files, and each row's file. None if no cell names any."""
    found = {name: list(map(names.find, cells)) for name, cells in columns.items()}
    # A column of file names outranks one of numbers, which may only count the rows.
    found = {n: rows for n, rows in found.items() if _are_file_names(columns[n], rows)} or found
    named = {name: set(rows) - {NO_FILE} for name, rows in found.items()}
    whole = [n for n in found if len(named[n]) == len(names.keys) and NO_FILE not in found[n]]
    if len({tuple(found[name]) for name in whole}) > 1:
        raise question(f"each of the columns {listed(whole)} may name {subject}", "on")
    best = whole[0] if whole else max(named, key=lambda name: len(named[name]), default="")
    if not named.get(best):
        return None
    rows = found[best]
    if NO_FILE in rows:
        row = rows.index(NO_FILE)
        raise ValueError(
            f"row {row + 1:,} has {columns[best][row]!r:.80} in column {best!r:.60}, which is not "
            f"among {subject} ({rows.count(NO_FILE):,} such in all); add it, or remove the row"
        )
    if unnamed := np.setdiff1d(np.arange(len(names.keys)), rows).tolist():
        raise ValueError(
            f"no row has {names.keys[unnamed[0]]!r:.200} in column {best!r:.60} "
            f"({len(unnamed):,} such in all); add its row, or remove it"
        )
    return best, rows


def with_whole_ids(columns: Mapping[str, Any], on: str | None) -> dict[str, Any]:
    """pandas writes the id 7 as 7.0, once its column has had an empty cell."""
    return {
        name: list(map(int, cells)) if (on or _ID.search(name)) and _are_whole(cells) else cells
        for name, cells in columns.items()
    }


def _are_whole(cells: Sequence[Any]) -> bool:
    return all(type(cell) is float and cell.is_integer() for cell in cells)


def _are_file_names(cells: Sequence[Any], rows: list[int]) -> bool:
    return 2 * rows.count(NO_FILE) < len(rows) and bool(_SUFFIX.search(str(cells[0])))
