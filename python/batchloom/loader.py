"""The loader: columns and a plan in, batches out."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from batchloom._batcher.batcher import Batcher
from batchloom._batcher.device import MovedAhead
from batchloom._batcher.iterator import AnyBatchSource, BatchIterator
from batchloom._batcher.spec import KeySpec, largest_shapes
from batchloom._batcher.targets import TargetName, find_target
from batchloom._batcher.targets.target import Split, Target, Transfer
from batchloom._batcher.threads import choose_threads
from batchloom._batcher.transform import Transform
from batchloom._lightning import LightningSampler, lightning_is_setting_the_epoch
from batchloom._measure.stages import TRANSFER, TRANSFORMS
from batchloom._sampler.pickling import pack_sampler, unpack_sampler
from batchloom._sampler.position import EpochRun
from batchloom._sampler.ranks import Ranks
from batchloom._sampler.report import Report, make_report
from batchloom._sampler.state import load_state, state_of
from batchloom._schema.generated import INDEX, VALID
from batchloom._stored import migrate
from batchloom._stored.pickles import pack, unpack
from batchloom._util.checks import flag, integer
from batchloom._util.limits import MAX_COUNT
from batchloom.columns import Table, checked_rows, table_of
from batchloom.plans import Plan, checked_plan, limits_of, traits_of

if TYPE_CHECKING:
    from batchloom._batcher.fetching import Fetching
    from batchloom._batcher.maps import MapColumns, MapPass
    from batchloom._measure.meter import Meter

_MAX_WORKERS = 1024


@dataclass(frozen=True)
class _Options:
    """How batches are made and handed over. None of it changes which rows they hold."""

    to: TargetName
    index: bool
    threads: int | None
    pin_memory: bool
    transform: Callable[..., Any] | None = None
    device: Any = None
    workers: int = 0


class Loader:
    """Iterates over batches, each a plain dict with the columns' names as keys.

    Each pass is a new epoch. A batch never changes while anything refers to it, and is yours to
    modify. The data is read in place, and possibly ahead, so change it only between passes.

    Args:
        data: A dict of columns by name, all with the same number of rows, or a table that
            `from_arrow` takes, or a `Map`. A list of those lays them end to end, each as one part.
        plan: Which rows make each batch, such as `Shuffled(256)`.
        seed: The same seed gives the same batches, on any machine and any count of threads or
            workers.
        to: The framework whose arrays the batches hold: "numpy", "torch", "jax" or "mxnet".
        index: Whether to add `batch["index"]`, the rows' numbers in `data`.
        threads: How many threads make batches, the calling one included. By default the loader
            chooses, from the size of a batch and the cores that this process may use.
        workers: How many processes make the rows of `Map` columns, anew for each pass. With 0 the
            calling thread does. Other columns never use them.
        rank: This process's number among those that share each epoch. By default it is its
            data-parallel rank in torch.distributed, looked up as each pass begins.
        world_size: How many processes share each epoch, by default the data-parallel ranks. With
            1, this process gets every row. With more, a batch gains `valid`, false for filler.
        group: The process group of torch that shares each epoch, in place of `rank` and
            `world_size`. Processes with the same rank in their groups get the same batches.
        pin_memory: Whether to gather into torch's pinned memory, for faster copies to a GPU.
        rows: Use only these rows of `data`: numbers, which may repeat, a slice or a mask. No data
            is copied, and `index` still gives numbers in `data`.
        transform: Called on each batch, on the calling thread. The loader yields its result. If it
            takes a second argument, `rng`, that is a NumPy `Generator` seeded for the batch.
        static: Whether to pad every batch to the same shapes, or to one set for each bucket, for a
            compiled model. A batch gains `valid`, false for filler, whose sequences are empty.
        device: Where torch or JAX batches are moved to, one step ahead and before `transform`.
            A JAX sharding is fitted to each key. If it divides batches among processes, it settles
            the ranks and sets `static`, and each batch holds global arrays.

    Example:
        >>> loader = bl.Loader({"x": [5, 6, 7], "y": [0, 1, 0]}, bl.Sequential(2))
        >>> for batch in loader:
        ...     print(batch["x"], batch["y"])
        [5 6] [0 1]
        [7] [0]
    """

    __slots__ = (
        "__dict__",
        "__weakref__",
        "_batchers",
        "_configured",
        "_maps",
        "_meter",
        "_options",
        "_sampler",
        "_table",
        "_threads",
        "_transform",
        "_watched",
    )

    def __init__(
        self,
        data: Any,
        plan: Plan,
        *,
        seed: int = 0,
        to: TargetName = "numpy",
        index: bool = False,
        threads: int | None = None,
        workers: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        group: Any = None,
        pin_memory: bool = False,
        rows: Any = None,
        transform: Callable[..., Any] | None = None,
        static: bool = False,
        device: Any = None,
    ) -> None:
        self._table = table_of(data) if rows is None else _subset(table_of(data), rows, plan)
        sizes, whole_rows = self._table.data_sizes, traits_of(checked_plan(plan)).whole_rows
        if any(each.estimated for each in sizes.sequences.values()):
            limits = limits_of(plan, sizes) if whole_rows else None
            self._table = self._table.with_exact_lengths(limits)
        if traits_of(plan).by_shard:
            self._table = self._table.by_shard()
        split = find_target(to).split(device)
        ranks = _ranks(rank, world_size, group, split)
        static = flag("static", static) or split.shares > 1  # the shares must agree in shape
        self._sampler = LightningSampler(plan, self._table.data_sizes, seed, ranks, static=static)
        self._set_options(_Options(to, index, threads, pin_memory, transform, device, workers))

    def __len__(self) -> int:
        """The number of batches that this rank gets in a whole epoch."""
        return self._sampler.steps(self._sampler.ranks.promise())

    def __iter__(self) -> Iterator[Any]:
        """Starts a pass. Nothing happens, and no epoch is used up, until the first `next()`."""
        return self._batches(None)

    def __repr__(self) -> str:
        sampler = self._sampler
        epoch, taken, *_ = sampler.position
        world_size = sampler.ranks.world_size
        step = sum(stage.steps for stage in taken)
        ranks = f" on each of {world_size} ranks" if world_size > 1 else ""
        return (
            f"<Loader {self._table!r}, {sampler.plan!r}, seed={sampler.seed}, "
            f"to={self._options.to!r}: epoch {epoch}, step {step:,} of "
            f"{sampler.steps(world_size):,}{ranks}>"
        )

    def __getstate__(self) -> dict[str, Any]:
        parts = {"table": self._table.portable(), "sampler": pack_sampler(self._sampler)}
        return pack(self, {**parts, "options": vars(self._options)})

    def __setstate__(self, state: dict[str, Any]) -> None:
        values = unpack(self, migrate.pickled_loader(state))
        self._table = Table.from_portable(values["table"])
        self._sampler = unpack_sampler(LightningSampler, values["sampler"], self._table.data_sizes)
        self._set_options(_Options(**values["options"]))

    @property
    def sampler(self) -> "Loader":
        """The loader itself, because Lightning looks for `set_epoch` here."""
        return self

    @property
    def batch_sampler(self) -> None:
        """None. Lightning reads this from any validation loader that has a `sampler`."""
        return None

    @property
    def epoch(self) -> int:
        """The epoch in progress, from 0. It goes up as an epoch's last batch is delivered."""
        return self._sampler.position.epoch

    def set_epoch(self, epoch: int) -> None:
        """Makes the next pass this epoch. Naming a restored state's epoch keeps its position."""
        if not lightning_is_setting_the_epoch():
            self._sampler.set_epoch(epoch)
        else:  # which it does for validation too, where each pass stays a new epoch
            self._sampler.follow(from_here=True)

    def seek(self, epoch: int, step: int) -> None:
        """Makes the next pass start at this step of this epoch, at a cost that grows with neither.

        Use it where a checkpoint has only a count of steps: `seek(*divmod(steps, len(loader)))`.
        """
        self._sampler.seek(epoch, step)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last delivered batch, as a small dict that JSON can hold."""
        return state_of(self._sampler)

    def load_state_dict(self, state: Mapping[str, Any], *, strict: bool = True) -> None:
        """Makes the next pass go on from `state`, which must fit this plan, seed and data.

        Args:
            state: What `state_dict` returned, on any rank and at any world size.
            strict: If false, `Chunks` and `Windows` may have another `batch_size`, `num_batches` or
                `mix` than they had. Each part goes on where it stopped, and the epoch keeps its
                number.
        """
        load_state(self._sampler, state, strict=strict)

    def report(self) -> Report:
        """Counts this epoch's steps, batch sizes, padding and rows left out, over all ranks.

        It reads none of the columns' values, and leaves the position alone. Print it for a table.
        """
        return make_report(self._sampler)

    def spec(self) -> dict[str, KeySpec]:
        """Each key's `dtype`, and a `shape` that no batch of any epoch exceeds on any axis.

        It describes batches before `transform`, with dtypes as the framework names them. It reads
        none of the columns' values, and leaves the position alone.
        """
        target, device = find_target(self._options.to), self._options.device
        if target.split(device).shares > 1:
            target, _ = target.configured(pin_memory=False, device=device)
        return spec_for(self, target)

    def _set_options(self, options: _Options) -> None:
        target = find_target(options.to)
        flag("index", options.index)
        if flag("pin_memory", options.pin_memory) and options.to != "torch":
            raise ValueError(f"pin_memory needs to='torch', not {options.to!r}")
        integer("workers", options.workers, maximum=_MAX_WORKERS)
        self._transform = Transform(options.transform)
        if options.device is not None:
            target.check_device(options.device)
        self._sampler.line_multiple = target.split(options.device).devices
        self._options, self._threads = options, choose_threads(options.threads)
        self._configured: tuple[Target, Transfer | None] | None = None
        self._meter: Meter | None = None
        self._watched: Callable[[Iterator[Any]], Iterator[Any]] = iter
        self._batchers: dict[tuple[bool, Target], Batcher] = {}
        # Now, so that a bad dtype is refused now.
        varying = self._batcher(self._sampler.ranks.world_size, target).varying
        if self._sampler.static and varying:
            raise ValueError(
                f"static=True cannot fix the shape of {next(iter(varying))!r}; give Graphs pad_to "
                "and no index_fields"
            )
        self._maps: MapColumns | None = None
        if self._table.maps:
            from batchloom._batcher import maps  # which imports multiprocessing, slowly

            traits = traits_of(self._sampler.plan)
            self._maps = maps.MapColumns(self._table, traits, static=self._sampler.static)

    def _new_batcher(self, world_size: int, target: Target, **options: Any) -> Batcher:
        generated = list(self._sampler.bound(world_size).generated)
        has_filler = world_size > 1 or self._sampler.static
        generated += [INDEX] * self._options.index + [VALID] * has_filler
        return Batcher(self._table, target, generated, **options)

    def _batcher(self, world_size: int, target: Target) -> Batcher:
        key = world_size > 1, target
        if key not in self._batchers:
            self._batchers[key] = self._new_batcher(
                world_size, target, threads=self._threads, fixed_shapes=self._sampler.static
            )
        return self._batchers[key]

    def _fetching(self, run: EpochRun) -> "Fetching":
        from batchloom._batcher.fetching import Fetching  # which imports much

        sampler, sources = self._sampler, self._table.data_sizes.shards.sources
        if not traits_of(sampler.plan).by_shard:
            return Fetching(sources, None, run.epoch.steps)
        needs = run.epoch.needs(run.rank, run.cursor.step)
        if run.start.epoch in (0, MAX_COUNT):  # many a run has one epoch, and would fetch in vain
            return Fetching(sources, needs, run.epoch.steps)
        return Fetching(sources, needs, run.epoch.steps, lambda: sampler.needs_after(run))

    def _batches(self, other_target: Target | None) -> Iterator[Any]:
        run, options = EpochRun(), self._options
        maps: MapPass | None = None  # which outlives a source, and so a batch that fails
        fetching: Fetching | None = None  # likewise

        def open_source() -> AnyBatchSource | None:
            nonlocal maps, fetching
            if self._configured is None:
                configure = find_target(options.to).configured
                self._configured = configure(pin_memory=options.pin_memory, device=options.device)
            target, transfer = (other_target, None) if other_target else self._configured
            if not run.begun:  # only now, so that a throwaway iter() changes nothing
                self._sampler.begin(run)
            batcher = self._batcher(run.world_size, target)
            if run.epoch.steps == 0:
                return None
            epoch, step, transform = run.epoch, run.cursor.step, self._transform
            if self._maps is not None and maps is None:
                seeds = self._sampler.seed, run.start.epoch
                maps = self._maps.begin(epoch, *seeds, options.workers, self._meter)
            if batcher.is_remote:  # here, where an error counts as no batch
                if maps:  # first, or its forks would keep evicted shards on the disk
                    maps.start(step)
                fetching = fetching or self._fetching(run)
                batcher = batcher.over(fetching.stretch(step))
            whole = (
                None if transfer else self._timed(TRANSFORMS, transform.whole(epoch, run.cursor))
            )
            batches: Iterator[Any]
            if maps:
                batches = maps.batches(batcher, step, whole)
            elif transfer is None:
                return batcher.source(epoch, step, whole)
            else:
                batches = batcher.batches(epoch, step)
            if transfer is None:
                return batches
            halves = (self._timed(TRANSFORMS, each) for each in transform.halves(epoch, run.cursor))
            return MovedAhead(batches, target, self._timed(TRANSFER, transfer), *halves)

        return self._watched(BatchIterator(open_source, run.cursor))

    def _timed(self, stage: str, function: Any) -> Any:
        if self._meter is None or function is None:
            return function
        return self._meter.timed(stage, function)


class Outline(NamedTuple):
    """What a report says about a loader."""

    columns: list[str]
    maps: dict[str, bool]  # whether each has a `collate` of the user's
    rows: int
    workers: int
    transforms: bool
    device: Any


def outline_of(loader: Loader) -> Outline:
    table, options = loader._table, loader._options
    maps = {name: each.collate is not None for name, each in table.maps.items()}
    transforms = options.transform is not None
    return Outline([*table.columns], maps, table.rows, options.workers, transforms, options.device)


def watch(loader: Loader, meter: "Meter", watched: Callable[[Iterator[Any]], Any]) -> None:
    """Has its stages timed from now on, and each pass go through `watched`."""
    loader._meter, loader._watched = meter, watched


def batches_for(loader: Loader, target: Target) -> Iterator[Any]:
    """A pass for a framework's face, whatever the loader's own target."""
    if loader._options.transform is not None or loader._options.device is not None:
        raise ValueError("the loader must have no transform and no device")
    return loader._batches(target)


def spec_for(loader: Loader, target: Target) -> dict[str, KeySpec]:
    if loader._maps is not None:
        raise TypeError("only its rows can tell a Map's dtypes and shapes; look at a batch instead")
    world_size = loader._sampler.ranks.world_size
    batcher = loader._new_batcher(world_size, target, fixed_shapes=True)
    budgets = dict(loader._sampler.bound(world_size).budgets)
    return largest_shapes(batcher, loader._sampler.shapes(world_size), budgets)


def time_axes(loader: Loader) -> dict[str, int]:
    """The axis of a batch that runs over frames, for each ragged column."""
    return {
        name: int(not each.time_major) for name, each in loader._table.data_sizes.sequences.items()
    }


def _ranks(rank: int | None, world_size: int | None, group: Any, split: Split) -> Ranks:
    if group is not None and (rank is not None or world_size is not None):
        raise ValueError("group settles rank and world_size; leave out those, or group")
    if not split.spans_processes:
        return Ranks(rank, world_size) if group is None else Ranks.of_group(group)
    if (
        group is not None
        or rank not in (None, split.share)
        or world_size not in (None, split.shares)
    ):
        raise ValueError(
            f"the sharding makes this process rank {split.share} of {split.shares}; leave out "
            "rank, world_size and group"
        )
    return Ranks(split.share, split.shares)


def _subset(table: Table, rows: Any, plan: Plan) -> Table:
    chosen, traits = checked_rows(rows, table.rows), traits_of(checked_plan(plan))
    if traits.weighs_parts and ((parts := table.part_of(chosen))[1:] < parts[:-1]).any():
        if traits.weighs_rows:
            raise ValueError(
                "with both mix and weights, rows must be sorted; sort the weights alike"
            )
        chosen = chosen[parts.argsort(kind="stable")]
    return table.subset(chosen)
