"""Plans whose lines come in an order that no batch size changes, so that a run can change it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from batchloom import _core
from batchloom.plans._versions import MIX_SPREADS, ORDER_VERSION


class Mixing(NamedTuple):
    """With the weights, these fix which part each line is drawn from. See order/blend.h."""

    round: int
    hand: int
    version: int = ORDER_VERSION


class Origin(NamedTuple):
    """Where a run that draws from queues took over from one with other settings."""

    epoch: int
    line: int  # in that epoch
    drawn: int  # lines, in the whole run
    turns: Sequence[int]  # lines, of each part
    # If the run began without queues: its epoch then, which is now the queue's first pass.
    first_pass: int | None
    mixing: Mixing


class Batching(NamedTuple):
    """The settings that may change in the middle of a run."""

    batch_size: int
    lines: int  # in an epoch, over all ranks
    drop_last: bool
    mix: Sequence[float] | None
    mixing: Mixing | None  # if lines come from queues, which run on across epochs

    def as_in(self, version: int) -> "Batching":
        """These settings under the order that states of this version count in."""
        return self._replace(mixing=self.mixing and self.mixing._replace(version=version))

    def start(self) -> Origin | None:
        """An origin that only holds a run to this mixing, if it has one."""
        return self.mixing and Origin(0, 0, 0, [0] * len(self.mix or [1]), None, self.mixing)

    def blend(self, origin: Origin | None, *, shuffle: bool) -> _core.Blend:
        mixing = self.mixing if origin is None else origin.mixing
        assert mixing is not None
        weights = np.array([1.0] if self.mix is None else self.mix, np.float64)
        settings = mixing.round, mixing.hand, MIX_SPREADS[mixing.version], shuffle
        return _core.Blend(weights, self.lines, *settings, origin and origin[:4])


class Lines(NamedTuple):
    identity: tuple[object, ...]  # all else that decides them, for a fingerprint
    shuffle: bool
    batching: Batching
    # The plan, after an origin if it has queues, and otherwise without an epoch's first lines.
    make: Callable[[Origin | None, int], _core.Plan]
