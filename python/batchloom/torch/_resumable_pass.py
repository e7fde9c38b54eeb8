"""A pass of the drop-in. To resume, its order is drawn again and the batches that came are skipped.

Only indices are replayed. No data is loaded for them.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from inspect import isgeneratorfunction
from itertools import chain, islice, repeat
from typing import Any

import numpy as np

from batchloom import _core
from batchloom._workers import generators
from batchloom.torch._batch_sampler import BatchSampler, forget_abandoned_pass
from batchloom.torch._history import History
from batchloom.torch._progress import Progress
from batchloom.torch._row_numbers import Rows
from batchloom.torch._samplers import Samplers

State = Mapping[str, Any]


class ResumablePass(Progress):
    """Its cursor counts the batches after those that were skipped.

    Args:
        loaded: A state that no pass has gone on from yet.

    Attributes:
        origin: What decided the order, once that has been drawn.
        first_index: Of the whole pass, to notice a sampler that cannot be replayed.
        skipped, left_out: The batches that came before it: so many at first, and these later.
        workers: Gives the stored form of its workers' state, if it has workers.
    """

    def __init__(
        self,
        samplers: Samplers,
        history: History,
        loaded: State | None,
        cursor: _core.Cursor | None = None,
    ) -> None:
        super().__init__(cursor)
        self._samplers, self.loaded = samplers, loaded
        self.beginning = generators.fingerprint(samplers.libraries)
        self.fresh_seed = history.seed_for(self.beginning)
        self.resumed = False
        self.skipped = 0
        self.left_out: list[int] = []
        self.origin: dict[str, Any] | None = None
        self.first_index: int | None = None
        self.workers: Callable[[], dict[str, Any]] | None = None
        self._at_iter: dict[str, Any] | None = None
        self._early: set[int] = set()  # the places of batches that have overtaken another

    @property
    def step(self) -> int:
        """How many batches of the whole pass have come, with none missing between them."""
        return self._number(self.cursor.step - len(self._early))

    @property
    def ahead(self) -> list[int]:
        """The later ones that have come too, as under `in_order=False`."""
        come = [*self.left_out, *map(self._number, self._early)]
        return sorted(number for number in come if number > self.step)

    def goes_on(self) -> bool:
        """Whether it finishes an epoch. After `set_epoch` with another, it does not."""
        if self.loaded is None or not self.loaded["under_way"]:
            return False
        return self._samplers.epochs() == [e["epoch"] for e in self.loaded["origin"]["samplers"]]

    def starting(self) -> AbstractContextManager[None]:
        # An unbroken run would not be making an iterator here.
        persist = self.loaded is not None and (self.loaded["workers"] or {}).get("persistent")
        return self._samplers.drawing_nothing() if persist or self.goes_on() else nullcontext()

    def note_arrival(self, place: int) -> None:
        """Of the batch that the sampler gave at this place, for workers that keep no order."""
        missing = self.cursor.step - len(self._early)
        self.cursor.step += 1
        self._early.add(place)
        while missing in self._early:
            self._early.remove(missing)
            missing += 1

    def batches(self) -> Iterator[Any]:
        """The indices of what is left."""
        # Only next() may touch it: iter() restarts a sampler that is its own iterator.
        whole = map(next, repeat(self._iter()))

        def rest() -> Iterator[Iterator[Any]]:
            with self._first_draw():
                first = list(islice(whole, 1))
                self._note(first[0] if first else None)
                numbered = enumerate(chain(first, whole))
                left = (each for number, each in numbered if number not in self.left_out)
                head = list(islice(left, self.skipped, self.skipped + 1))
            yield iter(head)
            yield left if self.left_out else whole

        return chain.from_iterable(rest())

    def draws(
        self, draws: Iterator[Rows], batch_size: int, as_indices: Callable[[Rows], list[Any]]
    ) -> Iterator[Rows]:
        with self._first_draw():
            rows = next(draws)
            self._note(as_indices(rows[:1]))
            skip = self.skipped * batch_size
            while 0 < len(rows) < skip:
                skip, rows = skip - len(rows), next(draws, rows[:0])
            rows = rows[skip:]
            for number in reversed(self.left_out):
                end = (number - self.skipped + 1) * batch_size
                while len(rows) < end and (more := next(draws, None)) is not None:
                    rows = np.concatenate([rows, more])
                rows = np.delete(rows, slice(end - batch_size, end))
        yield rows
        yield from draws

    def _number(self, place: int) -> int:
        """In the whole pass, of the batch at this place among those that were left."""
        number = self.skipped + place
        for left_out in self.left_out:
            number += left_out <= number
        return number

    def _iter(self) -> Iterator[Any]:
        sampler: Iterable[Any] = self._samplers.outermost
        if self._samplers.plan or isgeneratorfunction(getattr(type(sampler), "__iter__", None)):
            return iter(sampler)
        # This one may draw its order at once, and not as its first batch is asked for.
        if self.loaded is not None and self.goes_on() and "at_iter" in self.loaded["origin"]:
            with self._samplers.replaying(self.loaded["origin"]["at_iter"]):
                return iter(sampler)
        with self._drawing_afresh():
            self._at_iter = self._samplers.origin()
            return iter(sampler)

    @contextmanager
    def _first_draw(self) -> Iterator[None]:
        if self.loaded is not None and self.goes_on():
            state, self.resumed = self.loaded, True
            self.origin, self.skipped = state["origin"], state["step"]
            self.left_out = sorted(state["ahead"])
            own = state["rank"] == self._samplers.rank() and self._samplers.plan is None
            self.first_index = state["first_index"] if own else None
            with self._samplers.replaying(state["origin"]):
                yield
            return
        with self._drawing_afresh():
            self.origin = next_origin(self._samplers)
            if self._at_iter is not None:
                self.origin["at_iter"] = self._at_iter
            yield

    @contextmanager
    def _drawing_afresh(self) -> Iterator[None]:
        if self.fresh_seed is None:
            yield
            return
        with generators.borrowing(self._samplers.libraries):
            generators.seed(self._samplers.libraries, self.fresh_seed)
            yield

    def _note(self, indices: Any) -> None:
        first = indices[0] if isinstance(indices, (list, np.ndarray)) and len(indices) else None
        expected = self.first_index
        self.first_index = int(first) if isinstance(first, (int, np.integer)) else None
        if expected not in (None, self.first_index):
            raise ValueError(
                "cannot go on from the loaded state: the sampler has drawn another order than "
                "before, so rows would be repeated and missed; give it state_dict() and "
                "load_state_dict()"
            )


def next_origin(samplers: Samplers) -> dict[str, Any]:
    """Of the next pass. After a `break`, that is not where a sampler of ours stands."""
    for sampler in samplers.chain:
        if isinstance(sampler, BatchSampler):
            forget_abandoned_pass(sampler)
    return samplers.origin()
