import numpy as np
from numpy.typing import ArrayLike, NDArray

from batchloom import _core
from batchloom._arrays.vectors import running_offsets
from batchloom._schema.sizes import Counts, DataSizes
from batchloom._util.checks import integer
from batchloom.plans import _checks
from batchloom.plans._buckets import Buckets
from batchloom.plans._lines import STEADY_MIXING, Batching
from batchloom.plans._mixture import Mixture
from batchloom.plans._parts import Parts, parts_of
from batchloom.plans._plan import BoundPlan, Plan, Traits, checked_plan
from batchloom.plans._sequential import Sequential
from batchloom.plans._shard_contents import CONTENTS, Contents
from batchloom.plans._shuffled import Shuffled


class ByShard(Plan):
    """Shards shuffled and dealt out to hosts, so that each host reads only its share of the data.

    A shard is a part of a `Concat`, a file among several, a tar, or a shard of a saved set. Shards
    may differ in size. Each row still comes once an epoch, and all ranks take the same number of
    steps. A state resumes on any number of hosts, and reads no shard that it had finished.

    Args:
        plan: `Sequential`, `Shuffled`, `Mixture`, `Chunks`, `Packed` or `Buckets`. If it does not
            shuffle, the shards keep their order too.
        window: A host mixes the rows of so many shards at a time, or under `mix` of so many from
            each part. More mix better, and need more room in the cache.

    Example:
        >>> column = bl.Concat([np.full(4, shard) for shard in range(4)])
        >>> plan = bl.ByShard(bl.Shuffled(4), window=2)
        >>> first, second = (bl.Loader({"x": column}, plan, rank=r, world_size=2) for r in (0, 1))
        >>> [batch["x"].tolist() for batch in first]
        [[2, 3, 2, 3], [3, 2, 3, 2]]
        >>> first.report().host_bytes
        (64, 64)
    """

    def __init__(self, plan: Plan, *, window: int = 8) -> None:
        self.plan = checked_plan(plan)
        self.window = integer("window", window, minimum=1)
        if plan._built_in() not in CONTENTS:
            *others, last = (kind.__name__ for kind in CONTENTS)
            raise TypeError(f"ByShard takes {', '.join(others)} or {last}, not {plan!r:.60}")
        for kind, option, unset in [
            (Shuffled, "block", None),
            (Mixture, "mixed", True),
            (Buckets, "weights", None),
        ]:
            if isinstance(plan, kind) and getattr(plan, option) is not unset:
                raise ValueError(f"ByShard cannot take {kind.__name__}'s {option}; leave it out")

    def _traits(self) -> Traits:
        return self.plan._traits()._replace(
            by_shard=True, carries_over=False, slow_epochs_from=None
        )

    def _limits(self, data_sizes: DataSizes) -> dict[str, int]:
        return self.plan._limits(data_sizes)

    def _identity(self) -> dict[str, object]:
        return {"plan": [type(self.plan).__name__, self.plan._identity()], "window": self.window}

    def _bind(self, data_sizes: DataSizes) -> BoundPlan:
        plan, rows = self.plan, data_sizes.shards.rows
        contents = CONTENTS[plan._built_in()](plan, data_sizes, rows)
        shuffle = getattr(plan, "shuffle", not isinstance(plan, Sequential))
        weights, draws = self._draws(contents)
        parts = parts_of(data_sizes, weights, "Mixture" if isinstance(plan, Mixture) else "mix")
        edges = _first_shards(rows, parts.sizes)
        blend, reported = None, []
        if draws is not None:
            reported = parts.for_report(
                _sums(contents.entries, edges).tolist(), draws, contents.noun
            )
            _checks.require_room(min(contents.batch_size, draws), getattr(plan, "length", 1))
            if isinstance(plan, Mixture):
                blend = plan._blend(draws, plan._spread(draws))
            else:
                shares = _shares_of_units(contents, parts, edges).tolist()
                batching = Batching(contents.batch_size, draws, False, shares, STEADY_MIXING)
                blend = batching.blend(None, shuffle=shuffle)

        def make(native: _core.ShardContents) -> _core.Plan:
            settings = contents.batch_size, self.window, shuffle, getattr(plan, "drop_last", False)
            return _core.ByShard(native, np.diff(edges), blend, *settings)

        return contents.bound(
            make(contents.native),
            (rows, *contents.inputs, *parts.inputs),
            parts=reported,
            outline=contents.outline and make(contents.outline),
        )

    def _draws(self, contents: Contents) -> tuple[NDArray[np.float64] | None, int | None]:
        """The parts' weights, and an epoch's units if they come from queues."""
        plan, size = self.plan, contents.batch_size
        if isinstance(plan, Mixture):
            return plan.weights, contents.units if plan.num_samples is None else plan.num_samples
        mix, steps = getattr(plan, "mix", None), getattr(plan, "num_batches", None)
        if mix is not None and steps is None:
            steps = -(-contents.units // size)
        return mix, None if steps is None else steps * size


def _first_shards(shard_rows: Counts, part_rows: Counts) -> Counts:
    """The first shard of each part, and then the number of shards."""
    firsts, wanted = running_offsets("the rows", shard_rows), running_offsets("the rows", part_rows)
    edges = firsts.searchsorted(wanted)
    if (inside := firsts[edges] != wanted).any():
        raise ValueError(
            f"part {inside.argmax()} begins in the middle of a shard; cut all columns alike"
        )
    edges[-1] = len(shard_rows)
    return edges


def _sums(of_shards: ArrayLike, edges: Counts) -> Counts:
    return np.diff(running_offsets("the sizes", np.asarray(of_shards, np.int64))[edges])


def _shares_of_units(contents: Contents, parts: Parts, edges: Counts) -> NDArray[np.float64]:
    """A part whose batches hold less needs more of them."""
    if contents.amounts is None or not parts.named:
        return parts.weights
    batches, amounts = _sums(contents.native.sizes(), edges), _sums(contents.amounts, edges)
    shares: NDArray[np.float64] = parts.weights / parts.weights.max() * batches
    return shares / np.maximum(amounts, 1)
