from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from torch.utils.data import Sampler

from batchloom._arguments import integer
from batchloom._course import Course
from batchloom._outline import Outline, Sequences
from batchloom._ranks import Ranks
from batchloom._source import copy_counts
from batchloom.columns._ragged import MAX_LENGTH
from batchloom.plans import Buckets, Budget, Lanes, Packed
from batchloom.plans._plan import Plan


class Filler(int):
    """An index that repeats a row so that every rank has a last step. Metrics should skip it."""


class BatchSampler(Sampler[list[int]]):
    """A plan as the `batch_sampler` of any DataLoader, for data that only Python can load.

    Its epochs and its state behave as a `Loader`'s do.

    Args:
        lengths_or_count: The number of rows, or each row's length, or such lengths by name.
        parts: For `Mixture`, the number of rows in each part.
        rank, world_size: It does not shard unless asked, since frameworks may do so themselves.
            `world_size=None` takes both from torch.distributed.
    """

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
        cuts = getattr(plan, "overlong", None) in ("truncate", "split")
        if cuts or isinstance(plan, (Budget, Lanes, Packed)):
            raise TypeError(f"a batch sampler can only list whole rows, so {plan!r} needs a Loader")
        outline = _outline(lengths_or_count, parts)
        if isinstance(plan, Buckets) and not outline.sequences:
            raise TypeError("Buckets needs each row's length, not just the number of rows")
        self._course = Course(plan, outline, seed, Ranks(rank, world_size))
        # None tells Accelerate that batches vary in size; it would drop some otherwise.
        self.batch_size = None if isinstance(plan, Buckets) else getattr(plan, "batch_size", None)

    @property
    def sampler(self) -> "BatchSampler":
        """Itself: Lightning and Accelerate look for `set_epoch` here."""
        return self

    @property
    def epoch(self) -> int:
        return self._course.position.current[0]

    def __len__(self) -> int:
        return self._course.steps(self._course.ranks.promise())

    def __iter__(self) -> Iterator[list[int]]:
        epoch, cursor, rank, _ = self._course.begin()
        for step in range(cursor.step, epoch.steps):
            rows, filler = epoch.rows(step, rank)
            cursor.advance(epoch.steps)
            yield list(map(Filler, rows)) if filler else rows

    def __repr__(self) -> str:
        return f"<BatchSampler {self._course.plan!r} over {self._course.outline.rows:,} rows>"

    def set_epoch(self, epoch: int) -> None:
        self._course.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that was asked for, which workers do in advance."""
        return self._course.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._course.load_state_dict(state)


def _outline(given: Any, parts: Sequence[int] | None) -> Outline:
    if isinstance(given, Mapping) or getattr(given, "ndim", hasattr(given, "__len__")):
        named = given if isinstance(given, Mapping) else {"lengths": given}
        sequences = {name: Sequences(copy_counts(name, each)) for name, each in named.items()}
        counts = {len(column.lengths) for column in sequences.values()}
        if len(counts) != 1:
            raise ValueError(
                f"the lengths must all be for one number of rows, not {sorted(counts)}"
            )
        for column in sequences.values():
            integer("a length", column.lengths.max(initial=0), maximum=MAX_LENGTH)
        outline = Outline(counts.pop(), sequences)
    else:
        outline = Outline(integer("the number of rows", given))
    if parts is not None:
        sizes = outline.part_sizes["parts"] = copy_counts("parts", parts).tolist()
        if sum(sizes) != outline.rows:
            raise ValueError(f"the parts have {sum(sizes):,} rows, but there are {outline.rows:,}")
    return outline
