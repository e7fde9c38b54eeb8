"""The loader: columns and a plan in, batches out."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from batchloom import _core
from batchloom._batcher.batcher import Batcher, Pass
from batchloom._batcher.targets import TARGETS, Target, can_pin, warn_unless_can_pin
from batchloom._batcher.threads import choose_threads
from batchloom._sampler.ranks import Ranks
from batchloom._sampler.sampler import Sampler
from batchloom._schema.generated import INDEX, VALID
from batchloom._util.checks import choice, flag
from batchloom.columns._table import Table
from batchloom.plans._plan import Plan

if TYPE_CHECKING:
    from batchloom._sampler.report import Report

__all__ = ["Loader"]


class Loader:
    """Iterates over batches, each a plain dict with the columns' names as keys.

    Each pass is a new epoch. A batch never changes while anything refers to it, and is the caller's
    to modify. The data is read in place, and possibly ahead: change it only between passes.

    >>> from batchloom import Sequential
    >>> [batch["x"].tolist() for batch in Loader({"x": [5, 6, 7]}, Sequential(2))]
    [[5, 6], [7]]

    Args:
        data: Columns by name, all with the same number of rows.
        plan: Which rows make each batch, such as `Shuffled(256)`.
        seed: The same seed gives the same batches, on any machine and thread count.
        to: The framework whose arrays the batches hold.
        index: Whether to add `batch["index"]`, the source row numbers.
        threads: How many threads make batches, the calling one included. By default the loader
            chooses, from the size of a batch and the cores that this process may use.
        rank, world_size: By default those of torch.distributed, looked up as each pass begins.
            `world_size=1` opts out. With several ranks a batch gains `valid`, false for filler.
        pin_memory: Whether to gather into torch's pinned memory, for faster copies to a GPU.
    """

    def __init__(
        self,
        data: Mapping[str, Any],
        plan: Plan,
        *,
        seed: int = 0,
        to: Target = "numpy",
        index: bool = False,
        threads: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        pin_memory: bool = False,
    ) -> None:
        self._to = choice("to", to, TARGETS)
        self._index = flag("index", index)
        self._threads = choose_threads(threads)
        self._pinned = flag("pin_memory", pin_memory) and _pinning_works(self._to)
        self._table = Table(data)
        self._sampler = Sampler(plan, self._table.data_sizes, seed, Ranks(rank, world_size))
        self._batchers: dict[tuple[bool, Target], Batcher] = {}
        self._batcher(
            self._sampler.ranks.world_size, self._to
        )  # so that a bad dtype is refused now

    def __len__(self) -> int:
        """The number of batches that this rank gets in a whole epoch."""
        return self._sampler.steps(self._sampler.ranks.promise())

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self._batches(self._to)

    def __repr__(self) -> str:
        sampler = self._sampler
        epoch, stages = sampler.position.current
        world_size = sampler.ranks.world_size
        step = sum(stage.steps for stage in stages)
        ranks = f" on each of {world_size} ranks" if world_size > 1 else ""
        return (
            f"<Loader {self._table!r}, {sampler.plan!r}, seed={sampler.seed}, to={self._to!r}: "
            f"epoch {epoch}, step {step:,} of {sampler.steps(world_size):,}{ranks}>"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_batchers": {}}

    @property
    def epoch(self) -> int:
        """The epoch in progress, from 0. It goes up as an epoch's last batch is delivered."""
        return self._sampler.position.current[0]

    def set_epoch(self, epoch: int) -> None:
        """Makes the next pass this epoch. Naming a restored state's epoch keeps its position."""
        self._sampler.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last delivered batch, as a small dict that JSON can hold."""
        return self._sampler.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from `state`, which must fit this plan, seed and data."""
        self._sampler.load_state_dict(state)

    def report(self) -> "Report":
        """Steps, batch sizes, padding and rows left out, for this epoch over all ranks.

        It reads no payload and leaves the position alone. Print it for a table.
        """
        from batchloom._sampler.report import make_report

        return make_report(self._sampler)

    def _batcher(self, world_size: int, to: Target) -> Batcher:
        shared = world_size > 1
        if (shared, to) not in self._batchers:
            generated = list(self._sampler.bound(world_size).generated)
            generated += [INDEX] * self._index + [VALID] * shared
            self._batchers[shared, to] = Batcher(self._table, to, generated, pinned=self._pinned)
        return self._batchers[shared, to]

    def _batches(self, to: Target) -> Pass:
        # The pass begins at the first next(), so that a throwaway iter() changes nothing.
        begin = cache(self._sampler.begin)

        def open_feed() -> _core.Feed:
            lap = begin()
            return self._batcher(lap.world_size, to).feed(lap.epoch, lap.cursor, self._threads)

        return Pass(open_feed)


def _pinning_works(to: Target) -> bool:
    if to != "torch":
        raise ValueError(f"pin_memory needs to='torch', not {to!r}")
    warn_unless_can_pin()
    return can_pin()
