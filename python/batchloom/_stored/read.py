"""Reading a saved data set, as the description of each part of each column."""

import os
from collections.abc import Callable, Iterator, Sized
from contextlib import closing, contextmanager
from typing import Any, TypeVar

import numpy as np

from batchloom._schema.description import Description
from batchloom._stored import migrate
from batchloom._stored.folder import OpenFolder
from batchloom._stored.manifest import MANIFEST, VERSION
from batchloom._stored.npy import map_array
from batchloom._util.checks import checked_fields, naming

_Column = TypeVar("_Column", bound=Sized)
SavedPart = tuple[Description, Any]  # with the order of its rows, or None

_ATTEMPTS = 3


def read_data_set(
    folder: str | os.PathLike[str], make: Callable[[list[SavedPart], bool], _Column]
) -> dict[str, _Column]:
    """The columns that `make` builds, given each one's parts and whether it was a `Concat`."""
    for _ in range(_ATTEMPTS):
        with closing(OpenFolder(folder)) as opened:
            try:
                return _read(opened, make)
            except OSError:
                if not opened.is_replaced():
                    raise
    raise OSError(f"another process keeps replacing {opened.path}; load it once that has saved")


@contextmanager
def reading_json(label: str, text: bytes, version: int, keys: list[str]) -> Iterator[Any]:
    """Parses a manifest or an index. A field that the block cannot find counts as damage to it."""
    import json  # slow to import

    with naming(f"cannot load {label}"):
        try:
            yield checked_fields(json.loads(text), version, ["version", *keys])
        except (LookupError, AttributeError, RecursionError) as error:
            raise ValueError(f"it is damaged ({type(error).__name__}: {error})") from error


def _read(
    folder: OpenFolder, make: Callable[[list[SavedPart], bool], _Column]
) -> dict[str, _Column]:
    with folder.open(MANIFEST) as file:
        text = file.read()
    columns = {}
    with reading_json(str(folder.path / MANIFEST), text, VERSION, ["rows", "columns"]) as manifest:
        for name, entry in migrate.manifest(manifest)["columns"].items():
            with naming(f"column {name!r}"):
                parts = [_map_part(folder, part) for part in entry["parts"]]
                columns[name] = make(parts, entry["concat"])
                if (rows := len(columns[name])) != manifest["rows"]:
                    raise ValueError(
                        f"it has {rows:,} rows, but the data set has {manifest['rows']}"
                    )
    return columns


def _map_part(folder: OpenFolder, part: dict[str, Any]) -> SavedPart:
    files = part["arrays"].items()
    arrays = migrate.saved_arrays({role: map_array(folder, file) for role, file in files})
    for role, cut_by in part["cut_by"].items():
        offsets, values = arrays[cut_by], len(arrays[role])
        if offsets.dtype != np.int64 or offsets.ndim != 1 or offsets[0] != 0:
            raise ValueError(f"its {cut_by} must be a vector of int64 that begins with 0")
        if offsets[-1] != values:
            raise ValueError(f"the lengths add up to {offsets[-1]:,}, for {values:,} {role}")
    order = map_array(folder, part["order"]) if "order" in part else None
    return Description(part["kind"], part["options"], arrays, part["cut_by"]), order
