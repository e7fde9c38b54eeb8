"""Keeps a process's sites, and reports on them when it ends."""

import os
import sys
from collections import defaultdict
from multiprocessing.util import Finalize
from time import perf_counter

from batchloom._measure.meter import Meter
from batchloom.cli._run import report_file
from batchloom.cli._run.findings import findings_of
from batchloom.cli._run.sites import Origin, Setup, Site, Waits
from batchloom.cli._run.text import format_report

_MOST_SITES = 12  # of one origin; a program may make a loader for each of its files


class Watcher:
    """Keeps the sites of a process, and writes their report at its end.

    Args:
        started: When the process did, by `perf_counter`.
        report: The file that gets the report as JSON, if any.
    """

    def __init__(self, started: float, *, profile: bool, report: str | None) -> None:
        self._started, self._profile, self._file = started, profile, report
        self._sites: defaultdict[Origin, list[Site]] = defaultdict(list)
        self._process: int | None = None

    def site_for(self, setup: Setup) -> Site:
        """The site of a loader that the caller is making. One made anew keeps its forerunner's."""
        self.note_process()
        origin = Origin.of_caller()
        sites = self._sites[origin]
        site = next((each for each in sites if each.setup == setup and not each.unused), None)
        if site is None and len(sites) < _MOST_SITES:
            sites.append(site := Site(origin, setup, Meter(profile=self._profile)))
        elif site is None:
            site = sites[-1]
            site.setup = setup._replace(dataset="various data", rows=None, workers_are_free=False)
        site.unused = True
        return site

    def note_process(self) -> None:
        if self._process == os.getpid():
            return
        if self._process is not None:  # a fork, whose parent reports what came before
            self._started = perf_counter()
            for site in self._all_sites():
                site.waits = Waits()
                site.meter.clear()
        self._process = os.getpid()
        Finalize(None, self._report, exitpriority=0)  # unlike atexit, also in a forked Process

    def _all_sites(self) -> list[Site]:
        return [site for sites in self._sites.values() for site in sites]

    def _report(self) -> None:
        data = sys.modules.get("torch.utils.data")
        if data is not None and data.get_worker_info() is not None:
            return
        sites = [site for site in self._all_sites() if site.waits.batches]
        findings = findings_of(sites, perf_counter() - self._started)
        text = format_report(findings, profile=self._profile)
        if self._file is not None:
            try:
                report_file.add(self._file, findings)
            except (OSError, ValueError) as error:
                text += f"the report could not be added to {self._file}: {error}\n"
        if sys.stderr is not None:
            sys.stderr.write(text)  # in one piece, since ranks share the terminal
            sys.stderr.flush()
