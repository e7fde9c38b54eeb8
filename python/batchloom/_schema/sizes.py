"""All that a plan may know of the data: counts and lengths, never payloads."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]


class Sequences:
    """One ragged column. Its lengths may come from a function, which runs only if needed."""

    def __init__(
        self,
        lengths: Counts | Callable[[], Counts],
        pad_multiple: int = 1,
        time_major: bool = False,
        shift: int = 0,
        pad_left: bool = False,
    ) -> None:
        self._lengths = lengths
        self.pad_multiple, self.time_major, self.shift = pad_multiple, time_major, shift
        self.pad_left = pad_left

    @cached_property
    def lengths(self) -> Counts:
        return self._lengths() if callable(self._lengths) else self._lengths

    @cached_property
    def longest(self) -> int:
        return int(self.lengths.max(initial=0))

    def subset(self, rows: Counts) -> "Sequences":
        return Sequences(
            lambda: self.lengths[rows],
            self.pad_multiple,
            self.time_major,
            self.shift,
            self.pad_left,
        )


class GraphSizes(NamedTuple):
    nodes: Counts
    edges: Counts
    room: tuple[int, int, int] | None  # for real nodes, edges and graphs in a padded batch

    def subset(self, rows: Counts) -> "GraphSizes":
        return GraphSizes(self.nodes[rows], self.edges[rows], self.room)


class FixedShape(NamedTuple):
    """The most that one class of a plan's batches holds, in any epoch."""

    lines: int
    entries: int  # more than lines, if they are packed
    widths: list[int]  # of each ragged column, before its pad_multiple
    packed: bool


class DataSizes:
    """The dicts are by column name."""

    def __init__(self, rows: int, sequences: dict[str, Sequences] | None = None) -> None:
        self.rows = rows
        self.sequences = sequences or {}
        self.graphs: dict[str, GraphSizes] = {}
        self.part_sizes: dict[str, list[int]] = {}  # of each Concat
        self.subset: Counts | None = None  # the source rows, if the caller chose some

    def per_row(self) -> list[Counts]:
        """Every array that has a size for each row."""
        of_graphs = [counts for sizes in self.graphs.values() for counts in sizes[:2]]
        return [column.lengths for column in self.sequences.values()] + of_graphs
