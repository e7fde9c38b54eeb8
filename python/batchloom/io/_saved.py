"""Columns to and from a saved data set, whose format is in `_stored/`."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import batchloom.columns
from batchloom._arrays.libraries import refuse_dataset
from batchloom._stored.folder import draft_of, local_folder
from batchloom._stored.read import SavedPart, read_data_set
from batchloom._stored.write import DataSetWriter
from batchloom._util.checks import flag, naming
from batchloom.columns import Concat, Take
from batchloom.columns._arrow import from_arrow, is_arrow_table
from batchloom.columns._column import restored
from batchloom.columns._concat import require_alike
from batchloom.columns._dense import Dense
from batchloom.columns._table import Table
from batchloom.columns._view import saved_rows


def save(
    folder: str | os.PathLike[str],
    data: Mapping[str, Any] | Iterable[Mapping[str, Any]],
    *,
    overwrite: bool = False,
) -> None:
    """Writes columns as .npy files, for `load` to map. The folder appears whole or not at all.

    Of several processes that save to one folder at once, all but one get a FileExistsError.

    Args:
        folder: Where the data set goes. A URL is refused.
        data: Columns by name, or a table that `from_arrow` takes. For data larger than memory, an
            iterable of those, whose rows are appended.
        overwrite: Whether to replace a data set that was saved there before.

    Example:
        >>> bl.save("corpus", {"words": bl.Ragged.from_list([[4, 8], [15]]), "label": [0, 1]})
        >>> bl.load("corpus")["words"][0].tolist()
        [4, 8]
    """
    if is_arrow_table(data):
        data = from_arrow(data)
    refuse_dataset(data)
    if not isinstance(data, Iterable) or (hasattr(data, "shape") and not hasattr(data, "items")):
        raise TypeError(f"data must map names to columns, not be a {type(data).__name__}")
    chunks: Iterable[Any] = [data] if hasattr(data, "items") else data
    with draft_of(local_folder(folder), overwrite=flag("overwrite", overwrite)) as draft:
        write_chunks(draft, chunks)


def load(folder: str | os.PathLike[str]) -> dict[str, Any]:
    """The columns that `save` wrote, mapped read-only, so that processes share their pages.

    Nothing is unpickled. A file that is short, or differs from the manifest, raises OSError.
    While another process overwrites the folder, the result is one whole save, or an OSError.
    """
    for name in batchloom.columns.__all__:  # a kind is known once its class has been imported
        getattr(batchloom.columns, name)
    return read_data_set(folder, _column_of)


def write_chunks(folder: Path, chunks: Iterable[Any]) -> None:
    """Saves tables end to end, in a folder that is empty."""
    writer, first, rows = DataSetWriter(folder), None, 0
    for number, chunk in enumerate(chunks):
        with naming(f"chunk {number}"):
            table = Table(chunk)
            first = first or table.columns
            if first.keys() != table.columns.keys():
                raise ValueError(f"its columns are {list(table.columns)}, not {list(first)}")
        rows += table.rows
        for name, column in table.columns.items():
            with naming(f"column {name!r} of chunk {number}"):
                parts = writer.parts(name, len(column.parts), concat=column.has_parts)
                if len(column.parts) != len(parts):
                    raise ValueError(
                        f"it has {len(column.parts)} parts, but had {len(parts)} in chunk 0"
                    )
                require_alike(first[name], column, "chunk 0")
                for own, part in zip(parts, column.parts, strict=True):
                    for stored, order in saved_rows(part):
                        own.append(stored, order)
    if first is None:
        raise ValueError("there is nothing to save: data gave no chunks")
    writer.finish(rows)


def _column_of(saved: list[SavedPart], concat: bool) -> Any:
    parts = []
    for description, order in saved:
        column = restored(description)
        plain = description.arrays["values"] if type(column) is Dense else column
        parts.append(plain if order is None else Take(column, order))
    return Concat(parts) if concat else parts[0]
