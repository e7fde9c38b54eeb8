"""All that a plan may know of the data: counts and lengths, never payloads."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Sequences(NamedTuple):
    lengths: NDArray[np.int64]
    pad_multiple: int = 1
    time_major: bool = False


class GraphSizes(NamedTuple):
    nodes: NDArray[np.int64]
    edges: NDArray[np.int64]
    room: tuple[int, int, int] | None  # for real nodes, edges and graphs in a padded batch


class DataSizes:
    """The dicts are by column name."""

    def __init__(self, rows: int, sequences: dict[str, Sequences] | None = None) -> None:
        self.rows = rows
        self.sequences = sequences or {}
        self.graphs: dict[str, GraphSizes] = {}
        self.part_sizes: dict[str, list[int]] = {}  # of each Concat

    def per_row(self) -> list[NDArray[np.int64]]:
        """Every array that has a size for each row."""
        of_graphs = [counts for sizes in self.graphs.values() for counts in sizes[:2]]
        return [column.lengths for column in self.sequences.values()] + of_graphs
