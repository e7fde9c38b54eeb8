"""What a DataLoader keeps from one pass to the next: its proof, its buffers, and its story."""

import os
import sys
from functools import cached_property
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from torch.utils import data

from batchloom import _core
from batchloom._measure.meter import Meter
from batchloom._measure.stages import Ways
from batchloom._util.cores import available_threads
from batchloom.torch._check import Verdict
from batchloom.torch._collate import Collate, is_default_collate, new_stacker
from batchloom.torch._fused import Fusion
from batchloom.torch._recognise import spec_of
from batchloom.torch._recognise.gatherer import Gatherer, gatherer_for
from batchloom.torch._recognise.huggingface.collate import TrainersCollate, is_trainers_default
from batchloom.torch._recognise.huggingface.samples import DatasetSamples, holds_a_dataset
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._stage import Stages
from batchloom.torch._tensor_reader import is_in_a_transform

ATTRIBUTE = "_batchloom"  # of a loader

_MOST_THREADS = 8  # copying saturates memory by then
# After a few attempts in vain, the next waits for so many times as long as the last one took.
_FREE_ATTEMPTS, _PATIENCE = 3, 50


def why_disabled() -> str | None:
    """Why a pass that begins now is left to torch altogether, if it is."""
    if os.environ.get("BATCHLOOM_DISABLE", "") not in ("", "0"):
        return "BATCHLOOM_DISABLE is set"
    return "the loader is used inside a transform of torch.func" if is_in_a_transform() else None


def is_disabled() -> bool:
    return why_disabled() is not None


class Job(NamedTuple):
    """What one process has to make batches from."""

    dataset: Any
    collate_fn: Any
    batched: bool
    in_worker: bool = False
    pinned: bool = False

    @classmethod
    def of(cls, loader: Any, *, pinned: bool = False) -> "Job":
        in_worker = loader.num_workers > 0
        return cls(loader.dataset, loader.collate_fn, loader._auto_collation, in_worker, pinned)

    def key(self) -> object:
        """Identifies the job, with those settings of a proof that are too slow to read often."""
        settings = is_disabled(), os.environ.get("BATCHLOOM_RECOGNISE"), np.geterr()
        return id(self.dataset), id(self.collate_fn), self[2:], settings


class Recognised(NamedTuple):
    job: Job  # which keeps the ids in its key taken
    key: object  # None if it holds for one pass only
    gatherer: Gatherer
    uses_a_device: bool


class FastPath:
    """What one loader keeps between passes. A pickle or a deep copy of the loader has None."""

    def __init__(self) -> None:
        self.refusal: str | None = None  # why the dataset is not gathered
        self.explanation: str | None = None  # of the latest pass
        self.verdict: Verdict | None = None  # if batches are to be compared with torch's
        self.meter: Meter | None = None  # if its stages are to be timed
        self.proof: Recognised | None = None
        self.fusion = Fusion()
        self._stages: tuple[Job, object, Stages] | None = None  # the job keeps its key's ids taken
        self._in_vain = 0
        self._next_attempt = 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    @staticmethod
    def of(loader: Any) -> "FastPath":
        # Not in a table by loader, which would keep alive a dataset that refers to its loader.
        path: FastPath = vars(loader).get(ATTRIBUTE) or FastPath()
        vars(loader)[ATTRIBUTE] = path
        return path

    def stages_for(self, job: Job) -> Stages:
        """The job's stages, which are kept from pass to pass with their buffers."""
        if self._stages is None or self._stages[1] != job.key():
            self._stages = job, job.key(), _stages_for(job)
        return self._stages[2]

    def describe(self, job: Job, *, in_bulk: bool = False) -> str:
        """What each stage of a pass that begins now does: loading, collating, leaving a worker."""
        if self.refusal is not None:
            self.stages_for(job).review()
        stages, fused = self.stages_for(job), self.fusion.story
        return explanation(job, stages, self.refusal, fused, in_bulk=in_bulk)

    def proof_for_a_pass(self, job: Job) -> Recognised | None:
        proof = self.proof
        if proof and proof.key == job.key() and not _core.has_changed(proof.gatherer.checks):
            self._in_vain = 0
            return proof
        return self.prove(job) if proof or self.may_try() else None

    def outdate(self) -> None:
        """Drops the proof, since the dataset has changed under a pass."""
        self.proof, self.refusal = None, "the dataset keeps changing"
        self._in_vain += 1

    def may_try(self) -> bool:
        """Whether to try for a proof now. Attempts cost time, and waiting is never wrong."""
        return self._in_vain < _FREE_ATTEMPTS or perf_counter() >= self._next_attempt

    def prove(self, job: Job) -> Recognised | None:
        """Looks at the dataset as it is now."""
        start, self.proof = perf_counter(), None
        try:
            self.proof, self.refusal = self._proof(job), None
        except Unsupported as reason:
            self.refusal = str(reason)
            self._in_vain += 1
        self._next_attempt = start + _PATIENCE * (perf_counter() - start)
        return self.proof

    def _proof(self, job: Job) -> Recognised:
        if why := why_disabled():
            raise Unsupported(why)
        if isinstance(job.dataset, data.IterableDataset):
            raise Unsupported("the dataset is iterable")
        if not job.batched:
            raise Unsupported("batch_size is None, so there are no batches to gather")
        samples, found = spec_of(job.dataset, job.collate_fn, in_worker=job.in_worker)
        threads = 1 if job.in_worker else self._threads
        gatherer = gatherer_for(samples, found.checks, threads=threads, pinned=job.pinned)
        return Recognised(job, job.key() if found.lasting else None, gatherer, found.uses_a_device)

    @cached_property
    def _threads(self) -> int:
        return min(available_threads(), _MOST_THREADS)


def explanation(
    job: Job, stages: Stages, refusal: str | None, fused: str | None, *, in_bulk: bool = False
) -> str:
    """`refusal` is why whole batches are not gathered, or None if they are.

    `fused` is what has become of the transforms otherwise, if the dataset has any.
    """
    if why := why_disabled():
        return f"torch's own path: {why}"
    leaving = "; batches leave the workers in shared buffers" * job.in_worker
    if refusal is not None:
        return _in_stages(job, stages, refusal) + f"; {fused}" * bool(fused) + leaving
    if job.in_worker:
        return f"C++ gather in each worker{leaving}"
    how = "drawn in bulk" if in_bulk else "that a Python sampler gives a batch at a time"
    return f"C++ gather, of indices {how}"


def ways_of(
    job: Job, stages: Stages, refusal: str | None, fused: str | None, *, in_bulk: bool
) -> Ways:
    """Who does the work of each stage, for `batchloom run`. See `explanation` for the arguments."""
    transfer = "shared buffers" if job.in_worker else None
    if refusal is None:
        slowly = ", of indices from a Python sampler" * (not in_bulk and not job.in_worker)
        return Ways(f"C++ gathers whole batches{slowly}", transfer=transfer)
    loads, collates = stages.are_ours()
    loading = "C++ makes the samples" if loads else "the dataset's own code"
    collating = getattr(job.collate_fn, "__name__", type(job.collate_fn).__name__)
    if not_collated := stages.refusals()[1]:
        collating += f", since {not_collated}"
    return Ways(loading, fused, "C++" if collates else collating, transfer, refusal)


def _stages_for(job: Job) -> Stages:
    if is_disabled() or not job.batched:
        return Stages()
    collater = getattr(sys.modules.get("torch_geometric.loader.dataloader"), "Collater", None)
    if type(job.collate_fn) is collater:
        from batchloom.torch._recognise import pyg

        return pyg.stages_for(job.dataset, job.collate_fn)
    load = DatasetSamples(job.dataset) if holds_a_dataset(job.dataset) else None
    memory = {"in_worker": job.in_worker, "pinned": job.pinned}
    if is_default_collate(job.collate_fn):
        return Stages(load, Collate(**memory))
    if is_trainers_default(job.collate_fn):
        return Stages(load, TrainersCollate(job.collate_fn, new_stacker(**memory)))
    return Stages(load)


def _in_stages(job: Job, stages: Stages, refusal: str) -> str:
    loads, collates = stages.are_ours()
    not_loaded, not_collated = stages.refusals()
    if loads and collates:
        return f"C++ gather in two stages, loading and collating, since {refusal}"
    if loads:
        return f"torch's own path for collate_fn: {not_collated or refusal}; C++ makes its samples"
    if collates:
        return f"torch's own path for the samples: {not_loaded or refusal}; C++ collates them"
    reasons = "; ".join(dict.fromkeys(filter(None, (not_collated or refusal, not_loaded))))
    return f"torch's own path{' for the samples and collate_fn' * job.in_worker}: {reasons}"
