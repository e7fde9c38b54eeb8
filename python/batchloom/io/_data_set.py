"""Columns to and from one folder of .npy files, whose format is in `_stored/`."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import batchloom.columns
from batchloom._stored.read import SavedPart, read_data_set
from batchloom._stored.write import DataSetWriter
from batchloom._util.checks import naming
from batchloom.columns import Concat, Dense, Table, Take, require_alike, restored, saved_rows


def read_folder(folder: str | os.PathLike[str]) -> dict[str, Any]:
    for name in batchloom.columns.__all__:  # a kind is known once its class has been imported
        getattr(batchloom.columns, name)
    return read_data_set(folder, _column_of)


def write_chunks(folder: Path, chunks: Iterable[Any]) -> None:
    """Saves tables end to end, in a folder that is empty."""
    writer, rows = DataSetWriter(folder), 0
    for number, table in enumerate(alike_tables(chunks)):
        append(writer, table, number)
        rows += table.rows
    writer.finish(rows)


def alike_tables(chunks: Iterable[Any]) -> Iterator[Table]:
    """Each chunk as a table, provided that there is one and that they can lie end to end."""
    first = None
    for number, chunk in enumerate(chunks):
        with naming(f"chunk {number}"):
            table = Table(chunk)
            first = first or table.columns
            if first.keys() != table.columns.keys():
                raise ValueError(f"its columns are {list(table.columns)}, not {list(first)}")
        for name, column in table.columns.items():
            with naming(f"column {name!r} of chunk {number}"):
                if len(column.parts) != (parts := len(first[name].parts)):
                    raise ValueError(
                        f"it has {len(column.parts)} parts, but had {parts} in chunk 0"
                    )
                require_alike(first[name], column, "chunk 0")
        yield table
    if first is None:
        raise ValueError("there is nothing to save: data gave no chunks")


def append(writer: DataSetWriter, table: Table, number: int) -> None:
    """Writes rows of the chunk that has this number."""
    for name, column in table.columns.items():
        with naming(f"column {name!r} of chunk {number}"):
            parts = writer.parts(name, len(column.parts), concat=column.has_parts)
            for own, part in zip(parts, column.parts, strict=True):
                for stored, order in saved_rows(part):
                    own.append(stored, order)


def _column_of(saved: list[SavedPart], concat: bool) -> Any:
    parts = []
    for description, order in saved:
        column = restored(description)
        plain = description.arrays["values"] if type(column) is Dense else column
        parts.append(plain if order is None else Take(column, order))
    return Concat(parts) if concat else parts[0]
