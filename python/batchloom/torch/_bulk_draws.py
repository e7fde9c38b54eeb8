"""Torch's samplers without Python for each sample: the same draws, at the same moments."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils import data

Rows = NDArray[np.int64]
_T = TypeVar("_T")

_DRAWS_AT_ONCE = 32  # as RandomSampler makes them with replacement


def bulk_draws(batch_sampler: Any) -> Iterator[Rows] | None:
    """An epoch's rows, a draw at a time, or None if the samplers are not torch's own."""
    if type(batch_sampler) is not data.BatchSampler:
        return None
    sampler = batch_sampler.sampler
    listed = sampler.indices if isinstance(sampler, data.SubsetRandomSampler) else ()
    if len(listed) and not is_row_number(listed[0]):
        return None
    for kind, draws in _DRAWS.items():
        if isinstance(sampler, kind) and type(sampler).__iter__ is kind.__iter__:
            return draws(sampler)
    return None


def is_row_number(index: Any) -> bool:
    return type(index) is int or (hasattr(index, "__index__") and not getattr(index, "ndim", 0))


def runs_of_batches(
    draws: Iterator[Rows], batch_size: int, drop_last: bool, prefetch: int
) -> Iterator[Rows]:
    """Rows for as many whole batches as can be delivered before torch would draw again.

    With workers torch stays `prefetch` batches ahead, from the moment that the iterator is made.
    """
    pending, exhausted = np.empty(0, np.int64), False

    def draw_for(batches: int) -> None:
        nonlocal pending, exhausted
        while not exhausted and len(pending) < batches * batch_size:
            rows = next(draws, None)
            exhausted = rows is None
            if rows is not None:
                pending = np.concatenate([pending, rows]) if len(pending) else rows

    def runs() -> Iterator[Rows]:
        nonlocal pending
        while not exhausted:
            draw_for(prefetch + 1)
            if not exhausted:
                run, pending = np.split(
                    pending, [(len(pending) // batch_size - prefetch) * batch_size]
                )
                yield run
        yield pending[: len(pending) - drop_last * (len(pending) % batch_size)]

    draw_for(prefetch)
    return runs()


def prefetched(items: Iterator[_T], count: int) -> Iterator[_T]:
    """The same items, asked for `count` ahead, starting now."""
    queue = deque(islice(items, count))

    def delayed() -> Iterator[_T]:
        for item in items:
            queue.append(item)
            yield queue.popleft()
        yield from queue

    return delayed() if count else items


def _as_rows(indices: Any) -> Rows:
    rows = np.asarray(indices.cpu() if torch.is_tensor(indices) else indices)
    if rows.size and (rows.ndim != 1 or rows.dtype.kind not in "iu"):
        raise TypeError(f"a sampler's indices must be integers, not {rows.dtype}{list(rows.shape)}")
    return np.ascontiguousarray(rows, np.int64)


def _sequential(sampler: Any) -> Iterator[Rows]:
    yield np.arange(len(sampler.data_source))


def _random(sampler: Any) -> Iterator[Rows]:
    size, wanted, generator = len(sampler.data_source), sampler.num_samples, sampler.generator
    if generator is None:
        generator = torch.Generator()
        generator.manual_seed(int(torch.empty((), dtype=torch.int64).random_()))
    private = sampler.generator is None  # then nobody can tell how it was used
    chunk = size if not sampler.replacement else max(wanted, 1) if private else _DRAWS_AT_ONCE
    counts = [chunk] * (wanted // chunk) + [wanted % chunk]
    for count in filter(None, counts) if private else counts:
        if sampler.replacement:
            yield _as_rows(torch.randint(size, (count,), generator=generator))
        else:
            yield _as_rows(torch.randperm(size, generator=generator)[:count])


def _random_subset(sampler: Any) -> Iterator[Rows]:
    order = torch.randperm(len(sampler.indices), generator=sampler.generator)
    yield _as_rows(sampler.indices)[_as_rows(order)]


def _weighted(sampler: Any) -> Iterator[Rows]:
    arguments = sampler.weights, sampler.num_samples, sampler.replacement
    yield _as_rows(torch.multinomial(*arguments, generator=sampler.generator))


def _distributed(sampler: Iterable[int]) -> Iterator[Rows]:
    yield np.fromiter(sampler, np.int64)  # it makes a whole list itself


_DRAWS: dict[Any, Callable[[Any], Iterator[Rows]]] = {
    data.SequentialSampler: _sequential,
    data.RandomSampler: _random,
    data.SubsetRandomSampler: _random_subset,
    data.WeightedRandomSampler: _weighted,
    data.DistributedSampler: _distributed,
}
