"""Inside one of torch's workers. Its loop stays; how it makes and sends a batch is ours."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch._utils import ExceptionWrapper
from torch.utils.data import IterableDataset, _DatasetKind, get_worker_info

from batchloom._measure.meter import Meter
from batchloom._workers import generators
from batchloom._workers.generators import States
from batchloom._workers.outbox import Outbox, Parcel
from batchloom.torch._check import Expected, Witness
from batchloom.torch._fast_path import FastPath, Job
from batchloom.torch._fetchers import Fetcher, IterableFetcher, MapFetcher, is_torchs

_BATCHES_IN_PARENT = 3  # of one worker's: being pinned, in use, and still referred to


class Orders(NamedTuple):
    """What a parent tells all its workers."""

    inbox: int
    workers: int
    prefetch_factor: int
    check: int  # batches of each pass, among all workers
    # If the loader can resume: by worker, the generators to start with. They are then reported.
    generators: Sequence[States] | None
    may_prove: bool  # false if the parent has looked at the very same dataset in vain
    meter: Meter | None


class Receipt(NamedTuple):
    """What a worker tells its parent beside a batch."""

    worker: int
    batches: int  # that it has made in this pass, with this one
    explanation: str | None  # if it is new
    expected: Expected | None
    generators: States  # those that have moved since the last note


class Worker:
    def __init__(self, number: int, orders: Orders, path: FastPath) -> None:
        self._number, self._orders, self._path = number, orders, path
        path.meter = orders.meter
        if path.meter is not None:
            path.meter.begin_in_worker(getattr(get_worker_info(), "dataset", None))
        kept = orders.prefetch_factor + _BATCHES_IN_PARENT
        self._outbox = Outbox(orders.inbox, kept, meter=path.meter)
        self._explained: str | None = None
        self._count = 0
        self._generators: generators.Tracker | None = None
        if orders.generators is not None:
            generators.restore(orders.generators[number])
            self._generators = generators.Tracker()

    def take_over(self) -> None:
        """Has torch's loop make our fetchers. Call it after the user's `worker_init_fn`."""
        torchs: Callable[..., Any] = _DatasetKind.create_fetcher

        def create_fetcher(*arguments: Any) -> Any:
            fetcher = torchs(*arguments)
            # A dataset may run a loader of its own, whose batches stay in this process.
            ours = sys._getframe(1).f_code.co_name == "_worker_loop" and is_torchs(fetcher)
            return self._fetcher(fetcher) if ours else fetcher

        self._outbox.serve_this_process()
        _DatasetKind.create_fetcher = staticmethod(create_fetcher)  # type: ignore[method-assign]

    def parcel(self, fetcher: Fetcher, witness: Witness, indices: Any) -> Parcel:
        expected: Expected | None = None

        def make() -> Any:
            nonlocal expected
            if not witness.left:
                return fetcher.make(indices)
            batch, expected = witness.watch(fetcher, indices)
            return batch

        try:
            parcel = self._outbox.pack(make)
        except Exception as error:
            ends = isinstance(error, StopIteration) and isinstance(fetcher, IterableFetcher)
            if ends or self._generators is None:
                raise
            # As torch would send it, but with a note of what the failed batch has drawn.
            failure = ExceptionWrapper(where=f"in DataLoader worker process {self._number}")  # type: ignore[no-untyped-call]
            parcel, expected = self._outbox.pack(lambda: failure), None
        parcel.note = self._note(expected)
        return parcel

    def _fetcher(self, torchs: Any) -> Fetcher:
        job = Job(torchs.dataset, torchs.collate_fn, torchs.auto_collation, in_worker=True)
        path, orders = self._path, self._orders
        fetcher: _Sending
        if isinstance(job.dataset, IterableDataset):
            fetcher = _SendingIterable(path, job, torchs)
        else:
            proof = path.proof_for_a_pass(job) if orders.may_prove else None
            fetcher = _SendingMap(path, job, proof)
        fetcher.worker, self._count = self, 0
        fetcher.witness = Witness(len(range(self._number, orders.check, orders.workers)))
        fetcher.explain()
        return fetcher

    def _note(self, expected: Expected | None) -> Receipt | None:
        explanation = None if self._path.explanation is self._explained else self._path.explanation
        self._explained, self._count = self._path.explanation, self._count + 1
        moved = self._generators.moved() if self._generators else {}
        if explanation is None and expected is None and not moved:
            return None
        return Receipt(self._number, self._count, explanation, expected, moved)


class _Sending(Fetcher):
    worker: Worker
    witness: Witness

    def fetch(self, indices: Any) -> Parcel:
        return self.worker.parcel(self, self.witness, indices)


class _SendingIterable(_Sending, IterableFetcher):  # type: ignore[misc]
    pass


class _SendingMap(_Sending, MapFetcher):  # type: ignore[misc]
    pass
