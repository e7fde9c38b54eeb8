"""What the shards hold under each plan that `ByShard` takes."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from batchloom import _core
from batchloom._arrays.vectors import running_offsets
from batchloom._schema.generated import SEGMENTS
from batchloom._schema.sizes import Counts, DataSizes, Sequences
from batchloom._util.checks import naming
from batchloom.plans import _checks
from batchloom.plans._buckets import Buckets
from batchloom.plans._chunks import Chunks
from batchloom.plans._mixture import Mixture
from batchloom.plans._packed import Packed
from batchloom.plans._plan import BoundPlan
from batchloom.plans._sequential import Sequential
from batchloom.plans._shuffled import Shuffled


class Contents(NamedTuple):
    """The shards as units that are dealt out whole: rows, lines or batches."""

    native: _core.ShardContents
    batch_size: int  # in units
    units: int  # in one pass over all shards
    entries: Sequence[int] | Counts  # of each shard, as a report counts a pass over it
    noun: str  # for those
    bound: Callable[..., BoundPlan] = BoundPlan
    inputs: tuple[object, ...] = ()
    # Where a unit is a batch: how much each shard has of what `mix` shares out.
    amounts: Sequence[int] | Counts | None = None
    outline: _core.ShardContents | None = None  # for a report, if the lengths are not at hand


def _rows(plan: Sequential | Shuffled | Mixture, data_sizes: DataSizes, rows: Counts) -> Contents:
    return Contents(_core.ShardRows(rows), plan.batch_size, data_sizes.rows, rows, "rows")


def _chunks(plan: Chunks, data_sizes: DataSizes, rows: Counts) -> Contents:
    columns = _checks.ragged_columns(data_sizes, "Chunks")
    _checks.require_packable(data_sizes, "Chunks", plan.length, segments=plan.segments)
    at_hand = all(column.at_hand for column in columns.values())
    if at_hand:
        _checks.require_common_lengths(data_sizes, "Chunks")
    (name, model), *_ = columns.items()
    spans = list(pairwise(running_offsets("the rows", rows).tolist()))
    with naming(f"column {name!r}"):
        frames = np.array([model.frames_between(*s) if s[0] < s[1] else 0 for s in spans], np.int64)
    # Each that may differ from the first is compared with it as a shard's lengths are read.
    compared = {n: c for n, c in columns.items() if not (at_hand or c.shares_lengths_with(model))}

    def read_offsets(shard: int) -> Counts:
        with naming(f"column {name!r}"):
            offsets = _offsets_in(model, spans[shard], frames[shard])
        _checks.require_same_lengths({name: model, **compared}, *spans[shard], "Chunks")
        return offsets

    def even_offsets(shard: int) -> Counts:
        size, larger = divmod(int(frames[shard]), int(rows[shard]))
        numbers = np.arange(rows[shard] + 1)
        offsets: Counts = numbers * size + np.minimum(numbers, larger)
        return offsets

    line = plan.length, *plan._margins(data_sizes), plan.block or 1
    make = partial(_core.ShardChunks, f"column {name!r}", rows, frames, *line)
    generated = (SEGMENTS,) if plan.segments else ()
    return Contents(
        make(read_offsets),
        plan.batch_size,
        -(-int(frames.sum()) // plan.length),
        frames,
        "frames",
        partial(BoundPlan, generated=generated, passes_count_frames=True),
        (frames,),
        outline=None if at_hand else make(even_offsets),
    )


def _offsets_in(column: Sequences, span: tuple[int, int], frames: int) -> Counts:
    offsets = running_offsets("the lengths", column.lengths_between(*span))
    if (len(offsets) - 1, offsets[-1]) != (span[1] - span[0], frames):
        raise ValueError(
            f"the shard of rows {span[0]:,} to {span[1] - 1:,} was listed with {frames:,} frames, "
            f"but now has {offsets[-1]:,} in {len(offsets) - 1:,} rows; open the data again"
        )
    return offsets


def _packed(plan: Packed, data_sizes: DataSizes, rows: Counts) -> Contents:
    lengths, policy, bound = plan._fit(data_sizes)
    native = _core.ShardPacking(lengths, policy, rows)
    lines, noun = sum(native.sizes()), "sequences that fit"
    return Contents(native, plan.batch_size, lines, native.entries(), noun, bound, (lengths,))


def _buckets(plan: Buckets, data_sizes: DataSizes, rows: Counts) -> Contents:
    rules, columns, as_given, bound = plan._fit(data_sizes, max(int(np.count_nonzero(rows)), 1))
    buckets = _core.Buckets(rules)
    native = _core.ShardBuckets(buckets, rows)
    amounts = entries = native.entries()
    if plan.mix_by == "frames":
        lengths, limit = columns.key.lengths, columns.key_limit
        if plan.overlong != "split":
            lengths = np.where(lengths <= limit, lengths, limit * (plan.overlong != "skip"))
        ends = running_offsets("the lengths", lengths)[running_offsets("the rows", rows)]
        amounts = np.diff(ends).tolist()
    bound = partial(bound, drawn_boundaries=list(map(as_given, buckets.group_boundaries())))
    batches, noun = sum(native.sizes()), "sequences that fit"
    return Contents(native, 1, batches, entries, noun, bound, columns.inputs(), amounts)


CONTENTS: dict[type, Callable[[Any, DataSizes, Counts], Contents]] = {
    Sequential: _rows,
    Shuffled: _rows,
    Mixture: _rows,
    Chunks: _chunks,
    Packed: _packed,
    Buckets: _buckets,
}
