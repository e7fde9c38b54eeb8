"""All that a plan may know of the data: counts and lengths, never payloads."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchloom._arrays.offsets import Offsets
from batchloom._arrays.vectors import running_offsets
from batchloom._schema.shards import Shards

Counts = NDArray[np.int64]


class Sequences:
    """The sizes of one ragged column. A function that gives its lengths runs only if needed.

    `chunks` are the column's own offsets, each with its count of values, unless it is a subset.
    `estimated` lengths come from the column's option `durations`, and the true ones may be less.
    """

    at_hand = True  # or else the lengths cost a fetch, and `ByShard` reads them a shard at a time

    def __init__(
        self,
        lengths: Counts | Callable[[], Counts],
        pad_multiple: int = 1,
        time_major: bool = False,
        shift: int = 0,
        pad_left: bool = False,
        *,
        chunks: Sequence[tuple[Offsets, int]] | None = None,
        estimated: bool = False,
    ) -> None:
        self._lengths, self._chunks = lengths, chunks
        self.pad_multiple, self.time_major, self.shift = pad_multiple, time_major, shift
        self.pad_left, self.estimated = pad_left, estimated
        self._rows: Counts | None = None
        # If equal for two columns, so are their lengths.
        self._source: object = object() if chunks is None else [offsets for offsets, _ in chunks]

    @property
    def lengths(self) -> Counts:
        # Until Python 3.12, all objects would share the lock of a cached_property during a fetch.
        if callable(self._lengths):
            self._lengths = self._lengths()
        return self._lengths

    @lengths.setter
    def lengths(self, lengths: Counts) -> None:
        self._lengths = lengths

    @cached_property
    def longest(self) -> int:
        return int(self.lengths.max(initial=0))

    def chunks(self) -> Sequence[tuple[Offsets, int]]:
        """The offsets, to be read in place. A subset's are made here, and take memory."""
        if self._chunks is not None:
            return self._chunks
        offsets = running_offsets("the lengths", self.lengths)
        return [(Offsets(offsets), int(offsets[-1]))]

    def as_given(self, length: int) -> float:
        """A length of this column, in the unit that the user gave them in."""
        return length

    def shares_lengths_with(self, other: "Sequences") -> bool:
        return self._source == other._source

    def lengths_between(self, first: int, end: int) -> Counts:
        """The lengths of these rows, without listing those of all others."""
        if self._chunks is None:
            return self.lengths[first:end]
        found, firsts = [], self._first_rows
        for at in range(bisect_right(firsts, first) - 1, bisect_left(firsts, end)):
            own = max(first - firsts[at], 0), min(end, firsts[at + 1]) - firsts[at]
            found.append(self._chunks[at][0].lengths_between(*own))
        return np.concatenate(found)

    def frames_between(self, first: int, end: int) -> int:
        """The frames of one shard's rows. This must never need a fetch."""
        return int(self.lengths_between(first, end).sum())

    @cached_property
    def _first_rows(self) -> list[int]:
        return list(accumulate((len(offsets) for offsets, _ in self._chunks or ()), initial=0))

    def subset(self, rows: Counts) -> "Sequences":
        options = self.pad_multiple, self.time_major, self.shift, self.pad_left
        subset = Sequences(lambda: self.lengths[rows], *options, estimated=self.estimated)
        subset._source, subset._rows = (self._source, id(rows)), rows  # which that keeps alive
        subset.at_hand = self.at_hand
        return subset


class Durations(Sequences):
    """A ragged column whose lengths are in seconds. Plans count them in ticks, rounded up."""

    TICKS = 1024  # in a second; a power of two, so that the product is exact

    def __init__(self, seconds: NDArray[np.float64]) -> None:
        super().__init__(np.ceil(seconds * self.TICKS).astype(np.int64))
        self.seconds = seconds

    def as_given(self, length: int) -> float:
        return length / self.TICKS


class GraphSizes(NamedTuple):
    # Each graph's nodes, and its edges. They are not kept, since only binding a plan needs them.
    counts: Callable[[], tuple[Counts, Counts]]
    room: tuple[int, int, int] | None  # for real nodes, edges and graphs in a padded batch

    def subset(self, rows: Counts) -> "GraphSizes":
        def counts() -> tuple[Counts, Counts]:
            nodes, edges = self.counts()
            return nodes[rows], edges[rows]

        return GraphSizes(counts, self.room)


class FixedShape(NamedTuple):
    """The most that one class of a plan's batches holds, in any epoch."""

    lines: int
    entries: int  # more than lines, if they are packed
    widths: list[int]  # of each ragged column, before its pad_multiple
    packed: bool


class DataSizes:
    """The number of a table's rows, and its sizes by column name."""

    def __init__(self, rows: int, sequences: dict[str, Sequences] | None = None) -> None:
        self.rows = rows
        self.sequences = sequences or {}
        self.graphs: dict[str, GraphSizes] = {}
        self.part_sizes: dict[str, list[int]] = {}  # of each Concat
        self.subset: Counts | None = None  # the source rows, if the caller chose some
        self.find_shards: Callable[[], Shards] | None = None

    @cached_property
    def shards(self) -> Shards:
        """Where there is no table to tell them, the parts are the shards."""
        if self.find_shards is not None:
            return self.find_shards()
        rows = np.array(next(iter(self.part_sizes.values()), [self.rows]), np.int64)
        return Shards(rows, np.zeros_like(rows), [()] * len(rows), {})

    def per_row(self, *, sequences: bool = True) -> Iterator[Counts]:
        """Every array that has a size for each row."""
        if sequences:
            yield from (column.lengths for column in self.sequences.values())
        for sizes in self.graphs.values():
            yield from sizes.counts()
