"""Deciding which path a DataLoader takes, for the drop-in and for torch's own under `install`."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils import data
from torch.utils.data._utils.collate import default_collate_fn_map

from batchloom import _core
from batchloom._arrays.keepalive import ChangeCheck
from batchloom._batcher.threads import Threads
from batchloom._util.cores import available_threads
from batchloom.torch._bulk_draws import bulk_draws
from batchloom.torch._check import Verdict
from batchloom.torch._fetcher import DatasetFetcher, Recognised, prepare
from batchloom.torch._recognise import spec_of
from batchloom.torch._recognise.datasets import effort, pass_checks
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._snapshot import Copier

ATTRIBUTE = "_batchloom"  # of a loader
_LARGE_EFFORT = 16
_COMPARISONS_PER_READING = 8  # seeing that a dataset is unchanged is so much quicker
_CHECKS_PER_SAMPLE = 40  # that take about as long as torch takes to load one
_COLLATED = {torch.Tensor, np.ndarray, tuple, list, dict, *np.sctypeDict.values()}


class _Latest(NamedTuple):
    recognised: Recognised  # to use again, or at least its pools
    settings: object
    checks: tuple[ChangeCheck, ...] | None  # if there are any that show it to be still right


class FastPath:
    """What a loader keeps from one pass to the next. A pickle or a deep copy has None instead."""

    def __init__(self) -> None:
        self.explanation: str | None = None  # of the latest decision
        self.refused = False
        self.verdict: Verdict | None = None  # while batches are to be compared with torch's
        self._latest: _Latest | None = None
        self._used = False
        self._refusals = 0  # of passes in a row

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    @staticmethod
    def of(loader: Any) -> "FastPath":
        # Not in a table by loader, which would keep alive a dataset that refers to its loader.
        path: FastPath = vars(loader).get(ATTRIBUTE) or FastPath()
        vars(loader)[ATTRIBUTE] = path
        return path

    def fetcher(
        self, loader: Any, *, pinned: bool, opted_in: bool
    ) -> tuple[DatasetFetcher, Recognised | None] | None:
        """For a pass that begins now, with what is known so far. None means torch's own path."""
        workers = loader.num_workers
        recognise = partial(self.recognise, loader, workers, pinned=pinned, opted_in=opted_in)
        samples = effort(loader.dataset) if self._used else 0
        large, self._used = samples >= _LARGE_EFFORT, True
        # An attempt has its cost, and torch's path is never wrong: try after 1, 2, 4... passes,
        # and never again for a large dataset.
        if self._refusals & (self._refusals - 1) or (self._refusals and large):
            self._refusals += 1
            return None
        if large and not (workers or self.verdict):
            # A caller who wants one batch should not wait while a million indices are compared.
            fetcher = DatasetFetcher(loader, None, recognise, pinned=pinned)
            if self._latest is not None and self._latest.checks is not None:
                samples = min(samples, max(samples // _COMPARISONS_PER_READING, _size(loader)))
            fetcher.defer(samples)
            return fetcher, None
        try:
            known = recognise()
        except Unsupported:
            return None
        again: Callable[[], Recognised] | None = None if workers else recognise
        return DatasetFetcher(loader, known, again, pinned=pinned), known

    def recognise(self, loader: Any, workers: int, *, pinned: bool, opted_in: bool) -> Recognised:
        """The dataset as it is now. Raises Unsupported.

        Args:
            opted_in: Whether the user chose the drop-in, and with it its listed differences.
        """
        try:
            _require_batches(loader, opted_in=opted_in)
            known = self._recognise(loader, workers, pinned=pinned, opted_in=opted_in)
        except Unsupported as reason:
            self.refuse(str(reason))
            self._refusals += 1
            raise
        self.explanation, self.refused, self._refusals = _explanation(loader, known), False, 0
        return known

    def refuse(self, reason: str) -> None:
        self.explanation, self.refused = f"torch's own path: {reason}", True

    def _recognise(self, loader: Any, workers: int, *, pinned: bool, opted_in: bool) -> Recognised:
        # Without workers the caller may change the data between two batches.
        limit = min(workers + 1, max(self._cores, 2)) if workers else self._cores
        threads = Threads(limit, look_ahead=workers > 0)
        settings = threads, pinned, loader.collate_fn, id(loader.dataset)
        latest = self._latest
        if (
            latest is not None
            and latest.checks is not None
            and latest.settings == settings
            and not latest.recognised.batcher.outdated()
            and not _core.has_changed(latest.checks)
        ):
            return latest.recognised
        copier = Copier(loader, always=not opted_in) if workers else None
        pools_of = latest.recognised.batcher if latest else None
        spec = spec_of(loader, copier)
        size = max(_size(loader), 8)
        if not (workers or opted_in) and len(spec.checks) > _CHECKS_PER_SAMPLE * size:
            raise Unsupported("checking so many parts would take longer than loading a batch")
        known = prepare(spec, threads, pinned=pinned, pools_of=pools_of)
        if copier and copier.bytes:
            self._latest = None  # the copies go with their pass
        else:
            checks = None if known.spec.inferred else pass_checks(loader.dataset)
            self._latest = _Latest(known, settings, None if checks is None else tuple(checks))
        return known

    @cached_property
    def _cores(self) -> int:
        return available_threads()


def _size(loader: Any) -> int:
    return getattr(loader.batch_sampler, "batch_size", None) or 0


def _require_batches(loader: Any, *, opted_in: bool) -> None:
    if isinstance(loader.dataset, data.IterableDataset):
        raise Unsupported("the dataset is iterable")
    if loader.batch_sampler is None:
        raise Unsupported("batch_size is None, so there are no batches to gather")
    if loader.timeout and not loader.num_workers:
        raise Unsupported("torch refuses a timeout without workers")
    if loader.num_workers and not loader.prefetch_factor:
        raise Unsupported("torch refuses workers without a prefetch_factor")
    for kinds, collate in default_collate_fn_map.items():
        torchs = getattr(collate, "__module__", None) == data.default_collate.__module__
        if not torchs and any(issubclass(each, kinds) for each in _COLLATED):
            raise Unsupported(f"default_collate_fn_map has another function for {kinds}")
    if loader.num_workers and loader.worker_init_fn is not None and not opted_in:
        raise Unsupported("worker_init_fn could change what the dataset gives")


def _explanation(loader: Any, known: Recognised) -> str:
    workers = loader.num_workers
    if known.spec.start_workers:
        return "C++ gather, with the random draws that torch's workers would make"
    unused = "; worker_init_fn is not called" if loader.worker_init_fn and workers else ""
    if bulk_draws(loader.batch_sampler) is None:
        return f"C++ gather, of indices that a Python sampler gives a batch at a time{unused}"
    ahead = ""
    if workers and known.batcher.looks_ahead:
        ahead = ", on threads that look ahead if batches are large"
    elif workers:
        ahead = ", only when asked, since a tensor is pinned or this torch may move it"
    return f"C++ gather, of indices drawn in bulk{ahead}{unused}"
