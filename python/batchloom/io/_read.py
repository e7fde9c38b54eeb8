import os
from collections.abc import Sequence
from typing import Any

from batchloom.columns._images import is_shard, read_shards

_Path = str | os.PathLike[str]


def read(path: _Path | Sequence[_Path], *, columns: Sequence[str] | None = None) -> dict[str, Any]:
    """Reads WebDataset's tar shards as a dict of columns: one for each extension, and `__key__`.

    Args:
        path: A tar, a pattern such as `train-{00..15}.tar`, or a list of those.
        columns: The names to read. By default, all.
    """
    paths = list(path) if isinstance(path, (list, tuple)) else [path]
    if isinstance(columns, str):
        raise TypeError(f"columns must be a list of names, as in [{columns!r}]")
    if not paths:
        raise ValueError("the list of paths is empty")
    for each in paths:
        if not is_shard(each):
            raise ValueError(
                f"{each!r} is not the name of a tar shard; for other files see batchloom.load, "
                "batchloom.from_arrow and the rest of batchloom.io"
            )
    return read_shards(paths, columns)
