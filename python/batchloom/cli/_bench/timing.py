"""Contenders take turns, so that noise hits them alike."""

import statistics
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

from batchloom._util.terminal import StatusLine
from batchloom.cli._bench.peers import Contender

_ROUNDS = 5


def race(
    contenders: list[Contender], seconds: float, *, whole_epochs: bool
) -> dict[Contender, float]:
    """The median seconds a batch.

    Loaders that work ahead of slow batches need `whole_epochs`, or would work in the others' time.
    """
    timers: dict[Contender, Callable[[float], float]] = {}
    for each in contenders:
        endless = chain.from_iterable(iter(each.epoch, None))
        timers[each] = (
            partial(_time_epochs, each) if whole_epochs else partial(_time_batches, endless)
        )
    samples: dict[Contender, list[float]] = {each: [] for each in contenders}
    with StatusLine() as status:
        for number in range(1, _ROUNDS + 1):
            for each, timer in timers.items():
                status.show(f"round {number} of {_ROUNDS}: {each.name} to {each.to}")
                samples[each].append(timer(seconds / _ROUNDS))
    return {each: statistics.median(times) for each, times in samples.items()}


def _time_batches(stream: Iterator[Any], seconds: float) -> float:
    start, count, elapsed = time.perf_counter(), 0, 0.0
    while elapsed < seconds:
        burst = count // 4 + 1  # reads the clock too rarely to matter
        deque(islice(stream, burst), maxlen=1)
        count += burst
        elapsed = time.perf_counter() - start
    return elapsed / count


def _time_epochs(contender: Contender, seconds: float) -> float:
    start, count, elapsed = time.perf_counter(), 0, 0.0
    while elapsed < seconds:
        count += sum(1 for _ in contender.epoch())
        elapsed = time.perf_counter() - start
    return elapsed / count
