"""The loader: columns and a plan in, batches out."""

from collections.abc import Iterator, Mapping
from typing import Any

from batchloom import _core
from batchloom._batcher.batcher import Batcher
from batchloom._batcher.iterator import BatchIterator
from batchloom._batcher.targets import TargetName, find_target
from batchloom._batcher.targets.target import Target
from batchloom._batcher.threads import choose_threads
from batchloom._sampler.lightning import lightning_is_setting_the_epoch
from batchloom._sampler.position import EpochRun
from batchloom._sampler.ranks import Ranks
from batchloom._sampler.report import Report, make_report
from batchloom._sampler.sampler import Sampler
from batchloom._schema.generated import INDEX, VALID
from batchloom._util.checks import flag
from batchloom._util.pickling import pack, unpack
from batchloom.columns._table import Table
from batchloom.plans._plan import Plan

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

    __slots__ = (
        "__dict__",
        "__weakref__",
        "_batchers",
        "_index",
        "_pin_memory",
        "_sampler",
        "_table",
        "_target",
        "_threads",
        "_to",
    )

    def __init__(
        self,
        data: Mapping[str, Any],
        plan: Plan,
        *,
        seed: int = 0,
        to: TargetName = "numpy",
        index: bool = False,
        threads: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        pin_memory: bool = False,
    ) -> None:
        self._table = Table(data)
        self._sampler = Sampler(plan, self._table.data_sizes, seed, Ranks(rank, world_size))
        self._set_options(to=to, index=index, threads=threads, pin_memory=pin_memory)

    def __len__(self) -> int:
        """The number of batches that this rank gets in a whole epoch."""
        return self._sampler.steps(self._sampler.ranks.promise())

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self._batches(None)

    def __repr__(self) -> str:
        sampler = self._sampler
        epoch, taken, _ = sampler.position
        world_size = sampler.ranks.world_size
        step = sum(stage.steps for stage in taken)
        ranks = f" on each of {world_size} ranks" if world_size > 1 else ""
        return (
            f"<Loader {self._table!r}, {sampler.plan!r}, seed={sampler.seed}, to={self._to!r}: "
            f"epoch {epoch}, step {step:,} of {sampler.steps(world_size):,}{ranks}>"
        )

    def __getstate__(self) -> dict[str, Any]:
        threads = self._threads.limit if self._threads.use_all else None
        options = {"to": self._to, "index": self._index, "pin_memory": self._pin_memory}
        parts = {"table": self._table.portable(), "sampler": self._sampler.portable()}
        return pack(self, {**parts, "options": {**options, "threads": threads}})

    def __setstate__(self, state: dict[str, Any]) -> None:
        values = unpack(self, state, _upgrade)
        self._table = Table.from_portable(values["table"])
        self._sampler = Sampler.from_portable(values["sampler"], self._table.data_sizes)
        self._set_options(**values["options"])

    @property
    def sampler(self) -> "Loader":
        """Itself: Lightning looks for `set_epoch` here."""
        return self

    @property
    def epoch(self) -> int:
        """The epoch in progress, from 0. It goes up as an epoch's last batch is delivered."""
        return self._sampler.position.epoch

    def set_epoch(self, epoch: int) -> None:
        """Makes the next pass this epoch. Naming a restored state's epoch keeps its position."""
        if not lightning_is_setting_the_epoch():
            self._sampler.set_epoch(epoch)
        else:  # which it does for validation too, where each pass stays a new epoch
            self._sampler.follow_lightning(from_here=True)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last delivered batch, as a small dict that JSON can hold."""
        return self._sampler.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from `state`, which must fit this plan, seed and data."""
        self._sampler.load_state_dict(state)

    def report(self) -> Report:
        """Steps, batch sizes, padding and rows left out, for this epoch over all ranks.

        It reads no payload and leaves the position alone. Print it for a table.
        """
        return make_report(self._sampler)

    def _set_options(
        self, *, to: TargetName, index: bool, threads: int | None, pin_memory: bool
    ) -> None:
        self._to, target = to, find_target(to)
        self._index = flag("index", index)
        self._threads = choose_threads(threads)
        self._pin_memory = flag("pin_memory", pin_memory)
        if self._pin_memory and to != "torch":
            raise ValueError(f"pin_memory needs to='torch', not {to!r}")
        self._target = None if self._pin_memory else target  # or else chosen by the first pass
        self._batchers: dict[tuple[bool, Target], Batcher] = {}
        self._batcher(self._sampler.ranks.world_size, target)  # so that a bad dtype is refused now

    def _batcher(self, world_size: int, target: Target | None = None) -> Batcher:
        if target is None:
            target = self._target = self._target or _pinned_target()
        shared = world_size > 1
        if (shared, target) not in self._batchers:
            generated = list(self._sampler.bound(world_size).generated)
            generated += [INDEX] * self._index + [VALID] * shared
            table = self._table if target.has_strings else self._table.without_strings()
            batcher = Batcher(table, target, generated, threads=self._threads)
            self._batchers[shared, target] = batcher
        return self._batchers[shared, target]

    def _batches(self, target: Target | None) -> BatchIterator:
        run = EpochRun()

        def open_source() -> _core.StreamSource | None:
            if not run.begun:  # only now, so that a throwaway iter() changes nothing
                self._sampler.begin(run)
            source = self._batcher(run.world_size, target).source(run.epoch, run.cursor.step)
            return source if run.epoch.steps else None

        return BatchIterator(open_source, run.cursor)


def batches_for(loader: Loader, target: Target) -> BatchIterator:
    """A pass for another framework than the loader's own."""
    return loader._batches(target)


def first_batch(loader: Loader, target: Target) -> tuple[dict[str, Any], Table]:
    """Of epoch 0, without moving the loader; and the table that it comes from."""
    sampler, world_size = loader._sampler, loader._sampler.ranks.world_size
    epoch = _core.Epoch(sampler.bound(world_size).native, sampler.seed, ranks=world_size)
    batcher = loader._batcher(world_size, target)
    return next(BatchIterator(lambda: batcher.source(epoch, 0), _core.Cursor())), loader._table


def _pinned_target() -> Target:
    from batchloom._batcher.targets import torch

    if torch.can_pin():
        return torch.PINNED
    torch.warn_of_no_pinning()
    return torch.TARGET


def _upgrade(fields: dict[str, Any]) -> dict[str, Any]:
    del fields["_engines"]
    limit, use_all, _ = fields.pop("_threads")
    options = {name: fields.pop(f"_{name}") for name in ("to", "index")}
    options.update(pin_memory=fields.pop("_pinned"), threads=limit if use_all else None)
    table, sampler = Table.upgrade(fields.pop("_table")), Sampler.upgrade(fields.pop("_course"))
    return {"table": table, "sampler": sampler, "options": options}
