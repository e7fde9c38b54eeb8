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
from batchloom.torch import DataLoader, install
from batchloom.torch._check import Verdict
from batchloom.torch._fast_path import FastPath
from batchloom.torch._iterator import FastIterator

_WATCHED = "_batchloom_watched"  # an iterator's site, and its loader's FastPath


class Watcher:
    """Installs the fast path, and prints a report when the process ends.

    Args:
        started: When the process did, by `perf_counter`.
        check: How many batches of each site to compare with torch's.
    """

    def __init__(self, started: float, check: int) -> None:
        self._started, self._check = started, check
        self._sites: dict[str, Site] = {}
        self._site_by_loader: dict[int, Site] = {}
        self._process: int | None = None
        install()
        for kind in (data.DataLoader, DataLoader):
            _wrap_method(kind, "__iter__", self._timed_iter)
        for iterator in (_BaseDataLoaderIter, FastIterator):
            _wrap_method(iterator, "__init__", self._noting_init)
            _wrap_method(iterator, "__next__", _timed_next)

    def note(self, loader: Any) -> Site:
        """The loader's site. That is where it is first seen, usually as it is made."""
        if (site := self._site_by_loader.get(id(loader))) is None:
            place = place_of_caller()
            site = self._sites.setdefault(place, Site(place, Verdict(self._check)))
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
            FastPath.of(loader).verdict = site.verdict if site.verdict.left else None
            waited, start = site.waited, perf_counter()
            try:
                return iterate(loader)
            except BaseException as error:
                _hide_frame(error)
                raise
            finally:
                site.waited = waited + perf_counter() - start  # the drop-in's may call torch's

        return timed

    def _noting_init(self, initialise: Callable[..., None]) -> Callable[..., None]:
        def noting(iterator: Any, loader: Any, *arguments: Any, **options: Any) -> None:
            path = FastPath.of(loader)
            if not isinstance(iterator, FastIterator) and not path.refused:
                path.refuse(f"{type(loader).__name__} makes its iterators in a way of its own")
            vars(iterator)[_WATCHED] = self.note(loader), path
            initialise(iterator, loader, *arguments, **options)

        return noting


def _timed_next(advance: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def timed(iterator: Any) -> Any:
        if _WATCHED not in vars(iterator):
            return advance(iterator)
        site, path = vars(iterator)[_WATCHED]
        start = perf_counter()
        try:
            batch = advance(iterator)
        except BaseException as error:
            _hide_frame(error)
            raise
        finally:
            site.waited += perf_counter() - start
        site.batches[path.explanation] += 1
        return batch

    return timed


def _wrap_method(kind: Any, name: str, wrap: Callable[[Any], Any]) -> None:
    method = getattr(kind, name)
    setattr(kind, name, wraps(method)(wrap(method)))


def _hide_frame(error: BaseException) -> None:
    """Of the wrapper that caught it, so that the program's tracebacks stay its own."""
    error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
