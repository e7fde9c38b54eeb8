"""The pieces in which data is stored, and so fetched."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Shard(NamedTuple):
    """Consecutive rows of one column."""

    rows: int
    bytes: int
    source: Hashable | None = None  # what must be fetched for them. Columns may share one.
    memory: Hashable | None = None  # or else which memory they lie in, if columns may share that


class Shards(NamedTuple):
    """A table's shards, in stored order. Some may have no rows."""

    rows: NDArray[np.int64]
    local_bytes: NDArray[np.int64]  # of the columns that need no fetch
    sources: Sequence[tuple[Hashable, ...]]  # of all other columns
    source_bytes: Mapping[Hashable, int]

    def bytes_in(self, shards: Iterable[int]) -> int:
        """The bytes that these shards read, each counted once."""
        distinct = list(set(shards))
        sources = {source for shard in distinct for source in self.sources[shard]}
        fetched = sum(self.source_bytes[source] for source in sources)
        return int(self.local_bytes[distinct].sum()) + fetched
