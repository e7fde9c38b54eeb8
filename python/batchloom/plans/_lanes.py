from batchloom import _core
from batchloom._schema.generated import RESET
from batchloom._schema.sizes import DataSizes
from batchloom._util.checks import flag, integer
from batchloom._util.limits import MAX_LANES, MAX_LENGTH
from batchloom.plans._checks import common_lengths, require_right_padding
from batchloom.plans._plan import BoundPlan, Plan, Traits


class Lanes(Plan):
    """Truncated backpropagation through time: each line of a batch goes on where it stopped.

    Such a line is a lane. When its sequence ends it takes another, and `batch["reset"]` is true for
    it. Every frame comes once, in order. The lanes are balanced to end together. One that is idle
    has length 0 and index -1, and its plain columns hold some real row. Empty sequences are left
    out, and all ragged columns need the same lengths.

    Args:
        batch_size: The number of lanes.
        window: The frames that each lane advances in a step.
        shuffle: Whether the sequences come in a new order each epoch.
        stream: Whether to lay the sequences end to end and give each lane an equal stretch, as
            language models do with one long text. A lane may then start inside a sequence.

    Example:
        >>> text = bl.Ragged(np.arange(1, 13), [0, 12])
        >>> for batch in bl.Loader({"x": text}, bl.Lanes(2, 3, stream=True)):
        ...     print(batch["x"].tolist(), batch["reset"].tolist())
        [[1, 2, 3], [7, 8, 9]] [True, True]
        [[4, 5, 6], [10, 11, 12]] [False, False]
    """

    def __init__(
        self, batch_size: int, window: int, *, shuffle: bool = True, stream: bool = False
    ) -> None:
        self.batch_size = integer("batch_size", batch_size, minimum=1, maximum=MAX_LANES)
        self.window = integer("window", window, minimum=1, maximum=MAX_LENGTH)
        self.shuffle = flag("shuffle", shuffle)
        self.stream = flag("stream", stream)

    def _across(self, world_size: int) -> Plan:
        if world_size == 1:
            return self
        lanes = integer(
            "batch_size times world_size", self.batch_size * world_size, maximum=MAX_LANES
        )
        return Lanes(lanes, self.window, shuffle=self.shuffle, stream=self.stream)

    def _traits(self) -> Traits:
        return Traits(
            whole_rows=False,
            needs_lengths=True,
            slow_epochs_from=1,
            tied_to_ranks="each lane is part of the way through a sequence, so the total number of "
            "lanes must stay the same",
        )

    def _bind(self, data_sizes: DataSizes) -> BoundPlan:
        lengths = common_lengths(data_sizes, "Lanes")
        require_right_padding(data_sizes, "Lanes")
        native = _core.Lanes(
            lengths,
            self.batch_size,
            self.window,
            len(data_sizes.sequences),
            self.stream,
            self.shuffle,
        )
        return BoundPlan(native, generated=(RESET,))
