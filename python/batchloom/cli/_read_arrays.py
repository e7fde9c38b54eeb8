"""Columns from .npy and .npz files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MAGIC = (b"\x93NUMPY", b"PK")


def read_columns(paths: Sequence[Path], *, mmap: bool = False) -> dict[str, NDArray[Any]]:
    """Named by file stem or archive key, and by whole path where those would collide."""
    found = [(path, *entry) for path in paths for entry in read_arrays(path, mmap=mmap).items()]
    names = [name for _, name, _ in found]
    return {
        name if names.count(name) == 1 else f"{path}:{name}": array for path, name, array in found
    }


def is_numpy_file(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_MAGIC[0])).startswith(_MAGIC)


def read_arrays(path: Path, *, mmap: bool = False) -> dict[str, NDArray[Any]]:
    if not is_numpy_file(path):
        raise ValueError(f"{path} is not a .npy or .npz file; write one with numpy.save")
    try:
        with path.open("rb") as file, np.errstate(over="raise"):
            loaded = np.load(path, mmap_mode="c") if mmap else np.load(file)
            if isinstance(loaded, np.ndarray):
                return {path.stem: loaded}
            with loaded:
                arrays = {key: item for key, item in loaded.items() if isinstance(item, np.ndarray)}
    except Exception as error:  # of many types, and MemoryError where a header overstates
        raise ValueError(f"cannot read {path}: {error}") from error
    if not arrays:
        raise ValueError(f"{path} holds no arrays")
    return arrays
