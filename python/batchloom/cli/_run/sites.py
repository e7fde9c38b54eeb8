"""What is kept of a program's loaders while it runs."""

import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import starmap
from time import perf_counter, process_time
from typing import Any, NamedTuple

from batchloom._measure.meter import Meter
from batchloom._measure.stacks import LIBRARY, USER, Line, stack_of
from batchloom._measure.stages import LOADING, STARTING, TRANSFER, Ways

_BETWEEN_LOOKS = 0.01  # seconds; the CPU clock is too slow to read for each small batch


class Origin(NamedTuple):
    """Where a loader was made."""

    calls: tuple[str, ...]  # the program's lines, innermost first
    library: str | None  # the line of a library that made it on the program's behalf

    @classmethod
    def of_caller(cls) -> "Origin":
        calls: list[str] = []
        library = None
        for line in starmap(Line, stack_of(sys._getframe())):
            if line.owner == USER and str(line) not in calls[-1:]:
                calls.append(str(line))
            elif line.owner == LIBRARY and not calls:
                library = library or str(line)
        return cls(tuple(calls), library)


class Setup(NamedTuple):
    """How a loader was made."""

    kind: str  # "DataLoader" or "Loader"
    dataset: str
    rows: int | None
    batch_size: int | None
    workers: int
    persistent: bool = False
    workers_are_free: bool = True  # whether any number of them would give the same samples


@dataclass
class Waits:
    """What the program has seen of the loaders at a site. All but the counts are seconds."""

    loaders: int = 0
    passes: int = 0
    batches: Counter[Ways] = field(default_factory=Counter)
    waited: float = 0.0
    at_ends: float = 0.0  # of that, for a pass's first batch and for its end
    elapsed: float = 0.0  # in passes, with the program's steps
    cpu: float = 0.0  # of this process, meanwhile


@dataclass
class Site:
    """The loaders that were made alike at one place, one after another."""

    origin: Origin
    setup: Setup
    meter: Meter
    verdict: Any = None  # under --check
    waits: Waits = field(default_factory=Waits)
    unused: bool = True  # whether its latest loader is yet to begin a pass

    def begin_pass(self) -> None:
        self.waits.loaders += self.unused
        self.waits.passes += 1
        self.unused = False


class Stopwatch:
    """Times the waits of one iterator.

    Args:
        makes_batches: Whether that is done in `next()`, and not by workers.
    """

    def __init__(self, site: Site, *, makes_batches: bool) -> None:
        self._site, self._makes_batches = site, makes_batches
        self._running = False
        self.restart()

    def restart(self) -> None:
        self._clocks: tuple[float, float] | None = None
        self._brief_until = 0.0

    def next(self, advance: Callable[[Any], Any], iterator: Any) -> Any:
        """A batch from C++ may take a microsecond, so most of those get only two clock readings."""
        start = perf_counter()
        if start >= self._brief_until:
            return advance(iterator) if self._running else self._in_full(advance, iterator)
        site = self._site
        try:
            batch = advance(iterator)
        except BaseException:
            self._settle(start, at_an_end=True)
            raise
        taken, waits, meter = perf_counter() - start, site.waits, site.meter
        waits.waited += taken
        meter.seconds[LOADING] += taken
        waits.batches[meter.ways] += 1  # type: ignore[index]
        return batch

    def _in_full(self, advance: Callable[[Any], Any], iterator: Any) -> Any:
        site, meter, start = self._site, self._site.meter, perf_counter()
        at_an_end = self._clocks is None
        if at_an_end:
            site.begin_pass()
            self._clocks = start, process_time()
        self._running = True  # an iterator's `__next__` may call that of its base class
        try:
            batch = meter.batch(advance, iterator) if self._makes_batches else advance(iterator)
        except StopIteration:
            at_an_end = True
            meter.seconds[STARTING] += (perf_counter() - start) * bool(site.setup.workers)
            raise
        finally:
            self._running = False
            self._settle(start, at_an_end=at_an_end)
        site.waits.batches[meter.ways] += 1  # type: ignore[index]
        if self._makes_batches and not meter.runs_python and TRANSFER not in meter.seconds:
            self._brief_until = start + _BETWEEN_LOOKS
        return batch

    def _settle(self, start: float, *, at_an_end: bool) -> None:
        """Counts the wait that ends now."""
        waits, end = self._site.waits, perf_counter()
        waits.waited += end - start
        waits.at_ends += (end - start) * at_an_end
        wall, cpu = self._clocks or (end, process_time())
        if at_an_end or end - wall > _BETWEEN_LOOKS:
            self._clocks = end, process_time()
            waits.elapsed += end - wall
            waits.cpu += self._clocks[1] - cpu


def hide_our_frames(error: BaseException) -> None:
    """Takes our frames off the top of a traceback, so that the program's stay its own."""
    ours = ("batchloom.cli.", "batchloom._measure.")
    trace = error.__traceback__
    while trace is not None and str(trace.tb_frame.f_globals.get("__name__")).startswith(ours):
        trace = trace.tb_next
    error.__traceback__ = trace
