from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from batchloom import _core
from batchloom._arrays.vectors import running_offsets
from batchloom._schema.sizes import Counts, DataSizes, Sequences
from batchloom._util.checks import choice, flag, integer
from batchloom._util.limits import MAX_LENGTH
from batchloom.plans._checks import ragged_columns
from batchloom.plans._lines import Batching, Lines, Mixing, Origin
from batchloom.plans._overlong import START
from batchloom.plans._parts import checked_mix, parts_of
from batchloom.plans._plan import BoundPlan, Plan, Traits


class Windows(Plan):
    """Every window of `length` frames that lies wholly inside a sequence, once an epoch.

    A column with a `shift` has its window that much later, and that too lies inside the sequence,
    so nothing is padded. A batch gains `start`, the frame at which each unshifted window begins.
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
    ) -> None:
        self.batch_size = integer("batch_size", batch_size, minimum=1)
        self.length = _checked_lengths(length)
        self.stride = integer("stride", stride, minimum=1, maximum=MAX_LENGTH)
        self.shuffle = flag("shuffle", shuffle)
        self.drop_last = flag("drop_last", drop_last)
        self.mix, self.num_batches = checked_mix(mix, num_batches, self.batch_size)

    def _traits(self) -> Traits:
        return Traits(
            whole_rows=False,
            needs_lengths=True,
            weighs_parts=self.mix is not None,
            carries_over=True,
        )

    def _bind(self, data_sizes: DataSizes) -> BoundPlan:
        columns = ragged_columns(data_sizes, "Windows")
        lengths = self._lengths(list(columns))
        first_start = max(0, *(-column.shift for column in columns.values()))
        counts = self._counts(columns, lengths, first_start)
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
            return _core.Windows(batches, counts, first_start, self.stride, list(lengths.values()))

        inputs = (counts, first_start, *parts.inputs)
        identity = ("Windows", self.length, self.stride, self.shuffle, *inputs)
        return BoundPlan(
            make(None, 0),
            inputs,
            generated=(START,),
            parts=reported,
            lines=Lines(identity, self.shuffle, batching, make),
        )

    def _lengths(self, names: list[str]) -> dict[str, int]:
        """For each ragged column, in their order."""
        if isinstance(self.length, int):
            return dict.fromkeys(names, self.length)
        for name in self.length:
            choice("a key of length", name, names)
        for name in names:
            if name not in self.length:
                raise ValueError(f"length must name every ragged column, but lacks {name!r}")
        return {name: self.length[name] for name in names}

    def _counts(
        self, columns: dict[str, Sequences], lengths: dict[str, int], first_start: int
    ) -> Counts:
        """The windows in each sequence."""
        spare = None  # the frames by which a sequence is longer than its first window needs
        for name, column in columns.items():
            # `start` itself is a frame of the sequence, however far back the shift goes.
            needed = first_start + max(column.shift + lengths[name], 1)
            longest = int(column.lengths.max(initial=0))
            if len(column.lengths) and needed > longest:
                shifts = f", or {needed:,} with the shifts," if needed != lengths[name] else ""
                raise ValueError(
                    f"a window of {lengths[name]:,} frames{shifts} is longer than every sequence "
                    f"of column {name!r}, the longest of which has {longest:,}; lower length"
                )
            own = column.lengths - min(needed, MAX_LENGTH + 1)
            spare = own if spare is None else np.minimum(spare, own)
        assert spare is not None
        if len(spare) and spare.max() < 0:
            raise ValueError(
                f"no row is long enough for a window in each of {list(columns)}; lower length"
            )
        return np.maximum(spare // self.stride + 1, 0)


def _checked_lengths(given: int | Mapping[str, int]) -> int | dict[str, int]:
    if not isinstance(given, Mapping):
        return integer("length", given, minimum=1, maximum=MAX_LENGTH)
    return {
        name: integer(f"length[{name!r}]", each, minimum=1, maximum=MAX_LENGTH)
        for name, each in given.items()
    }
