"""Counts and times the batches of every DataLoader in the process, for `batchloom run`."""

import os
import sys
import weakref
from collections.abc import Callable
from functools import wraps
from multiprocessing.util import Finalize
from time import perf_counter
from typing import Any

from torch.utils import data
from torch.utils.data.dataloader import _BaseDataLoaderIter

from batchloom.cli._run_report import Site, format_report, place_of_caller
from batchloom.torch import install
from batchloom.torch._check import Verdict
from batchloom.torch._fast_path import DISABLED, FastPath, is_disabled
from batchloom.torch._iterators import ADVANCING
from batchloom.torch._worker_start import StartedBy

_WATCHED = "_batchloom_watched"  # an iterator's site, and its loader's FastPath


class Watcher:
    """Installs the fast path, and prints a report when the process ends.

    Args:
        started: When the process did, by `perf_counter`.
        check: How many batches of each pass to compare with torch's.
        on_failure: Called when one differs.
    """

    def __init__(self, started: float, check: int, on_failure: Callable[[], None]) -> None:
        self._started, self._check, self._on_failure = started, check, on_failure
        self._sites: dict[str, Site] = {}
        self._site_by_loader: dict[int, Site] = {}
        self._process: int | None = None
        install()
        _wrap_method(data.DataLoader, "__iter__", self._timed_iter)
        _wrap_method(_BaseDataLoaderIter, "__init__", self._noting_init)
        for iterator in ADVANCING:
            _wrap_method(iterator, "__next__", _timed_next)

    def note(self, loader: Any) -> Site:
        """The loader's site. That is where it is first seen, usually as it is made."""
        if (site := self._site_by_loader.get(id(loader))) is None:
            place = place_of_caller()
            verdict = Verdict(self._check, self._on_failure)
            site = self._sites.setdefault(place, Site(place, verdict))
            FastPath.of(loader).verdict = site.verdict if self._check else None
            self._site_by_loader[id(loader)] = site
            weakref.finalize(loader, self._site_by_loader.pop, id(loader), None)
        if self._process != os.getpid():
            self._begin_process()
        return site

    def _begin_process(self) -> None:
        if self._process is not None:  # a fork, whose parent reports what came before
            self._started = perf_counter()
            for site in self._sites.values():
                site.batches.clear()
                site.waited = 0.0
        self._process = os.getpid()
        Finalize(None, self._report, exitpriority=0)  # unlike atexit, also in a forked Process

    def _report(self) -> None:
        sites = [site for site in self._sites.values() if site.batches]
        if data.get_worker_info() is None and sys.stderr is not None:
            # In one piece, since ranks share the terminal.
            sys.stderr.write(format_report(sites, perf_counter() - self._started))
            sys.stderr.flush()

    def _timed_iter(self, iterate: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def timed(loader: Any) -> Any:
            site = self.note(loader)
            start = perf_counter()
            try:
                return iterate(loader)
            except BaseException as error:
                _hide_frame(error)
                raise
            finally:
                site.waited += perf_counter() - start

        return timed

    def _noting_init(self, initialise: Callable[..., None]) -> Callable[..., None]:
        def noting(iterator: Any, loader: Any, *arguments: Any, **options: Any) -> None:
            own = loader.loader if isinstance(loader, StartedBy) else loader
            vars(iterator)[_WATCHED] = self.note(own), FastPath.of(own), type(own).__name__
            initialise(iterator, loader, *arguments, **options)

        return noting


def _timed_next(advance: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def timed(iterator: Any) -> Any:
        # Taken away meanwhile, since one of these methods may call another.
        if (watched := vars(iterator).pop(_WATCHED, None)) is None:
            return advance(iterator)
        site, path, kind = watched
        start = perf_counter()
        try:
            batch = advance(iterator)
        except BaseException as error:
            _hide_frame(error)
            raise
        finally:
            site.waited += perf_counter() - start
            vars(iterator)[_WATCHED] = watched
        site.batches[path.explanation or _why_untouched(kind)] += 1
        return batch

    return timed


def _why_untouched(kind: str) -> str:
    reason = DISABLED if is_disabled() else f"{kind} makes its iterators in a way of its own"
    return f"torch's own path: {reason}"


def _wrap_method(kind: Any, name: str, wrap: Callable[[Any], Any]) -> None:
    method = getattr(kind, name)
    setattr(kind, name, wraps(method)(wrap(method)))


def _hide_frame(error: BaseException) -> None:
    """Of the wrapper that caught it, so that the program's tracebacks stay its own."""
    error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
