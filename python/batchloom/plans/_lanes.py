from batchloom import _core
from batchloom._arguments import flag, integer
from batchloom._markers import RESET
from batchloom._outline import Outline
from batchloom.columns._ragged import MAX_LENGTH
from batchloom.plans._plan import Binding, Plan
from batchloom.plans._sequences import common_lengths

MAX_LANES = 2**24


class Lanes(Plan):
    """Truncated BPTT: each of `batch_size` lanes walks a sequence, `window` frames a step.

    A lane then takes its next sequence, and `batch["reset"]` is true for it. Every frame comes
    once, in order. The lanes are balanced to end together; one that is idle has length 0 and index
    -1. Empty sequences are left out.

    Args:
        stream: Whether to lay the sequences end to end and give each lane an equal stretch, as
            language models do with one long text. A lane may then start inside a sequence.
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

    def _bind(self, outline: Outline) -> Binding:
        lengths = common_lengths(outline, "Lanes")
        native = _core.Lanes(
            lengths, self.batch_size, self.window, len(outline.sequences), self.stream, self.shuffle
        )
        return Binding(native, markers=(RESET,))
