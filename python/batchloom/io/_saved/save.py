import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from batchloom._arrays.libraries import refuse_dataset
from batchloom._util.checks import flag, naming
from batchloom.columns._arrow import from_arrow, is_arrow_table
from batchloom.columns._column import Column, Stored
from batchloom.columns._concat import require_alike
from batchloom.columns._stored import to_stored
from batchloom.columns._table import Table
from batchloom.io._saved.folder import draft_of, flush, local_folder
from batchloom.io._saved.manifest import MANIFEST
from batchloom.io._saved.npy import NpyWriter
from batchloom.io._saved.offsets import write_offsets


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


class _ColumnWriter:
    """A `Concat` keeps its parts, each in its own files, so that `Mixture` works after `load`."""

    def __init__(self, prefix: Path, model: Column, parts: int | None) -> None:
        self._prefix, self._model, self._parts = prefix, model, parts
        self._files: list[dict[str, NpyWriter]] = [{} for _ in range(parts or 1)]
        self._entry: dict[str, Any] = {}
        self.version = 0

    def append(self, parts: list[list[Column]]) -> None:
        if len(parts) != len(self._files):
            raise ValueError(f"it has {len(parts)} parts, but had {len(self._files)} in chunk 0")
        for part, columns in enumerate(parts):
            for column in columns:
                require_alike(self._model, column, "chunk 0")
                for stored in to_stored(column):
                    self._append_to(part, stored)

    def finish(self) -> dict[str, Any]:
        parts = [{role: file.finish() for role, file in files.items()} for files in self._files]
        entry = {**self._entry, "concat": self._parts is not None, "parts": parts}
        offsets = [write_offsets(self._prefix.parent, files) for files in parts]
        return {**entry, "offsets": offsets} if any(offsets) else entry

    def _append_to(self, part: int, stored: Stored) -> None:
        # A chunk that is stored in its batches' dtype names no cast, though another may.
        options = {**self._entry.get("options", {}), **stored.options}
        self._entry = {"kind": stored.kind, "options": options}
        self.version = max(self.version, stored.version)
        files = self._files[part]
        for number, (role, source) in enumerate(stored.arrays.items()):
            if role not in files:
                path = Path(f"{self._prefix}.{part}.{number}-{_slug(role)}.npy")
                files[role] = NpyWriter(path, source)
            files[role].append(source)


def write_chunks(folder: Path, chunks: Iterable[Any]) -> None:
    import json

    writers: dict[str, _ColumnWriter] = {}
    rows = 0
    for number, chunk in enumerate(chunks):
        with naming(f"chunk {number}"):
            table = Table(chunk)
            if writers and writers.keys() != table.columns.keys():
                raise ValueError(f"its columns are {list(table.columns)}, not {list(writers)}")
        rows += table.rows
        for name, given in table.columns.items():
            with naming(f"column {name!r} of chunk {number}"):
                column = given.for_saving()
                if name not in writers:
                    prefix = folder / f"{len(writers)}-{_slug(name)}"
                    parts = len(column.parts) if column.has_parts else None
                    writers[name] = _ColumnWriter(prefix, column.chunks[0], parts)
                writers[name].append(column.parts)
    if not writers:
        raise ValueError("there is nothing to save: data gave no chunks")
    entries = {name: writer.finish() for name, writer in writers.items()}
    version = max(writer.version for writer in writers.values())
    manifest = {"version": version, "rows": rows, "columns": entries}
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n")
    flush(folder / MANIFEST)


def _slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", name)[:40]
