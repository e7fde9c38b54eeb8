from batchloom import _core
from batchloom._schema.generated import SEGMENTS
from batchloom._schema.sizes import DataSizes
from batchloom._util.checks import flag, integer
from batchloom.plans import _checks, _overlong
from batchloom.plans._plan import BoundPlan, Plan, Traits


class Packed(Plan):
    """Several sequences in each row of `length` frames, with other neighbours each epoch.

    A batch gains `segment_ids` (from 1 in each row; 0 is padding), `position_ids` (from 0 in each
    sequence), and `cu_seqlens` and `max_seqlen` over the flattened batch, where a row's padding
    counts as a segment. Plain columns, `x_lengths` and `index` have one entry for each sequence.

    Args:
        overlong: What to do with a sequence longer than a row.
        overlap: The frames that the windows of a split sequence share.
    """

    def __init__(
        self,
        batch_size: int,
        length: int,
        *,
        overlong: _overlong.Overlong = "error",
        shuffle: bool = True,
        overlap: int = 0,
    ) -> None:
        self.batch_size = integer("batch_size", batch_size, minimum=1)
        self.length = integer("length", length, minimum=1)
        self.overlong, self.overlap = _overlong.checked_overlong(overlong, overlap)
        self.shuffle = flag("shuffle", shuffle)
        _overlong.require_progress(self.overlap, self.length)
        # cu_seqlens is int32.
        integer("batch_size times length", self.batch_size * self.length, maximum=2**31 - 1)

    def _traits(self) -> Traits:
        return Traits(whole_rows=False, needs_lengths=True)

    def _bind(self, data_sizes: DataSizes) -> BoundPlan:
        lengths = _checks.common_lengths(data_sizes, "Packed")
        for name, column in data_sizes.sequences.items():
            if column.time_major:
                raise ValueError(f"column {name!r} is time-major, but cu_seqlens runs along rows")
            if self.length % column.pad_multiple:
                raise ValueError(
                    f"length {self.length} is not a multiple of the pad_multiple of column "
                    f"{name!r}, {column.pad_multiple}"
                )
        limits = {next(iter(data_sizes.sequences)): (lengths, self.length)}
        overlong = _overlong.count_overlong(limits, self.overlong)
        if overlong and self.overlong == "split":
            _overlong.require_few_windows(lengths, self.length, self.overlap)
        native = _core.Packed(
            lengths, self.length, self.overlong, self.overlap, self.batch_size, self.shuffle
        )
        return BoundPlan(
            native,
            generated=(SEGMENTS,),
            truncated=overlong * (self.overlong == "truncate"),
            split=overlong * (self.overlong == "split"),
        )
