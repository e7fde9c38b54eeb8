"""Torch's samplers without Python for each sample: the same draws, at the same moments."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain, islice, repeat
from typing import Any, TypeVar

import numpy as np
import torch
from torch.utils import data

from batchloom.torch._row_numbers import Rows, as_rows, is_positional, is_row_number

_T = TypeVar("_T")

_DRAWS_AT_ONCE = 32  # as RandomSampler makes them with replacement
# Where the pieces are ours to choose they start small, so that a first batch comes at once.
_FIRST_PIECE, _LARGEST_PIECE, _GROWTH = 2**12, 2**20, 16


def bulk_draws(batch_sampler: Any) -> Iterator[Rows] | None:
    """An epoch's rows, a draw at a time, or None if the samplers are not torch's own."""
    if type(batch_sampler) is not data.BatchSampler:
        return None
    sampler = batch_sampler.sampler
    listed = sampler.indices if isinstance(sampler, data.SubsetRandomSampler) else ()
    if not is_positional(listed) or (len(listed) and not is_row_number(listed[0])):
        return None
    for kind, draws in _DRAWS.items():
        if isinstance(sampler, kind) and type(sampler).__iter__ is kind.__iter__:
            return draws(sampler)
    return None


class Runs:
    """Rows for as many whole batches as can be delivered before torch would draw again.

    With workers torch stays `prefetch` batches ahead, from the moment that the iterator is made.
    """

    def __init__(self, draws: Iterator[Rows], size: int, drop_last: bool, prefetch: int) -> None:
        self._draws, self._prefetch = draws, prefetch
        self.batch_size, self.drop_last = size, drop_last
        self.resizable = not drop_last or _can_resize_under_drop_last()
        self._pending: Rows = np.empty(0, np.int64)
        self._exhausted = False
        self._draw_for(prefetch)

    def next(self) -> Rows:
        """Empty at the end."""
        self._draw_for(self._prefetch + 1)
        whole, size = len(self._pending) // self.batch_size, self.batch_size
        if not self._exhausted:
            count = (whole - self._prefetch) * size
        else:
            count = whole * size if self.drop_last else len(self._pending)
        run, self._pending = self._pending[:count], self._pending[count:]
        return run

    def cut_anew(self, undelivered: Rows, batch_sampler: Any) -> Iterator[list[int]]:
        """The rest of the pass, each batch as large as `batch_sampler` says when torch cuts it."""
        draws = chain([undelivered, self._pending], self._draws)
        rows = chain.from_iterable(each.tolist() for each in draws)
        sizes = chain(
            repeat(self.batch_size, self._prefetch),
            map(getattr, repeat(batch_sampler), repeat("batch_size")),
        )

        def cut() -> list[int]:
            batch = list(islice(rows, size := next(sizes)))
            return [] if self.drop_last and len(batch) < size else batch

        return prefetched(iter(cut, []), self._prefetch)

    def _draw_for(self, batches: int) -> None:
        pieces, count = [self._pending] if len(self._pending) else [], len(self._pending)
        while not self._exhausted and count < batches * self.batch_size:
            if (rows := next(self._draws, None)) is None:
                self._exhausted = True
            else:
                pieces.append(rows)
                count += len(rows)
        if pieces:
            self._pending = np.concatenate(pieces) if len(pieces) > 1 else pieces[0]


@cache
def _can_resize_under_drop_last() -> bool:
    """An older BatchSampler reads its size for each batch, a newer one only as a pass begins."""
    sampler = data.BatchSampler(range(3), 1, drop_last=True)
    batches = iter(sampler)
    next(batches)
    sampler.batch_size = 2
    return len(next(batches)) == 2


def prefetched(items: Iterator[_T], count: int) -> Iterator[_T]:
    """The same items, asked for `count` ahead, starting now."""
    queue = deque(islice(items, count))

    def delayed() -> Iterator[_T]:
        for item in items:
            queue.append(item)
            yield queue.popleft()
        yield from queue

    return delayed() if count else items


def _pieces(total: int) -> Iterator[range]:
    """At least one."""
    start, size = 0, _FIRST_PIECE
    while start + size < total:
        yield range(start, start + size)
        start, size = start + size, min(size * _GROWTH, _LARGEST_PIECE)
    yield range(start, total)


def _drawn(indices: torch.Tensor) -> Rows:
    return indices.cpu().numpy()


def _sequential(sampler: Any) -> Iterator[Rows]:
    yield from map(as_rows, _pieces(len(sampler.data_source)))


def _random(sampler: Any) -> Iterator[Rows]:
    size, wanted, generator = len(sampler.data_source), sampler.num_samples, sampler.generator
    private = generator is None  # then nobody can tell how it was used
    if private:
        generator = torch.Generator()
        generator.manual_seed(int(torch.empty((), dtype=torch.int64).random_()))
    chunk = _DRAWS_AT_ONCE if sampler.replacement else size
    counts: Iterable[int] = chain(repeat(chunk, wanted // chunk), [wanted % chunk])
    if private:
        counts = map(len, _pieces(wanted)) if sampler.replacement else filter(None, counts)
    for count in counts:
        if sampler.replacement:
            yield _drawn(torch.randint(size, (count,), generator=generator))
        else:
            yield _drawn(torch.randperm(size, generator=generator)[:count])


def _random_subset(sampler: Any) -> Iterator[Rows]:
    order = torch.randperm(len(sampler.indices), generator=sampler.generator)
    yield as_rows(sampler.indices)[_drawn(order)]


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
