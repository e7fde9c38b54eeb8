from functools import cached_property
from typing import Any

from batchloom import _core, _state
from batchloom._arguments import integer, random_seed
from batchloom._position import Position
from batchloom.plans._plan import Outline, Plan


class Course:
    """A plan, a seed and a position: the part of a loader that never touches the data."""

    def __init__(self, plan: Plan, outline: Outline, seed: int) -> None:
        if not isinstance(plan, Plan):
            raise TypeError(f"plan must be a plan such as Shuffled(32), not {plan!r}")
        self.plan = plan
        self.seed = random_seed(seed)
        self.rows = outline.rows
        self.binding = plan._bind(outline)
        self.steps = self.binding.native.steps
        self.position = Position(self.steps)

    def schedule(self, epoch: int) -> _core.Epoch:
        return _core.Epoch(self.binding.native, self.seed, integer("epoch", epoch))

    def set_epoch(self, epoch: int) -> None:
        self.position.set_epoch(integer("epoch", epoch))

    def state_dict(self) -> dict[str, Any]:
        return _state.encode(self._identity, *self.position.current)

    def load_state_dict(self, state: object) -> None:
        self.position.restore(*_state.decode(state, self._identity, self.steps))

    @cached_property
    def _identity(self) -> _state.Identity:
        plan = self.plan
        digest = _state.fingerprint(
            type(plan).__name__, plan._settings(), self.rows, self.binding.inputs
        )
        return _state.Identity(self.seed, self.rows, repr(plan), digest)
