from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import islice
from typing import Any

import numpy as np

from batchloom import _core
from batchloom._arrays.libraries import is_tensor
from batchloom._arrays.vectors import running_offsets
from batchloom._schema.sizes import Counts, DataSizes
from batchloom._util.checks import flag, naming, optional_integer
from batchloom.plans._plan import BoundPlan, ListedEpoch, Plan, Traits


class Batches(Plan):
    """Batches that a function of yours lists, with sharding and exact resume.

    Every rank calls the function, once for each epoch and again after a resume, so it must give
    the same batches each time. It may draw from its `rng`, and from the global generators of
    Python, NumPy and torch, which are seeded for the call and then put back. Every epoch must have
    as many batches. The first is listed as the loader is made, to count them.

    Args:
        function: `function(epoch, rng)` returns or yields the epoch's batches, over all ranks. Each
            is a list or an array of row numbers. `rng` is a NumPy `Generator`.
        num_batches: Take only so many batches in each epoch, of a function that gives at least as
            many. It may then go on without end.
        batch_size: The most rows that any batch may have. `static=True` and `spec()` need it.
        drop_last: Whether to leave out batches that do not fill the last step of several ranks. If
            not, the last batches are split between any two rows, so that each rank has a share.

    Example:
        >>> def curriculum(epoch, rng):
        ...     return [[0, 1], rng.permutation(3 + epoch)]
        >>> loader = bl.Loader({"x": np.arange(10)}, bl.Batches(curriculum))
        >>> [[len(batch["x"]) for batch in loader] for epoch in range(3)]
        [[2, 3], [2, 4], [2, 5]]
    """

    def __init__(
        self,
        function: Callable[[int, "np.random.Generator"], Iterable[Any]],
        *,
        num_batches: int | None = None,
        batch_size: int | None = None,
        drop_last: bool = False,
    ) -> None:
        if not callable(function):
            raise TypeError(
                f"function must be a function of (epoch, rng), not {function!r:.60}; for fixed "
                "batches, pass lambda epoch, rng: batches"
            )
        self.function = function
        self.num_batches = optional_integer("num_batches", num_batches)
        self.batch_size = optional_integer("batch_size", batch_size, minimum=1)
        self.drop_last = flag("drop_last", drop_last)

    def _identity(self) -> dict[str, object]:
        # A state holds a digest of its epoch's batches in place of the function.
        return {name: value for name, value in self._settings().items() if name != "function"}

    def _traits(self) -> Traits:
        unbounded = "Batches cannot know them; give it batch_size"
        return Traits(repeats_rows=True, lacks_shapes=None if self.batch_size else unbounded)

    def _bind(self, data_sizes: DataSizes) -> BoundPlan:
        return self._bind_seeded(data_sizes, 0)

    def _bind_seeded(self, data_sizes: DataSizes, seed: int) -> BoundPlan:
        first = self._listing(data_sizes.rows, seed, self.num_batches, 0)
        steps = _core.steps_for(first.native, 1)
        later = lru_cache(1)(partial(self._listing, data_sizes.rows, seed, steps))
        return BoundPlan(first.native, listing=lambda epoch: later(epoch) if epoch else first)

    def _listing(self, row_count: int, seed: int, steps: int | None, epoch: int) -> ListedEpoch:
        """One epoch, which must have so many `steps` if they are known."""
        import zlib  # which would slow `import batchloom` down

        batches = self._seeded_call(seed, epoch)
        with naming(f"Batches, in epoch {epoch:,}"):
            self._require_count(len(batches), steps)
            rows, offsets = _joined(batches, row_count, self.batch_size)
        largest = self.batch_size or int(np.diff(offsets).max(initial=0))
        digest = zlib.crc32(np.concatenate([offsets, rows], dtype="<i8").data)
        native = _core.ListedBatches(rows, offsets, largest, self.drop_last)
        return ListedEpoch(native, f"{digest:08x}")

    def _seeded_call(self, seed: int, epoch: int) -> list[Any]:
        from batchloom._util import seeds  # which imports numpy.random

        def listed(generators: seeds.GlobalGenerators) -> list[Any]:
            generators.seed(words := seeds.seed_from(seed, epoch))
            given = self._call(epoch, seeds.new_rng(words))
            # Each is copied as it comes, since a sampler may fill one list again and again.
            return [_as_array(batch) for batch in islice(given, self.num_batches)]

        return seeds.with_global_generators(listed)

    def _call(self, epoch: int, rng: "np.random.Generator") -> Iterator[Any]:
        """The function's batches. Being a generator, this turns a StopIteration into an error."""
        given = self.function(epoch, rng)
        if not (isinstance(given, Iterable) or hasattr(given, "__getitem__")):
            raise TypeError(f"the function of Batches must give lists of rows, not {given!r:.60}")
        yield from given

    def _require_count(self, count: int, steps: int | None) -> None:
        if steps is None or count == steps:
            return
        if self.num_batches is not None:
            raise ValueError(f"the function gave only {count:,} batches; lower num_batches")
        raise ValueError(
            f"the function gave {count:,} batches, but {steps:,} in epoch 0; give as many in every "
            "epoch, or set num_batches to the fewest"
        )


def _as_array(batch: Any) -> Any:
    try:
        return np.array(batch.cpu().numpy() if is_tensor(batch) else batch)
    except ValueError:  # it is ragged
        return np.array(batch, object)


def _joined(batches: list[Any], row_count: int, batch_size: int | None) -> tuple[Counts, Counts]:
    """All rows end to end, and where each batch begins."""
    for number, batch in enumerate(batches):
        if batch.ndim != 1 or not len(batch) or batch.dtype.kind not in "iu":
            raise ValueError(
                f"a batch must list one row number or more, but batch {number:,} is "
                f"{batch.tolist()!r:.60}"
            )
        if batch_size is not None and len(batch) > batch_size:
            raise ValueError(
                f"batch {number:,} has {len(batch):,} rows, but batch_size is {batch_size:,}"
            )
    offsets = running_offsets("the batches", np.array(list(map(len, batches)), np.int64))
    rows = np.concatenate(batches or [()], dtype=np.int64, casting="unsafe")
    if (outside := np.flatnonzero((rows < 0) | (rows >= row_count))).size:
        number = int(np.searchsorted(offsets, outside[0], "right")) - 1
        row = batches[number][outside[0] - offsets[number]]
        raise ValueError(f"batch {number:,} has row {row:,}, but there are {row_count:,} rows")
    return rows, offsets
