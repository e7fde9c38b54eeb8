"""From indices to a batch. These take the place of torch's fetchers, in any process."""

from collections.abc import Callable
from typing import Any

from torch.utils.data._utils import fetch

from batchloom import _core
from batchloom._measure.stages import COLLATING
from batchloom.torch._check import Witness
from batchloom.torch._fast_path import FastPath, Job, Recognised, explanation, is_disabled, ways_of


def is_torchs(fetcher: object) -> bool:
    """Whether a fetcher is one that ours can stand in for."""
    return type(fetcher) in (fetch._MapDatasetFetcher, fetch._IterableDatasetFetcher)


class Fetcher:
    """What the fetchers of map-style and of iterable datasets share.

    Attributes:
        given_collate: The loader's collate_fn, for which `collate_fn` stands in.
        witness: While batches are compared with torch's, in a process without workers.
    """

    proof: Recognised | None = None
    witness: Witness | None = None
    in_bulk = False

    def __init__(self, path: FastPath, job: Job) -> None:
        self.path, self.job, self.given_collate = path, job, job.collate_fn
        self.stages = path.stages_for(job)
        self.collate_fn = self.stages.collate or job.collate_fn
        if path.meter is not None:
            self.collate_fn = path.meter.timed(COLLATING, self.collate_fn)
        self._explained = self._news()
        self._fuses = not is_disabled()

    @property
    def is_checked(self) -> bool:
        return self.witness is not None and self.witness.left > 0

    def make(self, indices: Any) -> Any:
        raise NotImplementedError

    def look_again(self) -> None:
        """Tries for a new proof, if the dataset has changed under the last one."""

    def fetch(self, indices: Any) -> Any:
        if self.witness is None or not self.witness.left or self.path.verdict is None:
            return self.make(indices)
        batch, expected = self.witness.watch(self, indices)
        if self._has_a_stage() or self.path.fusion.has_painted:
            self.path.verdict.judge(batch, expected)
        return batch

    def begin(self) -> None:
        """Explains a pass without workers, and has it checked if any stage is or may be ours."""
        verdict = self.path.verdict
        ours = self._has_a_stage() or self.path.fusion.is_possible()
        self.witness = Witness(verdict.batches) if verdict and ours else None
        self.explain()

    def explain(self) -> None:
        if self.proof is None:
            self.stages.review()
        self._tell()

    def _tell(self) -> None:
        path, self._explained = self.path, self._news()
        reasons = None if self.proof else path.refusal, path.fusion.story
        path.explanation = explanation(self.job, self.stages, *reasons, in_bulk=self.in_bulk)
        if path.meter is not None:
            path.meter.ways = ways_of(self.job, self.stages, *reasons, in_bulk=self.in_bulk)
            path.meter.runs_python = not self.in_bulk or self.proof is None

    def _has_a_stage(self) -> bool:
        return self.proof is not None or any(self.stages)

    def _news(self) -> object:
        return self.stages.refusals(), self.path.fusion.story

    def _by_the_dataset(self, fetch: Callable[[Any, Any], Any], indices: Any) -> Any:
        """Runs the user's code through one of torch's `fetch` methods, and fuses its transforms."""
        fusion = self.path.fusion
        return self._told(fusion.run(fetch, self, indices) if self._fuses else fetch(self, indices))

    def _told(self, batch: Any) -> Any:
        """Passes a batch on and updates the explanation, since a stage may refuse any batch."""
        if self._news() != self._explained:
            self._tell()
        return batch


class IterableFetcher(Fetcher, fetch._IterableDatasetFetcher):
    """Goes on with the stream that torch's fetcher has opened."""

    def __init__(self, path: FastPath, job: Job, torchs: Any) -> None:
        vars(self).update(vars(torchs))
        Fetcher.__init__(self, path, job)
        path.prove(job)

    def make(self, indices: Any) -> Any:
        return self._by_the_dataset(fetch._IterableDatasetFetcher.fetch, indices)


class MapFetcher(Fetcher, fetch._MapDatasetFetcher):
    """Gathers in C++ while it has a proof. It follows the dataset when that changes in mid-pass."""

    def __init__(self, path: FastPath, job: Job, proof: Recognised | None) -> None:
        Fetcher.__init__(self, path, job)
        self.dataset, self.auto_collation, self.drop_last = job.dataset, job.batched, False
        self.proof = proof
        self._outdated = False

    def look_again(self) -> None:
        if self._outdated and self.path.may_try():
            self.proof, self._outdated = self.path.prove(self.job), False
            self.explain()

    def make(self, indices: Any) -> Any:
        for _ in range(2):
            if self._outdated:
                self.look_again()
            if self.proof is None:
                break
            found, outdated, batch = _core.gather(self.proof.gatherer, indices)
            if found:
                return batch
            if not outdated:  # the dataset has its own way with these indices, or its own error
                break
            self.proof, self._outdated = None, True
            self.path.outdate()
            self.explain()
        if self.stages.load is not None and (samples := self.stages.load(indices)) is not None:
            return self._told(self.collate_fn(samples))
        return self._by_the_dataset(fetch._MapDatasetFetcher.fetch, indices)

    def fetch_as_torch(self, indices: Any, collate_fn: Any = None) -> Any:
        torchs: Any = fetch._MapDatasetFetcher
        collate_fn = collate_fn or self.given_collate
        return torchs(self.dataset, self.auto_collation, collate_fn, False).fetch(indices)
