"""Lengths from tables in text and from JSON."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import Any

import numpy as np

from batchloom.cli._lengths import names as about
from batchloom.cli._lengths.cells import BadCellError, as_text, is_length, read_cells
from batchloom.cli._lengths.units import Numbers, Request
from batchloom.io._csv.records import Record
from batchloom.io._csv.source import CsvSource, is_total
from batchloom.io._json.rows import VALUE
from batchloom.io._json.source import JsonSource

_SAMPLE_ROWS = 300
_MOST_CLASSES = 20

Cells = tuple[list[Any], list[list[str]]]  # the line or the place of each row, and some columns


class _Csv:
    def __init__(self, source: CsvSource) -> None:
        self._source, self._table = source, source.table
        self.names = self._table.header or [""] * self._table.width

    def sample(self, at: int) -> list[str]:
        return [row.cells[at].strip() for row in self._table.sample]

    def cells(self, columns: Sequence[int]) -> Cells:
        def collect(chunks: Iterator[list[Record]]) -> Cells:
            lines: list[int] = []
            cells: list[list[str]] = [[] for _ in columns]
            for rows in chunks:
                if 0 not in columns and (total := next(filter(is_total, rows), None)):
                    raise ValueError(f"line {total.line:,} is a total, not a sequence; remove it")
                lines += [row.line for row in rows]
                for at, column in zip(columns, cells, strict=True):
                    column.extend([row.cells[at].strip() for row in rows])
            return lines, cells

        found = self._table.scan(collect)
        self._source.add_notes(self._table.notes())
        return found


class _Json:
    def __init__(self, source: JsonSource) -> None:
        self._rows, self._keys = source.rows, source.names
        self.names = ["" if name == VALUE else name for name in source.names]

    def sample(self, at: int) -> list[str]:
        key = self._keys[at]
        with closing(self._rows.rows([key])) as rows:
            return [as_text(row.fields.get(key, ""), key) for row in islice(rows, _SAMPLE_ROWS)]

    def cells(self, columns: Sequence[int]) -> Cells:
        keys = [self._keys[at] for at in columns]
        places: list[str] = []
        cells: list[list[str]] = [[] for _ in columns]
        for place, fields, _ in self._rows.rows(keys):
            places.append(place)
            for key, column in zip(keys, cells, strict=True):
                if key not in fields:
                    raise ValueError(f"{place} has no {key!r:.60}")
                column.append(as_text(fields[key], key))
        return places, cells


def from_text(source: CsvSource | JsonSource, request: Request) -> Numbers:
    table = _Csv(source) if isinstance(source, CsvSource) else _Json(source)
    if not table.names:
        raise ValueError("it holds no lengths")
    columns = (
        [about.named(table.names, request.column)] if request.column else _guess(table, source.stem)
    )
    places, cells = table.cells(columns)

    def place(row: int) -> str:
        return f"line {places[row]:,}" if isinstance(places[row], int) else str(places[row])

    labels = [table.names[at] or str(at + 1) for at in reversed(columns)]
    origin = (
        f"column {' minus column '.join(labels):.120}"
        if any(table.names[1:]) or len(table.names) > 1 or table.names[0]
        else ""
    )
    name = table.names[columns[-1]]
    name = name if about.words_of(name) else source.stem
    if (
        request.column
        and not about.is_tokens(name)
        and not about.speaks_of_lengths(name)
        and _is_text(cells[0])
    ):
        sizes = np.array(list(map(len, cells[0])), float)
        return Numbers(sizes, name, f"{origin}, in characters", place, "frames")
    unit = request.unit_for(name)
    if len(columns) > 1 and not unit and any("." in cell or "," in cell for cell in cells[1]):
        unit = "seconds"
    found = []
    for column in cells:
        try:
            found.append(read_cells(column, name, unit, source.options.decimal))
        except BadCellError as error:
            raise ValueError(f"{place(column.index(error.cell))} {error}") from None
    values, own_unit, remark = found[-1]
    if len(columns) > 1:
        values, own_unit = values - found[0][0], own_unit or unit
    return Numbers(values, name, ", ".join(filter(None, [origin, remark])), place, own_unit)


def _guess(table: _Csv | _Json, file_name: str) -> list[int]:
    """One column, or a start and an end."""
    names = table.names
    if (likely := about.likeliest(names)) is not None:
        return [likely]
    if span := about.span_in(names):
        return list(span)
    if len(names) == 1 and not about.is_no_length(names[0]):
        return [0]
    doubt = "no column is clearly the lengths"
    if len(names) > _MOST_CLASSES:
        raise about.ask_for_column(names, doubt)
    samples = [table.sample(at) for at in range(len(names))]
    numeric = [at for at, cells in enumerate(samples) if not _is_text(cells)]
    if not any(names) and _are_segments(samples, numeric, file_name):
        return [2, 3]
    others = [at for at in numeric if not about.is_id(names[at])]
    if len(others) > 1:
        others = [at for at in others if names[at] or not _counts_rows(samples[at])]
    if len(others) != 1 or about.is_no_length(names[others[0]]):
        raise about.ask_for_column(names, doubt)
    if not (about.speaks_of_lengths(names[others[0]]) or about.speaks_of_lengths(file_name)):
        prose = any(2 * sum(" " in cell for cell in cells) > len(cells) for cells in samples)
        if _may_be_labels(samples[others[0]], beside_prose=prose):
            raise about.ask_for_column(names, "its only numbers may be labels")
    return others


def _is_text(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells[:_SAMPLE_ROWS] if cell]
    return 2 * sum(is_length(cell) or cell[0] == "[" for cell in filled) < max(len(filled), 1)


def _counts_rows(cells: list[str]) -> bool:
    return any(cells == [str(first + at) for at in range(len(cells))] for first in (0, 1))


def _may_be_labels(cells: list[str], *, beside_prose: bool) -> bool:
    """Labels are small or few, or count from 0 or 1."""
    classes = set(cells)
    small = classes <= {str(number) for number in range(-1, _MOST_CLASSES)}
    from_the_start = not classes.isdisjoint(["0", "1"])
    if beside_prose:
        few = len(classes) <= min(len(cells) / 2, _MOST_CLASSES)
        return small or few or from_the_start
    return small and from_the_start and len(classes) < len(cells)


def _are_segments(samples: list[list[str]], numeric: list[int], file_name: str) -> bool:
    """Kaldi's lines of an utterance, its recording, a start and an end, and perhaps a channel."""
    if len(samples) not in (4, 5) or not {2, 3} <= set(numeric):
        return False
    in_seconds = numeric == [2, 3] and any("." in cell or "," in cell for cell in samples[3])
    return "segments" in file_name.lower() or (in_seconds and all(map(_ends_later, *samples[2:4])))


def _ends_later(start: str, end: str) -> bool:
    try:
        return float(start.replace(",", ".")) < float(end.replace(",", "."))
    except ValueError:
        return False
