"""Sequence lengths from the files that people keep them in."""

import csv
import json
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchloom._util.limits import MAX_LENGTH
from batchloom.cli._read_arrays import is_numpy_file, read_arrays
from batchloom.io._text import numbered_lines

# Columns and keys that are taken without being named, the likeliest first.
_COUNTS = (
    "length",
    "lengths",
    "len",
    "numframes",
    "nframes",
    "frames",
    "numtokens",
    "ntokens",
    "tokens",
    "inputids",
)
_SECONDS = ("duration", "durations", "dur", "seconds")
_DEFAULT_FRAME_RATE = 100.0
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_MAYBE_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")

Line = tuple[int, str]
Row = tuple[int, list[str]]


class Lengths(NamedTuple):
    values: NDArray[np.int64]
    source: str  # how they were read, for the user to check


class _Cells(NamedTuple):
    name: str  # of the column or key, if it has one
    places: Any  # the line of each value
    values: Any


def read_lengths(path: Path, column: str | None = None, frame_rate: float | None = None) -> Lengths:
    numpy_file = is_numpy_file(path)
    try:
        name, places, cells = _from_numpy(path, column) if numpy_file else _from_text(path, column)
        if len(cells) == 0:
            raise ValueError("it holds no lengths")
        in_seconds = _plain(name) in _SECONDS or (not name and "2dur" in path.name)
        rate = frame_rate or (_DEFAULT_FRAME_RATE if in_seconds else None)
        numbers = cells if numpy_file else _numbers(places, cells, seconds=rate is not None)
        with np.errstate(over="ignore"):  # infinity is refused next
            values = np.rint(numbers * rate) if rate else numbers
        for wrong, rule in (
            (~((numbers >= 0) & (values <= MAX_LENGTH)), "a length must be from 0 to 2^40"),
            (values != np.rint(values), "a length must be whole; for seconds, pass --frame-rate"),
        ):
            if wrong.any():
                at = int(wrong.argmax())
                raise ValueError(
                    f"{'entry' if numpy_file else 'line'} {places[at]} has {cells[at]}, but {rule}"
                )
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    source = f"{path}{f', column {name}' if name else ''}"
    return Lengths(
        values.astype(np.int64), f"{source}, as seconds at {rate:g} frames each" if rate else source
    )


def _plain(name: str) -> str:
    """Without case, punctuation or a unit in brackets that says seconds."""
    return re.sub(r"[(\[](s|secs?|seconds|frames|tokens)[)\]]|[\W_]", "", name.lower())


def _choose(names: list[str], column: str | None) -> int | None:
    plain = list(map(_plain, names))
    wanted = [_plain(column)] if column else [*_COUNTS, *_SECONDS]
    found = next((name for name in wanted if name in plain), None)
    if found is not None and plain.count(found) > 1:
        raise ValueError(f"two columns are called {names[plain.index(found)]!r}")
    return None if found is None else plain.index(found)


def _from_numpy(path: Path, column: str | None) -> _Cells:
    arrays = read_arrays(path)
    chosen = 0 if len(arrays) == 1 else _choose(list(arrays), column)
    if chosen is None:
        raise ValueError(f"pass --column to choose one of {list(arrays)}")
    name, array = list(arrays.items())[chosen]
    if array.dtype.kind not in "iuf" or array.size != max(array.shape, default=-1):
        raise ValueError(
            f"expected one number for each sequence, not {array.dtype}{list(array.shape)}"
        )
    return _Cells(name, range(array.size), array.ravel().astype(np.float64))


def _from_text(path: Path, column: str | None) -> _Cells:
    lines = [line for line in numbered_lines(path) if not line[1].lstrip().startswith("#")]
    if not lines:
        return _Cells("", [], [])
    if lines[0][1].lstrip().startswith("{"):
        return _from_json_lines(lines, column)
    return _from_table(_split(lines), column)


def _from_json_lines(lines: list[Line], column: str | None) -> _Cells:
    key, values = None, []
    for number, line in lines:
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"line {number} is not JSON: {error}") from None
        record = record if isinstance(record, dict) else {}
        if key is None:
            chosen = _choose(list(record), column)
            if chosen is None:
                raise ValueError(f"pass --column to choose one of {list(record)}")
            key = list(record)[chosen]
        if key not in record:
            raise ValueError(f"line {number} has no {key!r}")
        values.append(str(len(record[key]) if isinstance(record[key], list) else record[key]))
    return _Cells(key or "", [number for number, _ in lines], values)


def _split(lines: list[Line]) -> list[Row]:
    """By the first separator that most lines have, or else by spaces."""
    if re.fullmatch(r'"?sep=."?', lines[0][1].strip(" ")):
        lines = lines[1:]
    sample = [re.sub(r'"[^"]*"', "", text.strip(" ")) for _, text in lines[:200]]
    separator = next(
        (s for s in "\t;|," if 2 * sum(s in text for text in sample) > len(sample)), None
    )
    if separator is None and not any('"' in text for _, text in lines):
        return [(number, text.split()) for number, text in lines]
    reader = csv.reader(
        (text + "\n" for _, text in lines), delimiter=separator or " ", skipinitialspace=True
    )
    try:
        rows = [
            (lines[reader.line_num - 1][0], [cell.strip() for cell in cells]) for cells in reader
        ]
    except csv.Error as error:
        raise ValueError(f"line {lines[reader.line_num - 1][0]} cannot be split: {error}") from None
    return [row for row in rows if any(row[1])]


def _from_table(rows: list[Row], column: str | None) -> _Cells:
    def has_number(row: Row) -> bool:
        return any(_NUMBER.fullmatch(cell) for cell in row[1])

    if not rows:
        return _Cells("", [], [])
    if column and column.isdecimal():
        header = [] if has_number(rows[0]) else rows.pop(0)[1]
        at: int | None = int(column) - 1
    else:
        # The header is the first line that names the column; titles may stand above it.
        named = (
            i
            for i, row in enumerate(rows[:10])
            if not has_number(row) and _choose(row[1], column) is not None
        )
        top = max(named, default=-1 if has_number(rows[0]) else 0)
        header, rows = rows[top][1] if top >= 0 else [], rows[top + 1 :]
        at = _choose(header, column)
    width = Counter(len(cells) for _, cells in rows).most_common(1)[0][0] if rows else 1
    if at is None and column is None and rows:
        numeric = [i for i, cell in enumerate(rows[0][1]) if _NUMBER.fullmatch(cell)]
        at = numeric[0] if len(numeric) == 1 else 0 if width == 1 else None
    if rows and (at is None or not 0 <= at < width):
        names = f", or one of {header}" if header else ""
        raise ValueError(f"pass --column with a number from 1 to {width}{names}")
    at = at or 0
    for number, cells in rows:
        if len(cells) <= at or any(cells[len(header) if len(header) >= width else width :]):
            raise ValueError(f"line {number} has {len(cells)} fields, but most have {width}")
        if at > 0 and cells[0].lower().rstrip(":") in ("total", "sum", "grand total"):
            raise ValueError(f"line {number} is a total, not a sequence; remove it")
    name = header[at] if at < len(header) else ""
    return _Cells(name, [number for number, _ in rows], [cells[at] for _, cells in rows])


def _numbers(places: list[int], cells: list[str], *, seconds: bool) -> NDArray[np.float64]:
    for number, cell in zip(places, cells, strict=True):
        if not _NUMBER.fullmatch(cell):
            raise ValueError(f"line {number} has {cell!r:.60}, which is not a number")
        if not seconds and _MAYBE_GROUPED.fullmatch(cell):
            raise ValueError(
                f"line {number} has {cell!r}, which may be thousands or a fraction; "
                "write it without the separator, or pass --frame-rate for seconds"
            )
    return np.array([float(cell.replace(",", ".")) for cell in cells])
