"""A folder of .npy files that are one column: a file for each sample, or for each shard."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from batchloom._util.checks import naming
from batchloom.columns import Concat, Objects, Ragged
from batchloom.io._errors import require_memory
from batchloom.io._formats.numpy import NpySource
from batchloom.io._source import ARRAY_BYTES, Columns, ManyFilesSource

_KEY, _VALUES = "key", "values"
_SHARD = re.compile(r"shard|part|chunk|batch", re.IGNORECASE)
_MOST_COLUMNS = 32


def are_of_one_column(paths: Sequence[Path]) -> bool:
    """Files that are each a column are few, and differ in more than their numbers."""
    stems = {re.sub(r"\d+", "", path.stem) for path in paths}
    return len(paths) > _MOST_COLUMNS or (len(paths) > 1 and len(stems) == 1)


class ArrayFilesSource(ManyFilesSource):
    def open(self) -> list[str]:
        self._are_shards = all(_SHARD.search(path.stem) for path in self.paths)
        if self._are_shards:
            self.note("its .npy files are shards, and lie end to end")
            return [_VALUES]
        self.note("each .npy file is a row, and its first axis is time")
        return [_KEY, _VALUES]

    def read(self, names: Sequence[str]) -> Columns:
        if self._are_shards:
            return {_VALUES: Concat(list(map(self._array, self.paths)))}
        require_memory(self.stored_bytes())
        return self._rows(self.paths, names)

    def chunks(self, names: Sequence[str]) -> Iterator[Columns]:
        if self._are_shards:
            yield self.read(names)
            return
        first = size = 0
        for end, path in enumerate(self.paths, 1):
            size += path.stat().st_size
            if size > ARRAY_BYTES or end == len(self.paths):
                self.progress = first / len(self.paths)
                yield self._rows(self.paths[first:end], names)
                first, size = end, 0

    def _rows(self, paths: Sequence[Path], names: Sequence[str]) -> Columns:
        arrays = [np.array(self._array(path)) for path in paths]  # a process has few mappings
        for path, array in zip(paths, arrays, strict=True):
            if (array.dtype, array.shape[1:]) != (arrays[0].dtype, arrays[0].shape[1:]):
                raise ValueError(
                    f"{path.name} holds {array.dtype}{list(array.shape)}, but {paths[0].name} "
                    f"{arrays[0].dtype}{list(arrays[0].shape)}; only the first axis may differ"
                )
        columns = {_KEY: Objects([path.stem for path in paths]), _VALUES: Ragged.from_list(arrays)}
        return {name: columns[name] for name in names}

    def _array(self, path: Path) -> Any:
        with naming(path.name):
            return NpySource(path, str(path), self.options).read([])[path.stem]
