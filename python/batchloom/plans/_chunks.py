from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from batchloom import _core
from batchloom._arrays.keepalive import KeepAlive
from batchloom._schema.generated import SEGMENTS
from batchloom._schema.sizes import Counts, DataSizes
from batchloom._util.checks import flag, integer, optional_integer
from batchloom._util.limits import MAX_LENGTH, MAX_PACKED_FRAMES
from batchloom.plans import _checks
from batchloom.plans._lines import STEADY_MIXING, Batching, Lines, Origin
from batchloom.plans._parts import Parts, checked_mix, parts_of
from batchloom.plans._plan import BoundPlan, Plan, Traits

_LEAST_SHIFT_LIMIT = 2**16


class Chunks(Plan):
    """Sequences shuffled, laid end to end and cut into lines of `length`, which are shuffled too.

    This is how language models are pre-trained. Every frame comes once an epoch, and only the
    epoch's last line is padded. A column's `shift` runs on across the seams, so with `shift=1` each
    target is the next frame of the stream. Plain columns, `x_lengths`, `index` and `valid` have one
    entry for each stretch of a sequence in a line. Empty sequences are left out.

    Args:
        batch_size: The lines in a batch.
        length: The frames in a line.
        shuffle: Whether sequences and lines come in a new order each epoch.
        segments: Whether to add the keys of `Packed`, which tell the sequences in a line apart.
        block: Keeps so many neighbouring sequences together, which divides the time and the memory
            that planning takes.
        mix: A weight for each part of a `Concat`: its share of the lines. Each part is cut by
            itself, one pass after another and across epochs, so no line is padded.
        num_batches: The full batches in an epoch, over all ranks. The next epoch goes on where this
            one stops. The default is as many as there are without `mix`.

    Example:
        >>> tokens = bl.Ragged.from_list([[1, 2, 3], [4], [5, 6, 7]])
        >>> data = {"tokens": tokens, "labels": tokens.replace(shift=1, pad_value=-100)}
        >>> (batch,) = bl.Loader(data, bl.Chunks(2, 4, shuffle=False))
        >>> batch["tokens"].tolist(), batch["labels"].tolist()
        ([[1, 2, 3, 4], [5, 6, 7, 0]], [[2, 3, 4, 5], [6, 7, -100, -100]])
    """

    def __init__(
        self,
        batch_size: int,
        length: int,
        *,
        shuffle: bool = True,
        segments: bool = False,
        block: int | None = None,
        mix: ArrayLike | None = None,
        num_batches: int | None = None,
    ) -> None:
        self.batch_size = integer("batch_size", batch_size, minimum=1)
        self.length = integer("length", length, minimum=1, maximum=MAX_LENGTH)
        self.shuffle = flag("shuffle", shuffle)
        self.segments = flag("segments", segments)
        self.block = optional_integer("block", block, minimum=1)
        self.mix, self.num_batches = checked_mix(mix, num_batches, self.batch_size)
        most = MAX_PACKED_FRAMES if self.segments else MAX_LENGTH
        integer("batch_size times length", self.batch_size * self.length, maximum=most)

    def _traits(self) -> Traits:
        return Traits(
            whole_rows=False,
            needs_lengths=True,
            packed=True,
            weighs_parts=self.mix is not None,
            reads_offsets=True,
            carries_over=True,
        )

    def _bind(self, data_sizes: DataSizes) -> BoundPlan:
        _checks.require_common_lengths(data_sizes, "Chunks")
        _checks.require_packable(data_sizes, "Chunks", self.length, segments=self.segments)
        before, after = self._margins(data_sizes)
        parts = parts_of(data_sizes, self.mix, "mix")
        corpora, files = self._corpora(data_sizes, parts.sizes)
        frames = [count for count, _ in corpora.parts()]

        count, mixing, reported = -(-sum(frames) // self.length), None, []
        if self.mix is not None or self.num_batches is not None:
            steps = -(-count // self.batch_size) if self.num_batches is None else self.num_batches
            count, mixing = steps * self.batch_size, STEADY_MIXING
            reported = parts.for_report(frames, steps, "frames")
            if steps:
                self._require_room(parts, frames)
        mix = None if self.mix is None else self.mix.tolist()
        batching = Batching(self.batch_size, count, False, mix, mixing)

        def make(origin: Origin | None, skipped: int) -> _core.Plan:
            return _core.Chunks(
                corpora,
                batching.blend(origin, shuffle=self.shuffle) if mixing else None,
                self.batch_size,
                self.length,
                before,
                after,
                self.shuffle,
                skipped,
                first_pass=(origin and origin.first_pass) or 0,
            )

        inputs = (corpora.parts(), *parts.inputs)
        identity = ("Chunks", self.length, self.shuffle, self.block or 1, *inputs)
        return BoundPlan(
            make(None, 0),
            inputs,
            generated=(SEGMENTS,) if self.segments else (),
            parts=reported,
            passes_count_frames=True,
            files=files,
            lines=Lines(identity, self.shuffle, batching, make),
        )

    def _margins(self, data_sizes: DataSizes) -> tuple[int, int]:
        """The frames that the shifts reach before a line, and after it."""
        limit = max(self.length, _LEAST_SHIFT_LIMIT)
        shifts = [
            integer(f"the shift of column {name!r}", column.shift, minimum=-limit, maximum=limit)
            for name, column in data_sizes.sequences.items()
        ]
        return max(0, -min(shifts)), max(0, *shifts)

    def _corpora(
        self, data_sizes: DataSizes, part_sizes: Counts
    ) -> tuple[_core.Corpora, _core.FileGuard | None]:
        (name, column), *_ = data_sizes.sequences.items()
        alive = KeepAlive()
        chunks = [offsets.native(values, alive) for offsets, values in column.chunks()]
        arguments = f"column {name!r}", chunks, part_sizes, self.block or 1, alive.owners
        files, make = alive.guard(), partial(_core.Corpora, *arguments)
        return files.read(make) if files else make(), files

    def _require_room(self, parts: Parts, frames: list[int]) -> None:
        shares = parts.weights / parts.weights.max()
        rows_a_frame = np.average(parts.sizes / np.maximum(frames, 1), weights=shares)
        stretches = max(int(self.length * min(float(rows_a_frame), 1)), 1)
        _checks.require_room(self.batch_size, self.length, entries_a_line=stretches)
