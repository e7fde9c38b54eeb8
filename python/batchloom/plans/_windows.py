from collections.abc import Mapping
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from batchloom import _core
from batchloom._arrays.vectors import running_offsets
from batchloom._schema.sizes import Counts, DataSizes, Sequences
from batchloom._util.checks import choice, flag, integer
from batchloom._util.limits import MAX_LENGTH
from batchloom.plans._checks import ragged_columns, require_room
from batchloom.plans._lines import Batching, Lines, Mixing, Origin
from batchloom.plans._overlong import START
from batchloom.plans._parts import checked_mix, parts_of
from batchloom.plans._plan import BoundPlan, Plan, Traits


class Windows(Plan):
    """Every window of `length` frames that lies wholly inside a sequence, once an epoch.

    A column with a `shift` has its window that much later, and that too lies inside the sequence.
    A batch gains `start`, the frame at which each unshifted window begins.
    Plain columns and `index` give the window's sequence. No window is listed, so there may be any
    number.

    Args:
        batch_size: The windows in a batch.
        length: The frames in a window, or a dict with those of each ragged column.
        stride: The frames from one window's start to the next.
        shuffle: Whether the windows come in a new order each epoch.
        drop_last: Whether to leave out the last batch if it is short.
        mix: A weight for each part of a `Concat`: its share of the windows that are drawn. No
            window comes again before all others of its part have come, across epochs too.
        num_batches: The full batches in an epoch, over all ranks. The next epoch goes on where this
            one stops. The default is as many as there are without `mix`.
        short: What to do with a sequence that is too short for a window: "error", "drop" or "pad".
            Padded, it gives one window, and `x_lengths` counts the real frames in each column. That
            window starts with the sequence, or ends with it if a column has `pad_side="left"`.

    Example:
        >>> series = bl.Ragged(np.arange(6), [0, 6])
        >>> data = {"past": series, "next": series.replace(shift=3)}
        >>> (batch,) = bl.Loader(data, bl.Windows(8, {"past": 3, "next": 2}, shuffle=False))
        >>> batch["past"].tolist(), batch["next"].tolist()
        ([[0, 1, 2], [1, 2, 3]], [[3, 4], [4, 5]])
    """

    def __init__(
        self,
        batch_size: int,
        length: int | Mapping[str, int],
        *,
        stride: int = 1,
        shuffle: bool = True,
        drop_last: bool = False,
        mix: ArrayLike | None = None,
        num_batches: int | None = None,
        short: Literal["error", "drop", "pad"] = "error",
    ) -> None:
        self.batch_size = integer("batch_size", batch_size, minimum=1)
        self.length = _checked_lengths(length)
        self.stride = integer("stride", stride, minimum=1, maximum=MAX_LENGTH)
        self.shuffle = flag("shuffle", shuffle)
        self.drop_last = flag("drop_last", drop_last)
        self.mix, self.num_batches = checked_mix(mix, num_batches, self.batch_size)
        self.short = choice("short", short, ["error", "drop", "pad"])

    def _identity(self) -> dict[str, object]:
        # What `short` changes shows in the counts of windows.
        return {name: value for name, value in self._settings().items() if name != "short"}

    def _traits(self) -> Traits:
        return Traits(
            whole_rows=False,
            needs_lengths=True,
            weighs_parts=self.mix is not None,
            repeats_rows=self.num_batches is not None,
            carries_over=True,
        )

    def _bind(self, data_sizes: DataSizes) -> BoundPlan:
        columns = ragged_columns(data_sizes, "Windows")
        lengths = self._lengths(list(columns))
        first_start = max(0, *(-column.shift for column in columns.values()))
        spare = self._spare_frames(columns, lengths, first_start)
        pads = self.short == "pad" and bool(spare.min(initial=0) < 0)
        counts = np.maximum(spare // self.stride + 1, int(pads))
        ends_align = pads and any(column.pad_left for column in columns.values())
        leads = np.maximum(-spare, 0) if ends_align else spare[:0].copy()
        firsts = running_offsets("the windows", counts)

        parts = parts_of(data_sizes, self.mix, "mix")
        sizes = np.diff(firsts[running_offsets("the parts", parts.sizes)])
        count, mixing, reported = int(firsts[-1]), None, []
        if self.mix is not None or self.num_batches is not None:
            steps = count // self.batch_size if self.drop_last else -(-count // self.batch_size)
            steps = steps if self.num_batches is None else self.num_batches
            reported = parts.for_report(sizes.tolist(), steps, "sequences as long as a window")
            count = steps * self.batch_size
            mixing = Mixing(round=max(count, 1), hand=self.batch_size)
        require_room(min(self.batch_size, count), sum(lengths.values()))
        mix = None if self.mix is None else self.mix.tolist()
        batching = Batching(self.batch_size, count, self.drop_last, mix, mixing)

        def make(origin: Origin | None, skipped: int) -> _core.Plan:
            order: _core.Order
            if mixing:
                blend = batching.blend(origin, shuffle=self.shuffle)
                order = _core.BlendedRows(blend, sizes, self.shuffle, origin and origin.first_pass)
            else:
                order = _core.Shuffled(count) if self.shuffle else _core.Sequential(count)
                order = _core.Suffix(order, skipped) if skipped else order
            batches = _core.FixedBatches(order, self.batch_size, self.drop_last)
            sliding = first_start, self.stride, list(lengths.values())
            return _core.Windows(batches, counts, *sliding, pads, leads)

        inputs = (counts, first_start, *parts.inputs, *[leads] * ends_align)
        identity = ("Windows", self.length, self.stride, self.shuffle, *inputs)
        return BoundPlan(
            make(None, 0),
            inputs,
            generated=(START,),
            parts=reported,
            lines=Lines(identity, self.shuffle, batching, make),
        )

    def _lengths(self, names: list[str]) -> dict[str, int]:
        """The frames in a window of each ragged column, in their order."""
        if isinstance(self.length, int):
            return dict.fromkeys(names, self.length)
        for name in self.length:
            choice("a key of length", name, names)
        for name in names:
            if name not in self.length:
                raise ValueError(f"length must name every ragged column, but lacks {name!r}")
        return {name: self.length[name] for name in names}

    def _spare_frames(
        self, columns: dict[str, Sequences], lengths: dict[str, int], first_start: int
    ) -> Counts:
        """By how many frames each sequence is longer than its first window needs."""
        spare = None
        for name, column in columns.items():
            # `start` itself is a frame of the sequence, however far back the shift goes.
            needed = first_start + max(column.shift + lengths[name], 1)
            if self.short == "pad":
                integer(f"the window of {name!r} with the shifts", needed, maximum=MAX_LENGTH)
            else:
                self._require_long_enough(name, column.lengths, lengths[name], needed)
            own = column.lengths - min(needed, MAX_LENGTH + 1)
            spare = own if spare is None else np.minimum(spare, own)
        assert spare is not None
        if self.short == "drop" and len(spare) and spare.max() < 0:
            raise ValueError(
                f"no row is long enough for a window in each of {list(columns)}; lower length"
            )
        return spare

    def _require_long_enough(self, name: str, lengths: Counts, window: int, needed: int) -> None:
        if not len(lengths):
            return
        shifts = f", or {needed:,} with the shifts," if needed != window else ""
        subject = f"a window of {window:,} frames{shifts} is longer than"
        if needed > (longest := int(lengths.max())):
            raise ValueError(
                f"{subject} every sequence of column {name!r}, the longest of which has "
                f"{longest:,}; lower length, or pass short='pad'"
            )
        if self.short == "error" and (short := np.flatnonzero(lengths < needed)).size:
            raise ValueError(
                f"{subject} {short.size:,} of the {len(lengths):,} sequences of column {name!r}, "
                f"such as row {short[0]:,} with {lengths[short[0]]:,}; pass short='drop' or "
                "short='pad'"
            )


def _checked_lengths(given: int | Mapping[str, int]) -> int | dict[str, int]:
    if not isinstance(given, Mapping):
        return integer("length", given, minimum=1, maximum=MAX_LENGTH)
    return {
        name: integer(f"length[{name!r}]", each, minimum=1, maximum=MAX_LENGTH)
        for name, each in given.items()
    }
