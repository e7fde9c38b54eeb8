from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from torch.utils import data

from batchloom import _core
from batchloom._arrays.vectors import copy_counts, copy_vector
from batchloom._lightning import LightningSampler, lightning_is_setting_the_epoch
from batchloom._sampler.pickling import pack_sampler, unpack_sampler
from batchloom._sampler.position import EpochRun
from batchloom._sampler.ranks import Ranks
from batchloom._sampler.report import Report, make_report
from batchloom._sampler.state import load_state, state_of
from batchloom._schema.sizes import DataSizes, Durations, Sequences
from batchloom._stored import migrate
from batchloom._stored.pickles import pack, unpack
from batchloom._util.callers import locals_of_caller
from batchloom._util.checks import integer
from batchloom._util.limits import MAX_LENGTH
from batchloom.plans import Plan, checked_plan, traits_of

_ACCELERATE_SHARDS = ("_iter_with_split", "_iter_with_no_split")


class Filler(int):
    """An index that repeats a row so that every rank has a last step. Metrics should skip it.

    Example:
        >>> from batchloom.torch import BatchSampler, Filler
        >>> ((row,),) = BatchSampler(bl.Sequential(1), 1, rank=1, world_size=2)
        >>> row, isinstance(row, Filler)  # rank 0 has the only real row
        (0, True)
    """


class BatchSampler(data.Sampler[list[int]]):
    """A plan as the `batch_sampler` of any DataLoader, for data that only Python can load.

    Its epochs and its state behave as a `Loader`'s do.

    Args:
        plan: One that takes whole rows, such as `Buckets` or `Mixture`.
        lengths_or_count: The number of rows, or each row's length, or such lengths by name.
            Floats are seconds, and the limits of `Buckets` on them are then in seconds too.
        seed: The same seed gives the same batches.
        parts: For a plan that mixes parts, the number of rows in each.
        rank: This process's number among those that share each epoch.
        world_size: How many processes share each epoch. It does not shard unless asked, since
            frameworks may do so themselves. None takes this and the rank from torch.distributed.

    Example:
        >>> import torch
        >>> from batchloom.torch import BatchSampler
        >>> texts = ["a", "bbbb", "cc", "ddd"]
        >>> plan = bl.Buckets(max_tokens=8, boundaries=[2, 4], shuffle=False)
        >>> sampler = BatchSampler(plan, [len(text) for text in texts])
        >>> list(torch.utils.data.DataLoader(texts, batch_sampler=sampler))
        [['a', 'cc'], ['bbbb', 'ddd']]
    """

    __slots__ = ("_ahead", "_pass_has_ended", "_sampler")

    def __init__(
        self,
        plan: Plan,
        lengths_or_count: Any,
        *,
        seed: int = 0,
        parts: Sequence[int] | None = None,
        rank: int | None = None,
        world_size: int | None = 1,
    ) -> None:
        traits = traits_of(checked_plan(plan))
        if not traits.whole_rows:
            raise TypeError(f"a batch sampler can only list whole rows, so {plan!r} needs a Loader")
        data_sizes = _data_sizes(lengths_or_count, parts)
        if traits.needs_lengths and not data_sizes.sequences:
            raise TypeError(f"{plan!r} needs each row's length, not just the number of rows")
        self._sampler = LightningSampler(plan, data_sizes, seed, Ranks(rank, world_size))
        self._pass_has_ended = False
        self._ahead: _DrawnAhead | None = None
        # None tells Accelerate that batches vary in size; it would drop some otherwise.
        self.batch_size = traits.batch_size

    @property
    def sampler(self) -> "BatchSampler":
        """The batch sampler itself, because Lightning and Accelerate look for `set_epoch` here."""
        return self

    @property
    def epoch(self) -> int:
        """The epoch in progress, from 0."""
        return self._sampler.position.epoch

    def __len__(self) -> int:
        """The number of batches that this rank gets in a whole epoch."""
        return self._sampler.steps(self._sampler.ranks.promise())

    def __iter__(self) -> Iterator[list[int]]:
        """Starts a pass, which gives a list of row numbers for each batch."""
        if self._pass_has_ended:
            self._pass_has_ended = False
            return iter(())
        self._sampler.follow()  # which names the epoch only after workers have drawn
        return self._batches()

    def __getstate__(self) -> dict[str, Any]:
        sizes = self._sampler.data_sizes
        lengths = {
            name: column.seconds if isinstance(column, Durations) else column.lengths
            for name, column in sizes.sequences.items()
        }
        given = {"given": lengths or sizes.rows, "parts": sizes.part_sizes.get("parts")}
        return pack(self, {**given, "sampler": pack_sampler(self._sampler)})

    def __setstate__(self, state: dict[str, Any]) -> None:
        values = unpack(self, migrate.pickled_batch_sampler(state))
        data_sizes = _data_sizes(values["given"], values["parts"])
        self._sampler = unpack_sampler(LightningSampler, values["sampler"], data_sizes)
        self._pass_has_ended, self._ahead = False, None

    def __repr__(self) -> str:
        return f"<BatchSampler {self._sampler.plan!r} over {self._sampler.data_sizes.rows:,} rows>"

    def set_epoch(self, epoch: int) -> None:
        """Makes the next pass this epoch. Naming a restored state's epoch keeps its position."""
        if not (lightning_is_setting_the_epoch() and self._sampler.follow()):
            self._sampler.set_epoch(epoch)
        self._ahead = None

    def seek(self, epoch: int, step: int) -> None:
        """Makes the next pass start at this step of this epoch, at a cost that grows with neither.

        Use it where a checkpoint has only a count of steps: `seek(*divmod(steps, len(sampler)))`.
        The steps are this sampler's own, so where Accelerate shards it, count those of all ranks.
        """
        self._sampler.seek(epoch, step)
        self._pass_has_ended, self._ahead = False, None

    def report(self) -> Report:
        """Counts this epoch's steps, batch sizes, padding and rows left out, over all ranks.

        Lengths that were not given by name are called "lengths". It leaves the position alone.
        """
        return make_report(self._sampler)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that was delivered, though workers draw ahead."""
        if self._ahead is not None and not self._ahead.are_the_last():
            raise RuntimeError(
                "the sampler cannot tell which of its batches the workers have delivered; "
                "call the state_dict() of a batchloom.torch.DataLoader or a StatefulDataLoader"
            )
        return state_of(self._sampler)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from `state`, which must fit this plan, seed and data."""
        load_state(self._sampler, state, replayed=True)
        self._ahead = None
        self._pass_has_ended = not self._sampler.position.taken and _torchdata_pass_has_ended()

    def _batches(self) -> Iterator[list[int]]:
        if self._sampler.ranks.world_size > 1 and _accelerate_is_sharding():
            raise ValueError(
                "the sampler shares each epoch out among ranks, and Accelerate would do so again "
                "and lose rows; leave its loader out of prepare()"
            )
        self._sampler.begin(run := EpochRun())
        self._ahead = _DrawnAhead.by_caller(self, run.cursor)
        if self._ahead is not None:
            run.undelivered = self._ahead.tasks
        for step in range(run.cursor.step, run.epoch.steps):
            rows, filler = run.epoch.rows(step, run.rank)
            run.cursor.advance()
            yield list(map(Filler, rows)) if filler else rows


def forget_abandoned_pass(sampler: BatchSampler) -> None:
    """Moves the position to where the next pass will begin."""
    sampler._sampler.latest = sampler._ahead = None


class _DrawnAhead(NamedTuple):
    """The batches that torch's workers have been given, and have yet to deliver."""

    tasks: Mapping[int, object]  # by number; it outlives torch's iterator, which a `break` ends
    direct: bool  # false if another sampler stands between, which may drop or join batches
    cursor: _core.Cursor
    first_step: int

    @classmethod
    def by_caller(cls, sampler: BatchSampler, cursor: _core.Cursor) -> "_DrawnAhead | None":
        found = locals_of_caller(("torch.utils.data.dataloader",), "_try_put_index")
        if found is None:
            return None
        source = found["self"]._index_sampler
        direct = getattr(source, "outermost", source) is sampler
        return cls(found["self"]._task_info, direct, cursor, cursor.step)

    def are_the_last(self) -> bool:
        """Whether the position is just so many steps back."""
        drawn = self.cursor.step - self.first_step
        return not self.tasks or (self.direct and min(self.tasks) + len(self.tasks) == drawn)


def _accelerate_is_sharding() -> bool:
    callers = (locals_of_caller(("accelerate.data_loader",), name) for name in _ACCELERATE_SHARDS)
    return any(found and found["self"].num_processes > 1 for found in callers)


def _torchdata_pass_has_ended() -> bool:
    """Whether a StatefulDataLoader is restoring a pass that had ended.

    Its workers then draw from an iterator that it throws away, which must not use up an epoch.
    """
    found = locals_of_caller(("torchdata.stateful_dataloader.stateful_dataloader",), "__init__")
    state = (found or {}).get("next_iter_state") or {}
    return bool(state.get("_iterator_finished")) and not state.get("_steps_since_snapshot")


def _column(name: str, given: Any) -> Sequences:
    lengths = copy_vector(name, given, "iuf", "integers, or floats for seconds")
    if lengths.dtype.kind != "f" or not len(lengths):
        counts = copy_counts(name, lengths)
        integer("a length", counts.max(initial=0), maximum=MAX_LENGTH)
        return Sequences(counts)
    seconds, most = lengths.astype(np.float64, copy=False), MAX_LENGTH // Durations.TICKS
    if not (valid := (seconds >= 0) & (seconds <= most)).all():
        at = int(valid.argmin())
        raise ValueError(
            f"{name} must be from 0 to {most:,} seconds, but {name}[{at}] is {seconds[at]}"
        )
    return Durations(seconds)


def _data_sizes(given: Any, parts: Sequence[int] | None) -> DataSizes:
    if isinstance(given, Mapping) or getattr(given, "ndim", hasattr(given, "__len__")):
        named = given if isinstance(given, Mapping) else {"lengths": given}
        sequences = {name: _column(name, each) for name, each in named.items()}
        counts = {len(column.lengths) for column in sequences.values()}
        if len(counts) != 1:
            raise ValueError(
                f"the lengths must all be for one number of rows, not {sorted(counts)}"
            )
        data_sizes = DataSizes(counts.pop(), sequences)
    else:
        data_sizes = DataSizes(integer("the number of rows", given))
    if parts is not None:
        sizes = data_sizes.part_sizes["parts"] = copy_counts("parts", parts).tolist()
        if sum(sizes) != data_sizes.rows:
            raise ValueError(
                f"the parts have {sum(sizes):,} rows, but there are {data_sizes.rows:,}"
            )
    return data_sizes
