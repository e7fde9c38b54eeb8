import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

from batchloom import _core
from batchloom._sampler.lightning import called_by_lightning
from batchloom._sampler.position import Position
from batchloom._sampler.ranks import Ranks
from batchloom._sampler.state import StateKey, decode, encode, fingerprint, require_same
from batchloom._schema.sizes import DataSizes
from batchloom._util.checks import integer, naming, random_seed
from batchloom._util.limits import MAX_WORLD_SIZE
from batchloom.plans._plan import (
    BoundPlan,
    Plan,
    across_ranks,
    bind,
    checked_plan,
    settings_of,
    traits_of,
)


class Lap(NamedTuple):
    """One pass: what is left of an epoch, as this rank sees it."""

    epoch: _core.Epoch
    cursor: _core.Cursor
    rank: int
    world_size: int


class Sampler:
    """A plan, a seed, ranks and a position: the part of a loader that never touches the data."""

    def __init__(self, plan: Plan, data_sizes: DataSizes, seed: int, ranks: Ranks) -> None:
        self.plan = checked_plan(plan)
        self.data_sizes = data_sizes
        self.seed = random_seed(seed)
        self.ranks = ranks
        self.position = Position()
        self._restored: StateKey | None = None  # to check again once the ranks are known
        self._bound: dict[str, BoundPlan] = {}
        self._identities: dict[str, StateKey] = {}
        self.bound(ranks.world_size)  # now, so that data which does not fit is refused now

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_bound": {}}

    def bound(self, world_size: int) -> BoundPlan:
        whole = across_ranks(self.plan, world_size)
        key = "" if whole is self.plan else repr(whole)
        if key not in self._bound:
            self._bound[key] = bind(whole, self.data_sizes)
        return self._bound[key]

    def steps(self, world_size: int) -> int:
        return _core.steps_for(self.bound(world_size).native, world_size)

    def begin(self) -> Lap:
        rank, world_size = self.ranks.settle()
        if self._restored and self.position.current[1]:
            with naming("cannot go on from the loaded state"):
                require_same(self._restored, self._identity(world_size), traits_of(self.plan))
        self._restored = None
        native = self.bound(world_size).native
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
        return encode(identity, *self.position.current)

    def load_state_dict(self, state: Any) -> None:
        with naming("cannot load this state"):
            world_size = self.ranks.world_size
            if self.ranks.may_grow and isinstance(state, Mapping):
                saved = integer(
                    "world_size", state.get("world_size", 1), minimum=1, maximum=MAX_WORLD_SIZE
                )
                world_size = (
                    saved if state.get("plan") == repr(across_ranks(self.plan, saved)) else 1
                )
            identity = self._identity(world_size)
            epoch, stages = decode(state, identity, traits_of(self.plan))
            native = self.bound(world_size).native
            if len(stages) == 1:
                last = _core.steps_for(native, stages[0].world_size) - 1
                integer("step", stages[0].steps, maximum=max(last, 0))
            elif stages:
                _core.Epoch(native, self.seed, epoch, earlier=stages)  # which checks them
        self.position.restore(epoch, stages)
        self._restored = identity

    def _identity(self, world_size: int) -> StateKey:
        plan, data_sizes = across_ranks(self.plan, world_size), self.data_sizes
        text = repr(plan)
        if text not in self._identities:
            # A set, so that adding a column of targets beside the inputs changes nothing.
            sizes = sorted({fingerprint(each) for each in data_sizes.per_row()})
            inputs = self.bound(world_size).inputs
            digest = fingerprint(
                type(plan).__name__, settings_of(plan), data_sizes.rows, inputs, sizes
            )
            self._identities[text] = StateKey(self.seed, data_sizes.rows, text, digest)
        return self._identities[text]
