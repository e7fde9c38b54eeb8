from collections.abc import Callable

from numpy.typing import ArrayLike

from batchloom import _core
from batchloom._schema.generated import SEGMENTS
from batchloom._schema.sizes import Counts, DataSizes
from batchloom._util.checks import flag, integer
from batchloom._util.limits import MAX_PACKED_FRAMES
from batchloom.plans import _checks, _overlong
from batchloom.plans._parts import SPREAD, checked_mix, parts_of
from batchloom.plans._plan import BoundPlan, Plan, Traits


class Packed(Plan):
    """Several whole sequences in each line of a batch, chosen by best fit.

    A batch gains `segment_ids` (from 1 in each line; 0 is padding), `position_ids` (from 0 in each
    sequence), and `cu_seqlens` and `max_seqlen` over the flattened batch, where a line's padding
    counts as a segment. Plain columns, `x_lengths` and `index` have one entry for each sequence, in
    the order of the segments. All ragged columns need the same lengths.

    Args:
        batch_size: The lines in a batch.
        length: The frames in a line.
        overlong: What to do with a sequence longer than a line: "error", "skip", "truncate", "crop"
            or "split".
        shuffle: Whether sequences get other neighbours, and lines another order, each epoch.
        overlap: The frames that the windows of a split sequence share.
        mix: A weight for each part of a `Concat`: its share of the lines. Each part is packed by
            itself. No sequence comes again before all others of its part have come, across epochs
            too.
        num_batches: The full batches in an epoch, over all ranks. The next epoch goes on where this
            one stops. The default is as many as there are without `mix`.

    Example:
        >>> tokens = bl.Ragged.from_list([[1, 2, 3], [4, 5]])
        >>> (batch,) = bl.Loader({"x": tokens}, bl.Packed(1, 6, shuffle=False))
        >>> batch["x"].tolist(), batch["segment_ids"].tolist(), batch["position_ids"].tolist()
        ([[1, 2, 3, 4, 5, 0]], [[1, 1, 1, 2, 2, 0]], [[0, 1, 2, 0, 1, 0]])
        >>> batch["cu_seqlens"].tolist(), batch["max_seqlen"]
        ([0, 3, 5, 6], 3)
    """

    def __init__(
        self,
        batch_size: int,
        length: int,
        *,
        overlong: _overlong.Overlong = "error",
        shuffle: bool = True,
        overlap: int = 0,
        mix: ArrayLike | None = None,
        num_batches: int | None = None,
    ) -> None:
        self.batch_size = integer("batch_size", batch_size, minimum=1)
        self.length = integer("length", length, minimum=1)
        self.overlong, self.overlap = _overlong.checked_overlong(overlong, overlap)
        self.shuffle = flag("shuffle", shuffle)
        self.mix, self.num_batches = checked_mix(mix, num_batches, self.batch_size)
        _overlong.require_progress(self.overlap, self.length)
        integer("batch_size times length", self.batch_size * self.length, maximum=MAX_PACKED_FRAMES)

    def _traits(self) -> Traits:
        return Traits(
            whole_rows=False,
            needs_lengths=True,
            packed=True,
            weighs_parts=self.mix is not None,
            repeats_rows=self.num_batches is not None,
            slow_epochs_from=1 if self.mix is None and self.num_batches is None else None,
        )

    def _fit(
        self, data_sizes: DataSizes
    ) -> tuple[Counts, _core.OverlongPolicy, Callable[..., BoundPlan]]:
        """Checks the data. Returns its lengths, their policy, and what makes the bound plan."""
        lengths = _checks.common_lengths(data_sizes, "Packed")
        _checks.require_packable(data_sizes, "Packed", self.length, segments=True)
        name, column = next(iter(data_sizes.sequences.items()))
        overlong = _overlong.count_overlong({name: (column, self.length)}, self.overlong)
        if overlong and self.overlong == "split":
            _overlong.require_few_windows(lengths, self.length, self.overlap)
        policy = _core.OverlongPolicy(self.length, self.overlong, self.overlap)
        return lengths, policy, _overlong.binder(self.overlong, overlong, SEGMENTS)

    def _bind(self, data_sizes: DataSizes) -> BoundPlan:
        lengths, policy, bound = self._fit(data_sizes)
        common = (lengths, policy, self.batch_size, self.shuffle)
        if self.mix is None and self.num_batches is None:
            return bound(_core.Packed(*common))

        parts = parts_of(data_sizes, self.mix, "mix")
        steps = self.num_batches
        if steps is None:
            steps = _core.steps_for(_core.Packed(*common), 1)
        _checks.require_room(self.batch_size if steps else 0, self.length)

        def make(spread: str = SPREAD) -> _core.MixedPacked:
            return _core.MixedPacked(*common, parts.sizes, parts.weights, steps, spread)

        native = make()
        reported = parts.for_report(native.part_entries(), steps, "sequences that fit")
        return bound(native, parts.inputs, parts=reported, remake=make)
