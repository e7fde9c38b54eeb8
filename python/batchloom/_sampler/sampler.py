from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import NamedTuple

from batchloom import _core
from batchloom._sampler.ahead import EpochRequest, EpochsAhead
from batchloom._sampler.fingerprint import Fingerprints, StateKey, require_same
from batchloom._sampler.hosts import count_hosts
from batchloom._sampler.position import EpochRun, Position, StepsAtWorldSize
from batchloom._sampler.progress import showing_progress
from batchloom._sampler.ranks import Ranks
from batchloom._schema.sizes import DataSizes, FixedShape
from batchloom._stored import migrate
from batchloom._util.checks import flag, integer, naming, random_seed
from batchloom._util.limits import MAX_COUNT
from batchloom.plans import (
    BoundPlan,
    Origin,
    Plan,
    across_ranks,
    arguments_of,
    bind,
    checked_plan,
    traits_of,
)

# Planning for fewer takes milliseconds, which are not worth a thread or a line on the terminal.
_MANY_ROWS = 1 << 19


class Restored(NamedTuple):
    """What is kept of a loaded state until the next pass begins."""

    key: StateKey  # to check again once the ranks are known
    order: int | None  # in which the run that stored it counted its steps


class Sampler:
    """A plan, a seed, ranks and a position: the part of a loader that never touches the data.

    After a `break` the position stays where the pass stopped, so that a checkpoint resumes there,
    but the next pass in this process is a new epoch.
    """

    def __init__(
        self, plan: Plan, data_sizes: DataSizes, seed: int, ranks: Ranks, *, static: bool = False
    ) -> None:
        self.plan = checked_plan(plan)
        self.traits = traits_of(plan)
        self.data_sizes = data_sizes
        self.seed = random_seed(seed)
        self.ranks = ranks
        self.static = flag("static", static)
        if self.static:
            self._require_shapes("static=True")
        self.line_multiple = 1  # of static batches, so that devices can share them
        self.fingerprints = Fingerprints(data_sizes, self.seed)
        self.next = Position()  # where the next pass begins
        self.latest: EpochRun | Position | None = None  # the last pass, or where it stopped
        self.restored: Restored | None = None
        self.origin: Origin | None = None  # if it has taken over a run with other settings
        self._epochs = EpochsAhead()
        self._bound: dict[str, BoundPlan] = {}
        self._remade: tuple[object, _core.Plan] | None = None  # the last, and what it was made for
        self.bound(ranks.world_size)  # now, so that data which does not fit is refused now

    @property
    def position(self) -> Position:
        latest = self.latest
        return latest.position if isinstance(latest, EpochRun) else latest or self.next

    def bound(self, world_size: int) -> BoundPlan:
        whole = across_ranks(self.plan, world_size)
        key = "" if whole is self.plan else repr(whole)
        if key not in self._bound:
            with self.planning():
                self._bound[key] = bind(whole, self.data_sizes, self.seed)
        return self._bound[key]

    def key(self, world_size: int) -> StateKey:
        return self.fingerprints.key(across_ranks(self.plan, world_size), self.bound(world_size))

    def planning(self) -> AbstractContextManager[None]:
        """A context that shows the progress of work whose time grows with the rows."""
        rows = self.data_sizes.rows
        return nullcontext() if rows < _MANY_ROWS else showing_progress(f"planning {rows:,} rows")

    def steps(self, world_size: int) -> int:
        return _core.steps_for(self.bound(world_size).native, world_size, self.static)

    def hosts(self, world_size: int) -> int:
        """The hosts among which the plan shares its shards."""
        return count_hosts(world_size) if self.traits.by_shard else 1

    def takes_on(self, position: Position, world_size: int) -> bool:
        """Whether a position's last steps were shared out as they would be now."""
        size, _, hosts = position.taken[-1]
        return (size, hosts) == (world_size, self.hosts(world_size))

    def shapes(self, world_size: int) -> list[FixedShape]:
        """The largest shape of each class of batches, such as a bucket."""
        self._require_shapes("spec()")
        with self.planning():
            return self._shapes(self.bound(world_size).native, world_size)

    def epoch(self, start: Position, rank: int, world_size: int) -> _core.Epoch:
        """What is left of an epoch after `start`."""
        return self._epochs.get(self._request(start, rank, world_size))

    def outline(self, world_size: int) -> _core.Epoch:
        """All of this epoch, for counting."""
        request = self._request(Position(self.position.epoch), 0, world_size)
        plan = self.bound(world_size).outline
        return self._epochs.get(request if plan is None else request._replace(plan=plan))

    def begin(self, run: EpochRun) -> None:
        """Makes `run` the next pass. If Ctrl-C stops this, nothing has happened."""
        rank, world_size = self.ranks.settle()
        start = self.next
        if self.restored and start.taken:
            with naming("cannot go on from the loaded state"):
                require_same(self.restored.key, self.key(world_size), self.traits)
        step, start = 0, self._in_listing(start, world_size)
        if start.taken and self.takes_on(start, world_size):
            step, start = start.taken[-1].steps, start._replace(taken=start.taken[:-1])
        epoch = self._begin_epoch(start, step, rank, world_size)
        if start.under_way and epoch.steps == 0:  # drop_last took all that was left
            start = self._in_listing(Position(start.epoch + 1), world_size)
            epoch = self._begin_epoch(start, step, rank, world_size)
        run.start, run.epoch, run.rank, run.world_size = start, epoch, rank, world_size
        run.hosts = self.hosts(world_size)
        run.cursor.step, run.cursor.end = step, epoch.steps
        following = Position(start.epoch + 1)
        # One statement with no call in it, which Python does not interrupt.
        self.latest, self.next, self.restored, run.begun = run, following, None, True

    def needs_after(self, run: EpochRun) -> list[tuple[int, int, int]]:
        """Which shards this rank reads in the epoch after that of `run`, and at which steps."""
        request = self._request(Position(run.start.epoch + 1), run.rank, run.world_size)
        return _core.Epoch(*request).needs(run.rank, 0)

    def set_epoch(self, epoch: int) -> None:
        epoch = integer("epoch", epoch)
        if epoch != self.next.epoch or self.latest is not None:
            self.latest, self.next = None, Position(epoch)  # a running pass no longer counts

    def seek(self, epoch: int, step: int) -> None:
        world_size = self.ranks.promise()
        epoch, step = integer("epoch", epoch), integer("step", step, maximum=self.steps(world_size))
        if step and step == self.steps(world_size):
            epoch, step = epoch + 1, 0
        taken = StepsAtWorldSize(world_size, step, self.hosts(world_size))
        position = Position(epoch, [taken] if step else [])
        if step and self.restored:  # the run that stored that state counted the steps
            listing = self.next.listing if self.next.epoch == epoch else None
            position = position._replace(order=self.restored.order, listing=listing)
        self.latest, self.next, self.restored = None, position, None

    def restore(self, position: Position, origin: Origin | None, restored: Restored) -> None:
        """Goes to the position of a state that has been checked."""
        self.latest, self.next, self.origin, self.restored = None, position, origin, restored

    def native(self, start: Position, origin: Origin | None, world_size: int) -> _core.Plan:
        """The C++ plan in whose batches the epoch of `start` counts its steps."""
        bound = self.bound(world_size)
        if bound.listing:
            return bound.listing(start.epoch).native
        made_for: object
        if bound.lines and (origin or start.skipped):
            made_for = origin, start.skipped
            make = partial(bound.lines.make, *made_for)
        elif bound.remake and start.order:
            first_ranks = start.taken[0].world_size if start.taken else world_size
            made_for = migrate.StoredEpoch(start.order, self.seed, start.epoch, first_ranks)
            kind, arguments = arguments_of(self.plan)
            plan = kind.__name__, arguments, self.data_sizes.rows, bound.remake
            make = partial(migrate.stored_order, made_for, *plan)
        else:
            return bound.native
        if self._remade is None or self._remade[0] != made_for:
            self._remade = made_for, make()
        return self._remade[1]

    def _in_listing(self, start: Position, world_size: int) -> Position:
        listing = self.bound(world_size).listing
        return start.in_listing(listing(start.epoch).digest) if listing else start

    def _request(self, start: Position, rank: int, world_size: int) -> EpochRequest:
        number = integer("epoch", start.epoch)
        native, bound = self.native(start, self.origin, world_size), self.bound(world_size)
        whole = bound.native if bound.lines else native  # `native` may lack the first lines
        shapes = [each[:3] for each in self._shapes(whole, world_size)] if self.static else []
        ranks, hosts = (rank, world_size, tuple(start.taken)), self.hosts(world_size)
        return EpochRequest(native, self.seed, number, *ranks, self.static, shapes, hosts)

    def _begin_epoch(self, start: Position, step: int, rank: int, world_size: int) -> _core.Epoch:
        slow_from = self.traits.slow_epochs_from if self.data_sizes.rows >= _MANY_ROWS else None
        with self.planning():
            request = self._request(start, rank, world_size)
            if slow_from is None or world_size < slow_from or start.epoch == MAX_COUNT:
                epoch = _core.Epoch(*request)
            else:
                following = self._request(Position(start.epoch + 1), rank, world_size)
                epoch = self._epochs.begin(request, following)
            if self.traits.reads_offsets:
                files, prepare = self.bound(world_size).files, partial(epoch.prepare, step)
                files.read(prepare) if files else prepare()
        return epoch

    def _require_shapes(self, subject: str) -> None:
        if self.traits.lacks_shapes:
            raise ValueError(f"{subject} needs the largest shapes, but {self.traits.lacks_shapes}")

    def _shapes(self, native: _core.Plan, world_size: int) -> list[FixedShape]:
        columns, packed = list(self.data_sizes.sequences.values()), self.traits.packed
        multiple = self.line_multiple if self.static else 1
        return [
            FixedShape(
                lines + (added := -lines % multiple),
                entries + added + -(entries + added) % multiple,
                [c.longest if w is None else w for c, w in zip(columns, widths, strict=True)],
                packed,
            )
            for lines, entries, widths in _core.shape_classes(native, world_size, len(columns))
        ]
