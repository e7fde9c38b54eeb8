"""A speech manifest: a table in which one column gives the paths of audio files."""

import os
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from batchloom._util.checks import naming
from batchloom._util.terminal import listed
from batchloom.columns import Audio, Concat, Objects, as_chunked, fits
from batchloom.io._errors import NOTHING_TO_PAIR
from batchloom.io._formats.audio import Clip, Span, clips_of, is_audio
from batchloom.io._source import Asked, Columns, chosen, matching
from batchloom.io._tables import Shards, TableFile
from batchloom.io._values import as_column, cells_of

AUDIO = "audio"
_TIMES = ("duration", "offset")  # in seconds, as in NeMo's manifests
_OTHER_STARTS = ("start", "start_time")  # whose unit nothing tells
_USUAL_FOLDERS = ("clips", "wavs", "audio")  # the first is Common Voice's


class Manifest:
    """Any table, which gains the column `audio` if its cells name audio files that exist.

    Args:
        on: The column of the paths, if the user has named it.
    """

    def __init__(self, table: Shards, files: Sequence[TableFile], on: str | None) -> None:
        self._table, self._files, self._on = table, files, on
        self.names = table.names

    @property
    def progress(self) -> float | None:
        return self._table.progress

    def read(self, columns: Asked) -> Columns:
        table = self._table.read(self._needed(columns))
        if name := self._column_of_paths(table, columns, self._files[0]):
            cells = _cells_in(table, name)
            ends = accumulate(as_chunked(table[name]).part_sizes, initial=0)
            parts = [
                _audio(file, name, {key: each[slice(*rows)] for key, each in cells.items()})
                for file, rows in zip(self._files, pairwise(ends), strict=True)
            ]
            table[AUDIO] = Concat(parts) if parts[1:] else parts[0]
        return self._chosen(table, columns)

    def chunks(self, columns: Asked) -> Iterator[Columns]:
        name = None
        for number, chunk in enumerate(self._table.chunks(self._needed(columns))):
            file = self._table.current
            name = name if number else self._column_of_paths(chunk, columns, file)
            if name:
                chunk[AUDIO] = _audio(file, name, _cells_in(chunk, name))
            yield self._chosen(chunk, columns)

    def _needed(self, columns: Asked) -> Asked:
        """The table's columns from which these come."""
        if not columns or AUDIO not in columns:
            return columns
        if not matching(self.names, AUDIO):
            return None
        return [*columns, *(name for name in (*_TIMES, *_OTHER_STARTS) if name in self.names)]

    def _chosen(self, table: Columns, columns: Asked) -> Columns:
        with naming(self._files[0].label):
            return {name: table[name] for name in chosen(list(table), columns)}

    def _column_of_paths(self, table: Columns, columns: Asked, file: TableFile) -> str | None:
        if columns and AUDIO not in columns:
            return None
        firsts = {name: _first_path(table[name]) for name in table if self._on in (None, name)}
        paths = {name: path for name, path in firsts.items() if path}
        found = [name for name, path in paths.items() if _folder_of(path, file.path)]
        if len(found) == 1 and (found == [AUDIO] or AUDIO not in table):
            if not (start := _other_start(table)):
                return found[0]
            reason = _cannot_cut(start)
        elif len(found) > 1:
            reason = f"each of {listed(found)} names audio files; choose one with on="
        elif paths and not found:
            reason = f"{listed(list(paths.values())[:1])} is not found; give its folder too"
        elif self._on:
            raise ValueError(NOTHING_TO_PAIR)
        else:
            return None
        if self._on or columns:
            raise ValueError(f"{file.label}: {reason}")
        file.note(f"no audio is read, since {reason}")
        return None


def spans_in(table: Columns) -> list[Span] | None:
    """The part of its recording that each row is, unless all are whole recordings."""
    if start := _other_start(table):
        raise ValueError(_cannot_cut(start))
    return _spans({name: cells_of(table[name]) for name in _TIMES if name in table})


def _spans(cells: dict[str, list[Any]]) -> list[Span] | None:
    if "offset" not in cells:
        return None
    starts = np.nan_to_num(_seconds("offset", cells["offset"]))
    ends = starts + _seconds("duration", cells.get("duration", [None]))
    return list(zip(starts.tolist(), np.nan_to_num(ends, nan=-1).tolist(), strict=True))


def _seconds(name: str, cells: list[Any]) -> Any:
    """Numbers that are not negative, or NaN where one is missing."""
    for cell in cells:
        if cell is not None and (type(cell) not in (int, float) or cell < 0 or cell > 2**32):
            raise ValueError(f"column {name!r} must hold seconds, not {cell!r:.60}")
    return np.array(cells, np.float64)


def _other_start(table: Columns) -> str | None:
    return next((n for n in _OTHER_STARTS if n in table and any(cells_of(table[n]))), None)


def _cannot_cut(name: str) -> str:
    return (
        f"the column {name!r} makes each row a part of a recording; give the parts in seconds as "
        "'offset' and 'duration', or rename the column"
    )


def _cells_in(table: Columns, paths: str) -> dict[str, list[Any]]:
    return {name: cells_of(table[name]) for name in (paths, *_TIMES) if name in table}


def _first_path(column: Any) -> str | None:
    column = as_column(column)
    is_text = len(column) and isinstance(as_chunked(column).chunks[0], Objects)
    cell = column[0] if is_text else None
    return cell if isinstance(cell, str) and is_audio(cell.strip()) else None


def _as_path(cell: str) -> str:
    return cell.strip().replace("\\", "/")


def _folder_of(cell: str, manifest: Path) -> Path | None:
    """The folder from which a manifest's path starts."""
    own = manifest.absolute().parent
    folders = [own, *(own / name for name in _USUAL_FOLDERS), Path.cwd(), *own.parents]
    # Unlike pathlib's, this `isfile` takes any text.
    return next((f for f in folders if os.path.isfile(f / _as_path(cell))), None)  # noqa: PTH113


def _audio(file: TableFile, name: str, cells: dict[str, list[Any]]) -> Audio:
    """The recordings of some rows of one manifest."""
    with naming(file.label):
        paths, spans = _located(cells[name], name, file.path), _spans(cells)
    clips = clips_of(list(map(Clip, paths, spans) if spans else map(Clip, paths)))
    if spans or "duration" not in cells:
        return Audio(clips)
    seconds = cells["duration"]
    if all(type(each) in (int, float) and each >= 0 for each in seconds) and all(
        fits(header, seconds[row]) for row, header in clips.some_headers.items()
    ):
        return Audio(clips, durations=seconds)
    file.note("its durations are not the files' seconds, so those come from the files' headers")
    return Audio(clips)


def _located(cells: list[Any], column: str, manifest: Path) -> list[str]:
    """The cells as paths of files that exist. Folders are listed, which is quicker than asking."""

    @cache
    def names_in(folder: str) -> set[str]:
        return set(os.listdir(folder)) if os.path.isdir(folder) else set()  # noqa: PTH112, PTH208

    start = (cells and _folder_of(str(cells[0]), manifest)) or manifest.absolute().parent
    paths = [os.path.join(start, _as_path(str(cell))) for cell in cells]  # noqa: PTH118
    for cell, path in zip(cells, paths, strict=True):
        folder, name = os.path.split(path)
        if name not in names_in(folder) and not os.path.isfile(path):  # noqa: PTH113
            raise ValueError(
                f"column {column!r:.60} has {cell!r:.200}, which is no file in {start}; add it, "
                "or remove its row"
            )
    return paths
