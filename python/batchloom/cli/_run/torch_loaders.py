"""Installs the fast path, and times every DataLoader in the process."""

import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from time import perf_counter
from typing import Any

from torch.utils import data
from torch.utils.data.dataloader import _BaseDataLoaderIter

from batchloom._measure.stages import STARTING, Ways
from batchloom.cli._run.sites import Setup, Site, Stopwatch, hide_our_frames
from batchloom.cli._run.watcher import Watcher
from batchloom.torch import install
from batchloom.torch._internal import ADVANCING, FastPath, StartedBy, Verdict, why_disabled

_STOPWATCH = "_batchloom_stopwatch"  # of an iterator


class TorchLoaders:
    """Hooks torch's loaders and their iterators. There is one for each process.

    Args:
        check: How many batches of each pass to compare with torch's.
        on_failure: Called when one differs.
    """

    def __init__(self, watcher: Watcher, check: int, on_failure: Callable[[], None]) -> None:
        self._watcher, self._check, self._on_failure = watcher, check, on_failure
        self._sites: dict[int, Site] = {}  # by loader
        install()
        _wrap_method(data.DataLoader, "__iter__", self._timed_iter)
        _wrap_method(_BaseDataLoaderIter, "__init__", self._noting_init)
        for iterator in ADVANCING:
            _wrap_method(iterator, "__next__", _timed_next)

    def note(self, loader: Any) -> Site:
        """The loader's site. That is where it is first seen, usually as it is made."""
        if (site := self._sites.get(id(loader))) is None:
            site = self._sites[id(loader)] = self._watcher.site_for(_setup_of(loader))
            weakref.finalize(loader, self._sites.pop, id(loader), None)
            if self._check and site.verdict is None:
                site.verdict = Verdict(self._check, self._on_failure)
            path = FastPath.of(loader)
            path.verdict, path.meter = site.verdict, site.meter
            site.meter.ways = site.meter.ways or _untouched(loader)
        self._watcher.note_process()
        return site

    def _timed_iter(self, iterate: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def timed(loader: Any) -> Any:
            site, start = self.note(loader), perf_counter()
            try:
                iterator = iterate(loader)
            except BaseException as error:
                hide_our_frames(error)
                raise
            finally:
                waits, taken = site.waits, perf_counter() - start
                site.meter.seconds[STARTING] += taken
                waits.waited += taken
                waits.at_ends += taken
                waits.elapsed += taken
            if (stopwatch := getattr(iterator, _STOPWATCH, None)) is not None:
                stopwatch.restart()  # persistent workers keep their iterator
            return iterator

        return timed

    def _noting_init(self, initialise: Callable[..., None]) -> Callable[..., None]:
        def noting(iterator: Any, loader: Any, *arguments: Any, **options: Any) -> None:
            own = loader.loader if isinstance(loader, StartedBy) else loader
            site, workers = self.note(own), own.num_workers
            site.setup = site.setup._replace(workers=workers)  # which a program may set later
            site.meter.runs_python &= not workers
            setattr(iterator, _STOPWATCH, Stopwatch(site, makes_batches=not workers))
            initialise(iterator, loader, *arguments, **options)

        return noting


def _timed_next(advance: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def timed(iterator: Any) -> Any:
        stopwatch = getattr(iterator, _STOPWATCH, None)
        try:
            return advance(iterator) if stopwatch is None else stopwatch.next(advance, iterator)
        except BaseException as error:
            if not isinstance(error, StopIteration):
                hide_our_frames(error)
            raise

    return timed


def _setup_of(loader: Any) -> Setup:
    dataset, rows = loader.dataset, None
    iterable = isinstance(dataset, data.IterableDataset)
    if not iterable:
        with suppress(Exception):  # the program need never ask for it
            rows = len(dataset)
    size = loader.batch_size or getattr(loader.batch_sampler, "batch_size", None)
    while type(dataset) is data.Subset:
        dataset = dataset.dataset
    size = size if type(size) is int else None
    workers = loader.num_workers, bool(loader.persistent_workers)
    return Setup("DataLoader", type(dataset).__name__, rows, size, *workers, not iterable)


def _untouched(loader: Any) -> Ways:
    """The ways of a loader for which none of our fetchers has yet said otherwise."""
    own_way = f"{type(loader).__name__} makes its iterators in a way of its own"
    return Ways(f"torch's own path, since {why_disabled() or own_way}")


def _wrap_method(kind: Any, name: str, wrap: Callable[[Any], Any]) -> None:
    method = getattr(kind, name)
    setattr(kind, name, wraps(method)(wrap(method)))
