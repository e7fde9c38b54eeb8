"""The drop-in's workers, whose random draws go on after a resume as they would have."""

from collections.abc import Callable
from typing import Any

from torch.utils.data._utils.worker import _IterableDatasetStopIteration
from torch.utils.data.dataloader import _BaseDataLoaderIter

from batchloom._sampler.ranks import torch_rank_info
from batchloom._workers.generators import States
from batchloom.torch._fast_path import is_disabled
from batchloom.torch._iterators import WorkerIterator
from batchloom.torch._resumable_pass import ResumablePass
from batchloom.torch._worker_start import WorkerStart


class _Team:
    """The workers, as they were after the last batch that the caller got from each."""

    def __init__(self, loader: Any, place: list[int], stored: Any) -> None:
        self._persistent, self._place = bool(loader.persistent_workers), place
        count = loader.num_workers
        # Another rank's workers must not draw the same, and other numbers of them cannot.
        fits = stored and stored["place"] == place and len(stored["generators"]) == count
        self.seed: int | None = stored["seed"] if fits else None
        self.turn: int = stored["turn"] if fits else 0  # whose the next batch is
        self.generators: list[States] = list(stored["generators"]) if fits else [{}] * count

    def stored(self) -> dict[str, Any]:
        return {
            "persistent": self._persistent,
            "place": self._place,
            "seed": self.seed,
            "turn": self.turn,
            "generators": [*self.generators],
        }


class _Seeded(_BaseDataLoaderIter):
    """Comes between torch's drawing of the base seed and its starting of the workers."""

    _team: _Team
    _progress: ResumablePass

    def __init__(self, loader: Any) -> None:
        with self._progress.starting():
            super().__init__(loader)
        fresh = self._progress.fresh_seeds.get("torch") if loader.generator is None else None
        choices = self._team.seed, fresh, self._base_seed
        self._team.seed = self._base_seed = int(next(each for each in choices if each is not None))


class ResumableWorkers(WorkerIterator, _Seeded):
    def __init__(self, loader: Any, begin_pass: Callable[[], ResumablePass], rank: int) -> None:
        self._begin_pass, self._progress = begin_pass, begin_pass()
        loaded, goes_on = self._progress.loaded, self._progress.goes_on()
        stored = loaded and loaded["workers"]
        stored = stored if stored and (goes_on or loader.persistent_workers) else None
        self._team = _Team(loader, [rank, torch_rank_info().world_size], stored)
        self._team.turn *= goes_on
        self._arrived: dict[int, tuple[int, States | None]] = {}  # by place in the pass
        self._counts: list[int] = []  # by worker, of its batches that have arrived in this pass
        start = None if is_disabled() else WorkerStart(loader, [*self._team.generators])
        super().__init__(loader, start)

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        if not first_iter:
            self._progress, self._team.turn = self._begin_pass(), 0
        self._progress.workers, self._begun = self._team.stored, False
        super()._reset(loader, first_iter)

    def _next_index(self) -> Any:
        if not self._begun:  # the workers are idle, having made the batches that a `break` left
            self._begun = True
            self._arrived, self._counts = {}, [0] * self._num_workers
            if self._start is not None:
                self._team.generators = [*self._start.notes.latest]
                for waiting in self._start.notes.waiting:
                    waiting.clear()
            for _ in range(self._team.turn):
                next(self._worker_queue_idx_cycle)
        return next(self._sampler_iter)

    def _get_data(self) -> Any:
        place, batch = super()._get_data()  # type: ignore[no-untyped-call]
        if self._begun and type(batch) is not _IterableDatasetStopIteration:
            worker = self._task_info[place][0]
            self._counts[worker] += 1
            waiting = self._start.notes.waiting[worker] if self._start else None
            noted = waiting and waiting[0][0] == self._counts[worker]
            self._arrived[place] = worker, waiting.popleft()[1] if waiting and noted else None
        return place, batch

    def _process_data(self, *arguments: Any) -> Any:
        for place in [each for each in self._arrived if each not in self._task_info]:
            self._deliver(place)
        return super()._process_data(*arguments)  # type: ignore[no-untyped-call]

    def _deliver(self, place: int) -> None:
        worker, states = self._arrived.pop(place)
        self._team.turn = (worker + 1) % self._num_workers
        if states is not None:
            self._team.generators[worker] = states
        if self._dataset_kind:  # an iterable's places have gaps where its workers ended
            self._progress.cursor.step += 1
        else:
            self._progress.note_arrival(place)

    def _next_data(self) -> Any:
        try:
            return super()._next_data()  # type: ignore[no-untyped-call]
        except StopIteration:
            self._progress.ended = True
            raise
