"""What an epoch will hold, worked out from its plan alone."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from batchloom import _core
from batchloom._sampler.sampler import Sampler
from batchloom._stored import migrate
from batchloom._stored.pickles import pack, unpack
from batchloom._util.terminal import format_table

_LINES_SHOWN = 12


@dataclass(frozen=True)
class Frames:
    """How much of one ragged column's batches is data, and how much is padding.

    The counts are integers. For lengths in seconds they are floats, of seconds.

    Attributes:
        real: The frames that are data.
        padded: All frames, the real ones included.
        largest_batch: The frames of the largest batch, padding included.
        longest_row: The greatest padded length.

    Example:
        >>> words = bl.Ragged.from_list([[1, 2, 3], [4], [5, 6]])
        >>> bl.Loader({"words": words}, bl.Sequential(2)).report().frames["words"]
        Frames(real=6, padded=8, largest_batch=6, longest_row=3)
    """

    real: float
    padded: float
    largest_batch: float
    longest_row: float

    @property
    def padding(self) -> float:
        """The share of the frames that is padding, from 0 to 1."""
        return 1 - self.real / self.padded if self.padded else 0.0


@dataclass(frozen=True)
class Bucket:
    """One bucket of a `Buckets` plan.

    Attributes:
        boundary: The greatest length that belongs in it.
        rows: How many rows it gives in the epoch.
        batches: How many batches they make.

    Example:
        >>> words = bl.Ragged.from_list([[1], [2, 3], [4], [5, 6, 7, 8]])
        >>> bl.Loader({"words": words}, bl.Buckets(2, boundaries=[2, 4])).report().buckets
        (Bucket(boundary=2, rows=3, batches=2), Bucket(boundary=4, rows=1, batches=1))
    """

    boundary: float
    rows: int
    batches: int


@dataclass(frozen=True)
class Part:
    """What one epoch draws from a part of a `Concat`.

    Attributes:
        rows: The rows or windows that are drawn. One that comes twice counts twice.
        frames: Their real frames, by column.
        passes: How many times the epoch goes through all that the part has.

    Example:
        >>> column = bl.Concat([np.arange(6), np.arange(2)])
        >>> large, small = bl.Loader({"x": column}, bl.Mixture(2, [1, 1])).report().parts
        >>> small
        Part(rows=4, frames={}, passes=2.0)
    """

    rows: int
    frames: dict[str, float]
    passes: float


@dataclass(frozen=True)
class Report:
    """What one epoch holds, over all ranks. `Loader.report` makes it, and it prints as a table.

    Attributes:
        steps: The batches that each rank gets.
        world_size: The number of ranks.
        rows: The rows that the plan chooses from.
        left_out: How many of them do not come in this epoch.
        truncated: How many sequences lose frames because they are too long.
        split: How many sequences are split into several windows.
        filler: Idle lanes, and rows that only make up a last step.
        min_batch_size: The size of the smallest batch.
        mean_batch_size: The mean size of a batch.
        max_batch_size: The size of the largest batch.
        frames: The real and the padded frames of each ragged column, by name.
        buckets: Under `Buckets`, one entry for each bucket.
        parts: Under a plan that weighs the parts of a `Concat`, one entry for each part.
        host_bytes: Under `ByShard`, the bytes of the shards that each host reads or fetches.

    Example:
        >>> words = bl.Ragged.from_list([[1, 2, 3], [4], [5, 6]])
        >>> report = bl.Loader({"words": words}, bl.Sequential(2)).report()
        >>> report.steps, report.frames["words"].real, report.padding
        (2, 6, 0.25)
    """

    steps: int
    world_size: int
    rows: int
    left_out: int
    truncated: int
    split: int
    filler: int
    min_batch_size: int
    mean_batch_size: float
    max_batch_size: int
    frames: dict[str, Frames]
    buckets: tuple[Bucket, ...]
    parts: tuple[Part, ...] = ()
    host_bytes: tuple[int, ...] = ()

    @property
    def padding(self) -> float:
        """The share of all ragged columns' frames that is padding."""
        real = sum(column.real for column in self.frames.values())
        padded = sum(column.padded for column in self.frames.values())
        return 1 - real / padded if padded else 0.0

    def __getstate__(self) -> dict[str, Any]:
        return {**pack(self, asdict(self)), "attributes": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if values := unpack(self, migrate.pickled_report(state)):
            vars(self).update(
                values,
                frames={name: Frames(**each) for name, each in values["frames"].items()},
                buckets=tuple(Bucket(**each) for each in values["buckets"]),
                parts=tuple(Part(**each) for each in values["parts"]),
            )

    def __str__(self) -> str:
        sizes = (
            f"{self.min_batch_size:,} to {self.max_batch_size:,}, mean {self.mean_batch_size:,.1f}"
        )
        lines = [["steps", f"{self.steps:,}"], ["batch size", sizes], ["rows", f"{self.rows:,}"]]
        lines.append(["rows left out", f"{self.left_out:,}"])
        ranks = self.world_size if self.world_size > 1 else 0
        rare = {"truncated": self.truncated, "split": self.split, "filler": self.filler}
        lines += [[name, f"{count:,}"] for name, count in {**rare, "ranks": ranks}.items() if count]
        for name, column in self.frames.items():
            padded, largest = (
                f"{_shown(n)} {_unit(n)}" for n in (column.padded, column.largest_batch)
            )
            lines.append([f"padding of {name}", f"{column.padding:.1%} of {padded}"])
            lines.append([f"largest batch of {name}", largest])
        if self.host_bytes:
            lines.append(["hosts", f"{len(self.host_bytes):,}"])
            extremes = sorted({min(self.host_bytes), max(self.host_bytes)})
            lines.append(["bytes a host", " to ".join(map(_shown, extremes))])
        tables = [lines]
        if self.parts:
            columns = (f"{_unit(each.real)} of {name}" for name, each in self.frames.items())
            heads = ["part", "rows", *columns, "passes"]
            tables.append([heads, *_abridged([self._part_line(n) for n in range(len(self.parts))])])
        if self.buckets:
            lines.append(["buckets", f"{len(self.buckets):,}"])
            buckets = [[_shown(b.boundary), f"{b.rows:,}", f"{b.batches:,}"] for b in self.buckets]
            tables.append([["up to", "rows", "batches"], *_abridged(buckets)])
        return "\n\n".join(map(format_table, tables))

    def _part_line(self, number: int) -> list[str]:
        part = self.parts[number]
        counts = map(_shown, (number, part.rows, *part.frames.values()))
        return [*counts, f"{part.passes:,.2f}"]


def _shown(count: float) -> str:
    return f"{count:,.2f}" if isinstance(count, float) else f"{count:,}"


def _unit(count: float) -> str:
    return "seconds" if isinstance(count, float) else "frames"


def _abridged(lines: list[list[str]]) -> list[list[str]]:
    if len(lines) <= _LINES_SHOWN:
        return lines
    gap = ["...", *[""] * (len(lines[0]) - 1)]
    return [*lines[: _LINES_SHOWN // 2], gap, *lines[-_LINES_SHOWN // 2 :]]


def make_report(sampler: Sampler) -> Report:
    world_size, data_sizes = sampler.ranks.world_size, sampler.data_sizes
    bound = sampler.bound(world_size)
    listed = not sampler.traits.reads_offsets
    # A plan of rows pads each column by itself, so one whose lengths cost a fetch can be left out.
    spared = sampler.traits.by_shard and not sampler.traits.needs_lengths
    ragged = [each for each in data_sizes.sequences.items() if each[1].at_hand or not spared]
    with sampler.planning():
        epoch = sampler.outline(world_size)
        columns = [
            (column.lengths if listed else np.empty(0, np.int64), column.pad_multiple, column.shift)
            for _, column in ragged
        ]
        found = epoch.stats(data_sizes.rows, columns, [rows for rows, _ in bound.parts])
    buckets = bound.buckets
    if bound.drawn_boundaries:
        totals = {top: [0, 0] for top in bound.drawn_boundaries}  # which classes may share
        for top, (rows, batches) in zip(bound.drawn_boundaries, found["classes"], strict=False):
            totals[top] = [totals[top][0] + rows, totals[top][1] + batches]
        buckets = [(top, rows, batches) for top, (rows, batches) in totals.items()]
    parts = [
        Part(
            rows,
            {
                name: column.as_given(count)
                for (name, column), count in zip(ragged, frames, strict=True)
            },
            (frames[0] if bound.passes_count_frames else rows) / max(size, 1),
        )
        for (rows, frames), (_, size) in zip(found["parts"], bound.parts, strict=True)
    ]
    return Report(
        steps=epoch.steps,
        world_size=world_size,
        rows=data_sizes.rows,
        left_out=data_sizes.rows - found["distinct_rows"],
        truncated=bound.truncated,
        split=bound.split,
        filler=found["filler"],
        min_batch_size=found["fewest_lines"],
        mean_batch_size=found["lines"] / max(found["batches"], 1),
        max_batch_size=found["most_lines"],
        frames={
            name: Frames(*map(column.as_given, counted))
            for (name, column), counted in zip(ragged, found["frames"], strict=True)
        },
        buckets=tuple(Bucket(*bucket) for bucket in buckets),
        parts=tuple(parts),
        host_bytes=_host_bytes(sampler, epoch, world_size) if sampler.traits.by_shard else (),
    )


def _host_bytes(sampler: Sampler, epoch: _core.Epoch, world_size: int) -> tuple[int, ...]:
    first_ranks = range(0, world_size, world_size // sampler.hosts(world_size))
    shards = sampler.data_sizes.shards
    return tuple(shards.bytes_in(need[0] for need in epoch.needs(rank, 0)) for rank in first_ranks)
