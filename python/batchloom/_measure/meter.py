"""Times the stages of a loader's batches, in the process that makes them."""

import os
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import perf_counter, process_time
from typing import Any, NamedTuple, TypeVar

from batchloom._measure.own_generators import Sighting, Spotter
from batchloom._measure.sampling import SAMPLER, Section
from batchloom._measure.stacks import Spot
from batchloom._measure.stages import LOADING, Ways

_Result = TypeVar("_Result")

# Seconds, at first and in the end. With cold caches a probe takes a quarter of a millisecond.
_BETWEEN_PROBES = 0.02, 0.5
_MOST_SIGHTINGS = 64


class Reading(NamedTuple):
    """What a worker has measured since its last batch. The parts are those of a `Meter`."""

    seconds: dict[str, float]
    spots: dict[Spot, float]
    usage: dict[str, float]
    ways: Ways | None
    sightings: list[Sighting]


class Meter:
    """The times of the loaders that were made at one place, or of one of their workers.

    Args:
        profile: Whether to look at the stack often enough to tell lines apart.

    Attributes:
        seconds: By stage, without the stages that it calls.
        spots: How often a look at the stack found it there.
        usage: Of the batches that were probed: their `wall` and `cpu` seconds, those spent `queued`
            for a core, and the calls that have `read` from a file.
        runs_python: Whether a stage in this process may have lines worth sampling.
    """

    def __init__(self, *, profile: bool) -> None:
        self.profile, self.runs_python = profile, True
        self.ways: Ways | None = None
        self._told: Ways | None = None
        self._next_probe, self._between_probes = 0.0, _BETWEEN_PROBES[0]
        self._spotter: Spotter | None = None
        self.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Meter, profile=self.profile), ()

    def clear(self) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self.spots: defaultdict[Spot, float] = defaultdict(float)
        self.usage: defaultdict[str, float] = defaultdict(float)
        self.sightings: list[Sighting] = []

    def begin_in_worker(self, source: object) -> None:
        """Forgets what a fork has inherited, and watches the generators that `source` holds."""
        Meter.__init__(self, profile=self.profile)
        self._spotter = Spotter(source)

    def timed(self, stage: str, function: Callable[..., _Result]) -> Callable[..., _Result]:
        return partial(self.run, stage, function)

    def run(self, stage: str, function: Callable[..., _Result], *arguments: Any) -> _Result:
        """Calls the function, and counts its time for this stage."""
        start = perf_counter()
        outer = SAMPLER.enter(Section(self, stage, start, sys._getframe()))
        try:
            return function(*arguments)
        finally:
            SAMPLER.leave(outer)
            taken = perf_counter() - start
            self.seconds[stage] += taken
            if outer is not None and outer.meter is self:
                self.seconds[outer.stage] -= taken

    def batch(self, make: Callable[..., _Result], *arguments: Any) -> _Result:
        """Makes a batch, which is loading unless it says otherwise. Now and then it is probed."""
        if perf_counter() < self._next_probe:
            return self.run(LOADING, make, *arguments)
        modules, before = len(sys.modules), _usage()
        batch = self.run(LOADING, make, *arguments)
        after = _usage()
        if len(sys.modules) == modules:  # an import reads files too
            for name in before.keys() & after.keys():
                self.usage[name] += after[name] - before[name] - _OWN_USAGE.get(name, 0)
            self._next_probe = perf_counter() + self._between_probes
            self._between_probes = min(1.5 * self._between_probes, _BETWEEN_PROBES[1])
        return batch

    def take(self) -> Reading:
        """Gives and clears what was measured. A worker calls it after each batch."""
        ways, self._told = None if self.ways is self._told else self.ways, self.ways
        sightings = self._spotter.moved() if self._spotter else []
        reading = Reading(dict(self.seconds), dict(self.spots), dict(self.usage), ways, sightings)
        self.clear()
        return reading

    def add(self, reading: Reading) -> None:
        pairs: Any = zip((self.seconds, self.spots, self.usage), reading[:3], strict=True)
        for totals, more in pairs:
            for key, value in more.items():
                totals[key] += value
        self.ways = reading.ways or self.ways
        self.sightings += reading.sightings[: _MOST_SIGHTINGS - len(self.sightings)]


_OWN_USAGE = {"read": 2}  # one call for each file that `_usage` reads


def _usage() -> dict[str, float]:
    """The counters of `Meter.usage` so far. Only Linux tells more than the clocks."""
    usage = {"wall": perf_counter(), "cpu": process_time()}
    with suppress(OSError, LookupError, ValueError):
        usage["queued"] = int(_fields("schedstat")[1]) / 1e9
        counts = _fields("io")
        usage["read"] = int(counts[counts.index(b"syscr:") + 1])
    return usage


def _fields(name: str) -> list[bytes]:
    descriptor = os.open(f"/proc/thread-self/{name}", os.O_RDONLY)
    try:
        return os.read(descriptor, 512).split()
    finally:
        os.close(descriptor)
