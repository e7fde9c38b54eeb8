"""Torch's samplers without Python for each sample: the same draws, at the same moments."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch.utils import data

from batchloom._util.origins import is_defined_in
from batchloom.torch._row_numbers import Rows, is_positional
from batchloom.torch._tensor_reader import is_in_a_transform

_DRAWS_AT_ONCE = 32  # as RandomSampler makes them with replacement
# Where the pieces are ours to choose they start small, so that a first batch comes at once.
_FIRST_PIECE, _LARGEST_PIECE, _GROWTH = 2**12, 2**20, 16


class BulkDraws:
    """What one of torch's samplers would give.

    Attributes:
        listed: If the draws are positions in the sampler's own indices, it gives those as they are.
    """

    def __init__(self, sampler: Any, draw: Callable[[Any], Iterator[Rows]]) -> None:
        self.of_a_pass = partial(draw, sampler)
        self.listed = partial(getattr, sampler, "indices") if draw is _random_subset else None

    def as_indices(self, draws: Rows) -> list[Any]:
        numbers: list[Any] = draws.tolist()
        return numbers if self.listed is None else list(map(self.listed().__getitem__, numbers))


def bulk_draws(batch_sampler: Any) -> BulkDraws | None:
    """The batch sampler's draws in bulk, or None if the samplers are not torch's own."""
    if type(batch_sampler) is not data.BatchSampler or not _iterates_as_torch(batch_sampler):
        return None
    sampler = batch_sampler.sampler
    if isinstance(sampler, data.SubsetRandomSampler) and not is_positional(sampler.indices):
        return None
    for kind, draw in _DRAWS.items():
        if isinstance(sampler, kind) and type(sampler).__iter__ is kind.__iter__:
            return BulkDraws(sampler, draw) if _iterates_as_torch(sampler) else None
    return None


def quick_batches(batch_sampler: Any) -> Iterator[list[int]] | None:
    """What iterating gives, for a pass that needs lists. None if the samplers are not torch's own.

    RandomSampler resumes a generator for each index, and ends by drawing an order that it drops.
    """
    if type(getattr(batch_sampler, "sampler", None)) is not data.RandomSampler:
        return None
    view: Any = _ThroughBulkDraws(batch_sampler)
    return None if bulk_draws(batch_sampler) is None else data.BatchSampler.__iter__(view)


class _ThroughBulkDraws:
    """A BatchSampler, as its own `__iter__` sees it."""

    batch_size = property(attrgetter("_own.batch_size"))
    drop_last = property(attrgetter("_own.drop_last"))

    def __init__(self, batch_sampler: Any) -> None:
        self._own, self._random = batch_sampler, batch_sampler.sampler

    @property
    def sampler(self) -> Any:
        if self._own.sampler is not self._random:  # it was replaced before the first batch
            return self._own.sampler
        return chain.from_iterable(map(np.ndarray.tolist, _random(self._random)))


@cache
def can_resize_under_drop_last() -> bool:
    """An older BatchSampler reads its size for each batch, a newer one only as a pass begins."""
    sampler = data.BatchSampler(range(3), 1, drop_last=True)
    batches = iter(sampler)
    next(batches)
    sampler.batch_size = 2
    return len(next(batches)) == 2


def _iterates_as_torch(sampler: Any) -> bool:
    return is_defined_in(type(sampler).__iter__, "torch")


def _pieces(total: int) -> Iterator[range]:
    """The ranges in which `total` indices are drawn. There is at least one."""
    start, size = 0, _FIRST_PIECE
    while start + size < total:
        yield range(start, start + size)
        start, size = start + size, min(size * _GROWTH, _LARGEST_PIECE)
    yield range(start, total)


def _drawn(indices: torch.Tensor) -> Rows:
    return np.array(indices.tolist(), np.int64) if is_in_a_transform() else indices.cpu().numpy()


def _sequential(sampler: Any) -> Iterator[Rows]:
    for piece in _pieces(len(sampler.data_source)):
        yield np.arange(piece.start, piece.stop, dtype=np.int64)


def _random(sampler: Any) -> Iterator[Rows]:
    size, generator = len(sampler.data_source), sampler.generator
    private = generator is None  # then nobody can tell how it was used
    if private:
        generator = torch.Generator()
        generator.manual_seed(int(torch.empty((), dtype=torch.int64).random_()))
    replacement = sampler.replacement

    def draw(count: int) -> Rows:
        if replacement:
            return _drawn(torch.randint(size, (count,), generator=generator))
        return _drawn(torch.randperm(size, generator=generator)[:count])

    chunk = _DRAWS_AT_ONCE if replacement else size
    chunks = sampler.num_samples // chunk
    if private and replacement and chunks:
        yield from (draw(len(piece)) for piece in _pieces(chunks * chunk))
    else:
        yield from (draw(chunk) for _ in range(chunks))
    rest = sampler.num_samples % chunk  # only now, as torch does: the dataset may have grown
    yield draw(rest) if rest or not private else np.empty(0, np.int64)


def _random_subset(sampler: Any) -> Iterator[Rows]:
    yield _drawn(torch.randperm(len(sampler.indices), generator=sampler.generator))


def _weighted(sampler: Any) -> Iterator[Rows]:
    arguments = sampler.weights, sampler.num_samples, sampler.replacement
    yield _drawn(torch.multinomial(*arguments, generator=sampler.generator))


def _distributed(sampler: Iterable[int]) -> Iterator[Rows]:
    yield np.fromiter(sampler, np.int64)  # it makes a whole list itself


_DRAWS: dict[Any, Callable[[Any], Iterator[Rows]]] = {
    data.SequentialSampler: _sequential,
    data.RandomSampler: _random,
    data.SubsetRandomSampler: _random_subset,
    data.WeightedRandomSampler: _weighted,
    data.DistributedSampler: _distributed,
}
