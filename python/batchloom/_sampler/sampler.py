from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from batchloom import _core
from batchloom._sampler import carry_over
from batchloom._sampler.ahead import EpochRequest, EpochsAhead
from batchloom._sampler.lightning import LightningEpoch, lightning_epoch
from batchloom._sampler.position import EpochRun, Position, StepsAtWorldSize
from batchloom._sampler.progress import showing_progress
from batchloom._sampler.ranks import Ranks
from batchloom._sampler.state import (
    StateKey,
    checked_state,
    decode,
    encode,
    fingerprint,
    key_in,
    position_in,
    require_same,
    require_same_seed_and_rows,
)
from batchloom._schema.sizes import DataSizes, FixedShape
from batchloom._util.checks import flag, integer, naming, random_seed
from batchloom._util.limits import MAX_COUNT, MAX_WORLD_SIZE
from batchloom.plans._lines import Lines, Origin
from batchloom.plans._plan import (
    BoundPlan,
    Plan,
    across_ranks,
    bind,
    checked_plan,
    identity_of,
    traits_of,
)
from batchloom.plans._versions import ORDER_VERSION

# Planning for fewer takes milliseconds, which are not worth a thread or a line on the terminal.
_MANY_ROWS = 1 << 19


class Sampler:
    """A plan, a seed, ranks and a position: the part of a loader that never touches the data.

    After a `break` the position stays where the pass stopped, so that a checkpoint resumes there,
    but the next pass in this process is a new epoch.
    """

    def __init__(
        self, plan: Plan, data_sizes: DataSizes, seed: int, ranks: Ranks, *, static: bool = False
    ) -> None:
        self.plan = checked_plan(plan)
        self._traits = traits_of(plan)
        self.data_sizes = data_sizes
        self.seed = random_seed(seed)
        self.ranks = ranks
        self.static = flag("static", static)
        self._next = Position()  # where the next pass begins
        self._latest: EpochRun | Position | None = (
            None  # if a pass has begun: it, or where it stopped
        )
        self._restored: StateKey | None = None  # to check again once the ranks are known
        self._restored_version = ORDER_VERSION
        self._lightning: tuple[LightningEpoch, int] | None = None  # its last epoch, and ours then
        self._origin: Origin | None = None  # if it has taken over a run with other settings
        self._epochs = EpochsAhead()
        self._resumed: tuple[object, _core.Plan] | None = None  # the last plan made for either
        self._lines_fingerprint: str | None = None
        self._bound: dict[str, BoundPlan] = {}
        self._keys: dict[str, StateKey] = {}
        self.bound(ranks.world_size)  # now, so that data which does not fit is refused now

    @property
    def position(self) -> Position:
        latest = self._latest
        return latest.position if isinstance(latest, EpochRun) else latest or self._next

    def bound(self, world_size: int) -> BoundPlan:
        whole = across_ranks(self.plan, world_size)
        key = "" if whole is self.plan else repr(whole)
        if key not in self._bound:
            with self.planning():
                self._bound[key] = bind(whole, self.data_sizes)
        return self._bound[key]

    def planning(self) -> AbstractContextManager[None]:
        """Around work whose time grows with the rows."""
        rows = self.data_sizes.rows
        return nullcontext() if rows < _MANY_ROWS else showing_progress(f"planning {rows:,} rows")

    def steps(self, world_size: int) -> int:
        return _core.steps_for(self.bound(world_size).native, world_size, self.static)

    def shapes(self, world_size: int) -> list[FixedShape]:
        """One for each class of batches, such as a bucket."""
        with self.planning():
            return self._shapes(self.bound(world_size).native, world_size)

    def epoch(self, start: Position, rank: int, world_size: int) -> _core.Epoch:
        """What is left of an epoch after `start`."""
        return self._epochs.get(self._request(start, rank, world_size))

    def begin(self, run: EpochRun) -> None:
        """Makes `run` the next pass. If Ctrl-C stops this, nothing has happened."""
        rank, world_size = self.ranks.settle()
        start = self._next
        if self._restored and start.taken:
            with naming("cannot go on from the loaded state"):
                require_same(self._restored, self._key(world_size), self._traits)
        step = 0
        if start.taken and start.taken[-1].world_size == world_size:
            step, start = start.taken[-1].steps, start._replace(taken=start.taken[:-1])
        epoch = self._begin_epoch(start, step, rank, world_size)
        if start.under_way and epoch.steps == 0:  # drop_last took all that was left
            start = Position(start.epoch + 1)
            epoch = self._begin_epoch(start, step, rank, world_size)
        run.start, run.epoch, run.rank, run.world_size = start, epoch, rank, world_size
        run.cursor.step, run.cursor.end = step, epoch.steps
        following = Position(start.epoch + 1)
        # One statement with no call in it, which Python does not interrupt.
        self._latest, self._next, self._restored, run.begun = run, following, None, True

    def set_epoch(self, epoch: int) -> None:
        epoch = integer("epoch", epoch)
        if epoch != self._next.epoch or self._latest is not None:
            self._latest, self._next = None, Position(epoch)  # a running pass no longer counts
        if (theirs := lightning_epoch()) is not None:
            self._lightning = theirs, epoch

    def seek(self, epoch: int, step: int) -> None:
        world_size = self.ranks.promise()
        epoch, step = integer("epoch", epoch), integer("step", step, maximum=self.steps(world_size))
        if step and step == self.steps(world_size):
            epoch, step = epoch + 1, 0
        position = Position(epoch, [StepsAtWorldSize(world_size, step)] if step else [])
        if step and self._restored:  # the steps were counted by the run that stored that state
            position = position._replace(version=self._restored_version)
        self._latest, self._next, self._restored = None, position, None

    def follow_lightning(self, *, from_here: bool = False) -> bool:
        """Goes to the epoch that Lightning's training is at, if that is the caller.

        Epochs count on from a state that it loads. With `from_here` they also count on from any
        passes, or a `set_epoch`, that came before this trainer.
        """
        theirs = lightning_epoch()
        if theirs is None:
            return False
        earlier, epoch = self._lightning or (None, 0)
        if earlier is None or earlier.loop != theirs.loop:
            epoch = (
                self._epoch_for(theirs) if from_here and self._next != Position() else theirs.number
            )
        elif theirs.follows(earlier):
            epoch = epoch + 1 if self._latest is None else self._next.epoch
        self.set_epoch(epoch)
        if theirs.steps and earlier is None and not self._next.under_way:  # no state was saved
            self.seek(epoch, theirs.steps % max(self.steps(self.ranks.world_size), 1))
        self._tell_steps_left(theirs)
        theirs.forbid_stray_batch()
        return True

    def forget_abandoned_pass(self) -> None:
        """Moves to where the next pass will begin."""
        self._latest = None

    def state_dict(self) -> dict[str, Any]:
        world_size = self.ranks.world_size
        key = self._restored or self._key(world_size)
        state = encode(key, self.position)
        if (lines := self.bound(world_size).lines) is not None:
            own = self._fingerprint_of(lines), lines.batching, self._origin, self.position.skipped
            state["lines"] = carry_over.StoredLines(*own).encode()
        return {**state, "static": True} if self.static else state

    def load_state_dict(self, state: Any, *, strict: bool = True, replayed: bool = False) -> None:
        """Goes on from a stored state.

        `replayed` says that the state may be from the start of an epoch that was under way, whose
        batches someone else will skip. That epoch then keeps the order of the state's release.
        """
        strict = flag("strict", strict)
        with naming("cannot load this state"):
            world_size = self.ranks.world_size
            if self.ranks.may_grow and isinstance(state, Mapping):
                saved = integer(
                    "world_size", state.get("world_size", 1), minimum=1, maximum=MAX_WORLD_SIZE
                )
                same = state.get("plan") == repr(across_ranks(self.plan, saved))
                world_size = saved if same else 1
            key = self._key(world_size)
            position, origin = self._read_state(state, world_size, strict=strict)
            version = position.version
            if not (position.taken or replayed):
                position = position._replace(version=ORDER_VERSION)
            self._require_same_sharding(position, world_size, static=state.get("static") is True)
            self._require_inside_epoch(position, origin, world_size)
        self._latest, self._next, self._restored, self._origin = None, position, key, origin
        self._restored_version = version
        if (theirs := lightning_epoch()) is not None:
            self._lightning = theirs, self._epoch_for(theirs)
            self._tell_steps_left(theirs)

    def portable(self) -> dict[str, Any]:
        """For a pickle: all but the data."""
        return {
            "plan": self.plan,
            "seed": self.seed,
            "static": self.static,
            "ranks": self.ranks.portable(),
            "next": _plain(self._next),
            "stopped": None if self._latest is None else _plain(self.position),
            "restored": self._restored and tuple(self._restored),
            **({"origin": carry_over.encode_origin(self._origin)} if self._origin else {}),
        }

    @classmethod
    def from_portable(cls, state: Mapping[str, Any], data_sizes: DataSizes) -> "Sampler":
        ranks = Ranks.from_portable(state["ranks"])
        sampler = cls(state["plan"], data_sizes, state["seed"], ranks, static=state["static"])
        bound = sampler.bound(sampler.ranks.world_size)

        def position(epoch: int, taken: list[Any], version: int, skipped: int = 0) -> Position:
            if isinstance(version, bool):  # 0.2 stored only whether the order was that of 0.1
                version = (1 if version else 2) if taken else ORDER_VERSION
            stages = [StepsAtWorldSize(*each) for each in taken]
            return Position(epoch, stages, version, skipped).among(bound.earlier)

        sampler._next = position(*state["next"])
        sampler._latest = state["stopped"] and position(*state["stopped"])
        sampler._restored = state["restored"] and StateKey(*state["restored"])
        sampler._origin = carry_over.decode_origin(state["origin"]) if "origin" in state else None
        if bound.lines and isinstance(state["next"][2], bool):
            sampler._origin = sampler._origin or bound.lines.batching.as_in(2).start()
        return sampler

    def _request(self, start: Position, rank: int, world_size: int) -> EpochRequest:
        native, number = (
            self._native(start, self._origin, world_size),
            integer("epoch", start.epoch),
        )
        whole = native if start.version < ORDER_VERSION else self.bound(world_size).native
        shapes = [each[:3] for each in self._shapes(whole, world_size)] if self.static else []
        taken = tuple(start.taken)
        return EpochRequest(native, self.seed, number, rank, world_size, taken, self.static, shapes)

    def _begin_epoch(self, start: Position, step: int, rank: int, world_size: int) -> _core.Epoch:
        slow_from = self._traits.slow_epochs_from if self.data_sizes.rows >= _MANY_ROWS else None
        with self.planning():
            request = self._request(start, rank, world_size)
            if slow_from is None or world_size < slow_from or start.epoch == MAX_COUNT:
                epoch = _core.Epoch(*request)
            else:
                following = self._request(Position(start.epoch + 1), rank, world_size)
                epoch = self._epochs.begin(request, following)
            if self._traits.reads_offsets:
                files, prepare = self.bound(world_size).files, partial(epoch.prepare, step)
                files.read(prepare) if files else prepare()
        return epoch

    def _read_state(
        self, state: object, world_size: int, *, strict: bool
    ) -> tuple[Position, Origin | None]:
        key, bound = self._key(world_size), self.bound(world_size)
        fields, lines = checked_state(state), bound.lines
        if lines is None or "lines" not in fields:
            return decode(fields, key, self._traits).among(bound.earlier), None
        saved, saved_key = carry_over.StoredLines.decode(fields["lines"]), key_in(fields)
        if strict:
            require_same(saved_key, key, self._traits)
        require_same_seed_and_rows(saved_key, key)
        ours = self._fingerprint_of(lines)
        carry_over.require_same_lines(saved, ours, lines.batching, saved_key.plan)
        position = position_in(fields).among(bound.earlier)
        if saved.batching.as_in(ORDER_VERSION) == lines.batching:
            # Queues run on across epochs, so a run keeps the mixing that it began with.
            start = None if saved.batching == lines.batching else saved.batching.start()
            return position._replace(skipped=saved.skipped), saved.origin or start
        return carry_over.carry_over(saved, position, lines, self.seed, world_size)

    def _require_inside_epoch(
        self, position: Position, origin: Origin | None, world_size: int
    ) -> None:
        if not position.taken:
            return
        native = self._native(position, origin, world_size)
        if len(position.taken) == 1:
            ((size, steps),) = position.taken
            integer("step", steps, maximum=max(_core.steps_for(native, size, self.static) - 1, 0))
        else:  # which checks them
            with self.planning():
                _core.Epoch(native, self.seed, position.epoch, 0, 1, position.taken, self.static)

    def _require_same_sharding(self, position: Position, world_size: int, *, static: bool) -> None:
        shared = any(stage.world_size > 1 for stage in position.taken)
        if static != self.static and shared and len(self.shapes(world_size)) > 1:
            raise ValueError(
                f"it was saved in mid-epoch with static={static}, under which ranks share out "
                "buckets in another way; change static between epochs"
            )

    def _epoch_for(self, theirs: LightningEpoch) -> int:
        """Lightning may have ended an epoch before its last batch, under a limit."""
        ended = theirs.batches > 0 and not theirs.under_way
        return self._next.epoch + (self._next.under_way and ended)

    def _tell_steps_left(self, theirs: LightningEpoch) -> None:
        """Lightning's count of an epoch's steps does not hold on another world size."""
        taken, world_size = self._next.taken, self.ranks.world_size
        if theirs.under_way and taken and taken[-1].world_size != world_size:
            theirs.expect(self.epoch(self._next, 0, world_size).steps, self.steps(world_size))

    def _native(self, position: Position, origin: Origin | None, world_size: int) -> _core.Plan:
        bound = self.bound(world_size)
        if bound.lines is not None and (origin or position.skipped):
            if self._resumed is None or self._resumed[0] != (origin, position.skipped):
                self._resumed = (
                    (origin, position.skipped),
                    bound.lines.make(origin, position.skipped),
                )
            return self._resumed[1]
        earlier = bound.earlier.get(position.version)
        return earlier() if earlier else bound.native

    def _shapes(self, native: _core.Plan, world_size: int) -> list[FixedShape]:
        columns, packed = list(self.data_sizes.sequences.values()), self._traits.packed
        return [
            FixedShape(
                lines,
                entries,
                [c.longest if w is None else w for c, w in zip(columns, widths, strict=True)],
                packed,
            )
            for lines, entries, widths in _core.shape_classes(native, world_size, len(columns))
        ]

    def _key(self, world_size: int) -> StateKey:
        plan, rows = across_ranks(self.plan, world_size), self.data_sizes.rows
        text = repr(plan)
        if text not in self._keys:
            # A set, so that adding a column of targets beside the inputs changes nothing.
            per_row = self.data_sizes.per_row(sequences=not self._traits.reads_offsets)
            sizes = sorted(set(map(fingerprint, per_row)))
            inputs = self.bound(world_size).inputs
            digest = fingerprint(type(plan).__name__, identity_of(plan), rows, inputs, sizes)
            if self.data_sizes.subset is not None:
                digest = fingerprint(digest, self.data_sizes.subset)
            self._keys[text] = StateKey(self.seed, rows, text, digest)
        return self._keys[text]

    def _fingerprint_of(self, lines: Lines) -> str:
        if self._lines_fingerprint is None:
            self._lines_fingerprint = fingerprint(lines.identity, self.data_sizes.subset)
        return self._lines_fingerprint


def _plain(position: Position) -> tuple[Any, ...]:
    plain = position.epoch, [tuple(stage) for stage in position.taken], position.version
    return (*plain, position.skipped) if position.skipped else plain
