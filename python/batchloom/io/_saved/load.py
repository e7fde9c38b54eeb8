import os
from contextlib import closing
from typing import Any

from batchloom._util.checks import checked_fields, naming
from batchloom.columns import Concat
from batchloom.columns._stored import from_stored
from batchloom.io._saved.folder import OpenFolder
from batchloom.io._saved.manifest import MANIFEST, VERSION
from batchloom.io._saved.npy import map_array
from batchloom.io._saved.offsets import map_offsets

_ATTEMPTS = 3


def load(folder: str | os.PathLike[str]) -> dict[str, Any]:
    """The columns that `save` wrote, mapped read-only, so that processes share their pages.

    Nothing is unpickled. A file that is short, or differs from the manifest, raises OSError.
    While another process overwrites the folder, the result is one whole save, or an OSError.
    """
    for _ in range(_ATTEMPTS):
        with closing(OpenFolder(folder)) as opened:
            try:
                return _load(opened)
            except OSError:
                if not opened.is_replaced():
                    raise
    raise OSError(f"another process keeps replacing {opened.path}; load it once that has saved")


def _load(folder: OpenFolder) -> dict[str, Any]:
    import json  # slow to import

    with folder.open(MANIFEST) as file:
        text = file.read()
    with naming(f"cannot load {folder.path / MANIFEST}"):
        try:
            manifest = checked_fields(json.loads(text), VERSION, ["version", "rows", "columns"])
            return {
                name: _load_column(folder, name, entry, manifest["rows"])
                for name, entry in manifest["columns"].items()
            }
        except (LookupError, AttributeError, RecursionError) as error:
            raise ValueError(f"it is damaged ({type(error).__name__}: {error})") from error


def _load_column(folder: OpenFolder, name: str, entry: dict[str, Any], rows: int) -> Any:
    with naming(f"column {name!r}"):
        offsets = entry.get("offsets", [{}] * len(entry["parts"]))
        parts = [
            from_stored(entry["kind"], entry["options"], _map_part(folder, *files))
            for files in zip(entry["parts"], offsets, strict=True)
        ]
        column = Concat(parts) if entry["concat"] else parts[0]
        if len(column) != rows:
            raise ValueError(f"it has {len(column):,} rows, but the data set has {rows}")
    return column


def _map_part(folder: OpenFolder, files: dict[str, Any], offsets: dict[str, Any]) -> dict[str, Any]:
    arrays = {role: map_array(folder, file) for role, file in files.items()}
    for role, file in offsets.items():
        arrays[role] = map_offsets(folder, role, file, arrays[role])
    return arrays
