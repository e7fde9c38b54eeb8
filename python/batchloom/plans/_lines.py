"""Plans whose lines come in an order that no batch size changes, so that a run can change it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from batchloom import _core
from batchloom.plans._parts import SPREAD


class Mixing(NamedTuple):
    """The settings that, with the weights, fix each line's part. See order/blend.h."""

    round: int
    hand: int


# Constant, so that the stream of lines depends on neither batch_size nor num_batches.
STEADY_MIXING = Mixing(round=2**40, hand=8)


class Origin(NamedTuple):
    """Where a run that draws from queues took over from one with other settings."""

    epoch: int
    line: int  # in that epoch
    drawn: int  # lines, in the whole run
    turns: Sequence[int]  # lines, of each part
    # If the run began without queues: its epoch then, which is now the queue's first pass.
    first_pass: int | None
    mixing: Mixing  # this and the spread stay as the run began
    spread: str


class Batching(NamedTuple):
    """The settings that may change in the middle of a run."""

    batch_size: int
    lines: int  # in an epoch, over all ranks
    drop_last: bool
    mix: Sequence[float] | None
    mixing: Mixing | None  # if lines come from queues, which run on across epochs

    def blend(self, origin: Origin | None, *, shuffle: bool) -> _core.Blend:
        mixing = self.mixing if origin is None else origin.mixing
        assert mixing is not None
        weights = np.array([1.0] if self.mix is None else self.mix, np.float64)
        settings = mixing.round, mixing.hand, origin.spread if origin else SPREAD, shuffle
        return _core.Blend(weights, self.lines, *settings, origin and origin[:4])


class Lines(NamedTuple):
    """A plan's stream of lines, and how it is batched."""

    identity: tuple[object, ...]  # all else that decides them, for a fingerprint
    shuffle: bool
    batching: Batching
    # The plan, after an origin if it has queues, and otherwise without an epoch's first lines.
    make: Callable[[Origin | None, int], _core.Plan]
