import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

from batchloom import _core, _state
from batchloom._arguments import integer, naming, random_seed
from batchloom._outline import Outline
from batchloom._position import Position
from batchloom._ranks import MAX_WORLD_SIZE, Ranks, called_by_lightning
from batchloom.plans._plan import Binding, Plan


class Lap(NamedTuple):
    """One pass: what is left of an epoch, as this rank sees it."""

    epoch: _core.Epoch
    cursor: _core.Cursor
    rank: int
    world_size: int


class Course:
    """A plan, a seed, ranks and a position: the part of a loader that never touches the data."""

    def __init__(self, plan: Plan, outline: Outline, seed: int, ranks: Ranks) -> None:
        if not isinstance(plan, Plan):
            raise TypeError(f"plan must be a plan such as Shuffled(32), not {plan!r}")
        self.plan = plan
        self.outline = outline
        self.seed = random_seed(seed)
        self.ranks = ranks
        self.position = Position()
        self._restored: _state.Identity | None = None  # to check again once the ranks are known
        self._bindings: dict[str, Binding] = {}
        self._identities: dict[str, _state.Identity] = {}
        self.binding(ranks.world_size)  # now, so that data which does not fit is refused now

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_bindings": {}}

    def binding(self, world_size: int) -> Binding:
        whole = self.plan._across(world_size)
        key = "" if whole is self.plan else repr(whole)
        if key not in self._bindings:
            self._bindings[key] = whole._bind(self.outline)
        return self._bindings[key]

    def steps(self, world_size: int) -> int:
        return _core.steps_for(self.binding(world_size).native, world_size)

    def begin(self) -> Lap:
        rank, world_size = self.ranks.settle()
        if self._restored and self.position.current[1]:
            with naming("cannot go on from the loaded state"):
                _state.require_same(self._restored, self._identity(world_size))
        self._restored = None
        native = self.binding(world_size).native
        number, earlier, cursor = self.position.begin_pass(world_size)
        try:
            epoch = _core.Epoch(
                native, self.seed, integer("epoch", number), rank, world_size, earlier
            )
        except BaseException:  # such as Ctrl-C: the pass has not happened
            self.position.restore(number, self.position.current[1])
            raise
        if earlier and epoch.steps == 0:  # drop_last took all that was left
            return self.begin()
        if earlier and cursor.step == 0 and called_by_lightning():
            warnings.warn(
                f"resuming in mid-epoch on {world_size} ranks after {earlier[-1].world_size}: "
                "Lightning counts steps itself and may end this epoch before all rows have come. "
                "Change the world size between epochs.",
                stacklevel=2,
            )
        return Lap(epoch, cursor, rank, world_size)

    def set_epoch(self, epoch: int) -> None:
        self.position.set_epoch(integer("epoch", epoch))

    def state_dict(self) -> dict[str, Any]:
        identity = self._restored or self._identity(self.ranks.world_size)
        return _state.encode(identity, *self.position.current)

    def load_state_dict(self, state: Any) -> None:
        with naming("cannot load this state"):
            world_size = self.ranks.world_size
            if self.ranks.may_grow and isinstance(state, Mapping):
                saved = integer(
                    "world_size", state.get("world_size", 1), minimum=1, maximum=MAX_WORLD_SIZE
                )
                world_size = saved if state.get("plan") == repr(self.plan._across(saved)) else 1
            identity = self._identity(world_size)
            epoch, stages = _state.decode(state, identity)
            native = self.binding(world_size).native
            if len(stages) == 1:
                last = _core.steps_for(native, stages[0].world_size) - 1
                integer("step", stages[0].steps, maximum=max(last, 0))
            elif stages:
                _core.Epoch(native, self.seed, epoch, earlier=stages)  # which checks them
        self.position.restore(epoch, stages)
        self._restored = identity

    def _identity(self, world_size: int) -> _state.Identity:
        plan, outline = self.plan._across(world_size), self.outline
        text = repr(plan)
        if text not in self._identities:
            # A set, so that adding a column of targets beside the inputs changes nothing.
            sizes = sorted({_state.fingerprint(each) for each in outline.sizes()})
            inputs = self.binding(world_size).inputs
            digest = _state.fingerprint(
                type(plan).__name__, plan._settings(), outline.rows, inputs, sizes
            )
            self._identities[text] = _state.Identity(self.seed, outline.rows, text, digest)
        return self._identities[text]
