"""A folder of .npy files that are one column: a file for each sample, or for each shard."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from batchloom._util.checks import naming
from batchloom.columns import Concat, Ragged
from batchloom.io._errors import require_memory
from batchloom.io._formats.numpy import NpySource
from batchloom.io._source import Columns, KeyedSource, Options, Record, Source

_SHARD = re.compile(r"shard|part|chunk|batch|\d-of-\d", re.IGNORECASE)
_MOST_COLUMNS = 32


def source_for(paths: Sequence[Path]) -> type[Source] | None:
    """One source for the files, or None if each is a column: few, and not named by number alone."""
    stems = {re.sub(r"\d+", "", path.stem) for path in paths}
    if len(paths) == 1 or (len(paths) <= _MOST_COLUMNS and len(stems) > 1):
        return None
    return ArrayShards if all(_SHARD.search(path.stem) for path in paths) else ArraySamples


class ArrayShards(Source):
    def open(self) -> list[str]:
        self.note("its .npy files are shards, and lie end to end")
        return ["values"]

    def read(self, names: Sequence[str]) -> Columns:
        return {"values": Concat(list(map(_array, self.files)))}


class ArraySamples(KeyedSource):
    def open(self) -> list[str]:
        self.note("each .npy file is a row, and its first axis is time")
        return ["key", "values"]

    def records(self) -> list[Record]:
        return [(path.stem, path) for path in self.files]

    def size_of(self, item: Any) -> int:
        return int(item.stat().st_size)

    def columns_of(self, records: Sequence[Record], names: Sequence[str]) -> Columns:
        paths = [path for _, path in records]
        require_memory(sum(map(self.size_of, paths)))
        arrays = [np.array(_array(path)) for path in paths]  # a process has few mappings
        for path, array in zip(paths, arrays, strict=True):
            if (array.dtype, array.shape[1:]) != (arrays[0].dtype, arrays[0].shape[1:]):
                raise ValueError(
                    f"{path.name} holds {array.dtype}{list(array.shape)}, but {paths[0].name} "
                    f"{arrays[0].dtype}{list(arrays[0].shape)}; only the first axis may differ"
                )
        return {"values": Ragged.from_list(arrays)}


def _array(path: Path) -> Any:
    with naming(path.name):
        return NpySource(path, str(path), Options()).read([])[path.stem]
