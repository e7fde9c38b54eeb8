"""A pass of the drop-in. To resume, its order is drawn again and the batches that came are skipped.

Only indices are replayed. No data is loaded for them.
"""

import array
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from inspect import isgeneratorfunction
from itertools import chain, islice, repeat
from operator import index
from typing import Any

import numpy as np

from batchloom import _core
from batchloom._workers import generators
from batchloom.torch._bulk_draws import quick_batches
from batchloom.torch._fast_path import is_disabled
from batchloom.torch._history import History
from batchloom.torch._progress import Progress
from batchloom.torch._row_numbers import Rows
from batchloom.torch._samplers import Samplers

State = Mapping[str, Any]

_PRIME = 2**31 - 1


class ResumablePass(Progress):
    """The progress of a pass that can be resumed. Its cursor leaves skipped batches out.

    Args:
        loaded: A state that no pass has gone on from yet.

    Attributes:
        fresh_seeds: See `History`.
        skipped, left_out: The batches that came before it: so many at first, and these later.
        origin: What decided the order, once that has been drawn.
        first_index: Of the whole pass, to notice a sampler that cannot be replayed.
        workers: Gives the stored form of its workers' state, if it has workers.
    """

    def __init__(
        self,
        samplers: Samplers,
        history: History | None = None,
        loaded: State | None = None,
        cursor: _core.Cursor | None = None,
    ) -> None:
        super().__init__(cursor)
        self._samplers, self.loaded = samplers, loaded
        self.beginning = generators.fingerprints(samplers.libraries if history else ())
        self.fresh_seeds = history.fresh_seeds(self.beginning) if history else {}
        self.resumed = False
        self.skipped = 0
        self.left_out: list[int] = []
        self.origin: dict[str, Any] | None = None
        self.first_index: int | None = None
        self.workers: Callable[[], dict[str, Any]] | None = None
        self._at_iter: dict[str, Any] | None = None
        self._early: set[int] = set()  # the places of batches that have overtaken another
        self._digests = array.array("i", [0])  # of the indices, after each number of batches
        self._fresh_states: generators.States | None = None

    @property
    def step(self) -> int:
        """How many batches of the whole pass have come, with none missing between them."""
        return self._number(self.cursor.step - len(self._early))

    @property
    def ahead(self) -> list[int]:
        """The batches after `step` that have come too, as under `in_order=False`."""
        come = [*self.left_out, *map(self._number, self._early)]
        return sorted(number for number in come if number > self.step)

    @property
    def digest(self) -> int | None:
        """A digest of the indices of the batches before `step`, if a user's sampler gave them."""
        return self._digests[self.step] if 0 < self.step < len(self._digests) else None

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
        """Counts the batch that the sampler gave at this place. Workers may keep no order."""
        missing = self.cursor.step - len(self._early)
        self.cursor.step += 1
        self._early.add(place)
        while missing in self._early:
            self._early.remove(missing)
            missing += 1

    def batches(self) -> Iterator[Any]:
        """The indices of what is left."""
        # Only next() may touch it: iter() restarts a sampler that is its own iterator.
        whole: Iterator[Any] = map(next, repeat(self._iter()))
        if self._samplers.are_the_users:
            whole = map(self._digested, whole)

        def rest() -> Iterator[Iterator[Any]]:
            with self._first_draw():
                first = list(islice(whole, 1))
                self._note(first[0] if first else None)
                numbered = enumerate(chain(first, whole))
                left = (each for number, each in numbered if number not in self.left_out)
                head = list(islice(left, self.skipped, self.skipped + 1))
                if self._samplers.are_the_users:
                    self._require_as_stored("digest", self.digest)
            yield iter(head)
            later = left if self.left_out else whole
            fresh = self.fresh_seeds and self._samplers.are_the_users
            yield self._each_afresh(later) if fresh else later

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
        """The number in the whole pass of the batch at this place among those that were left."""
        number = self.skipped + place
        for left_out in self.left_out:
            number += left_out <= number
        return number

    def _iter(self) -> Iterator[Any]:
        sampler: Iterable[Any] = self._samplers.outermost
        if not is_disabled() and (quick := quick_batches(sampler)) is not None:
            return quick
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
            self.left_out = state["ahead"]
            with self._samplers.replaying(state["origin"]):
                yield
            return
        with self._drawing_afresh():
            self.origin = self._samplers.next_origin()
            if self._at_iter is not None:
                self.origin["at_iter"] = self._at_iter
            yield

    def _drawing_afresh(self) -> AbstractContextManager[None]:
        return self._with_fresh_generators() if self.fresh_seeds else nullcontext()

    @contextmanager
    def _with_fresh_generators(self) -> Iterator[None]:
        with generators.borrowing(self.fresh_seeds):
            if self._fresh_states is None:
                generators.seed(self.fresh_seeds)
            else:
                generators.restore(self._fresh_states)
            yield
            self._fresh_states = generators.states_of(self.fresh_seeds)

    def _each_afresh(self, batches: Iterator[Any]) -> Iterator[Any]:
        """Takes each batch under the fresh generators, for a sampler that may draw as it goes."""
        while True:
            with self._with_fresh_generators():
                taken = list(islice(batches, 1))
            if not taken:
                return
            yield taken[0]

    def _digested(self, indices: Any) -> Any:
        """Adds a batch to the digest. Two of its indices tell one order from another."""
        try:
            ends = index(indices[0]) + 65_537 * index(indices[-1])
        except (TypeError, LookupError):
            ends = _number_for(indices)
        self._digests.append((self._digests[-1] * 48_271 + ends) % _PRIME)
        return indices

    def _note(self, indices: Any) -> None:
        first = indices[0] if isinstance(indices, (list, np.ndarray)) and len(indices) else None
        self.first_index = int(first) if isinstance(first, (int, np.integer)) else None
        self._require_as_stored("first_index", self.first_index)

    def _require_as_stored(self, key: str, found: int | None) -> None:
        if self.loaded is None or not self.resumed or self._samplers.plan is not None:
            return
        if self.loaded["rank"] == self._samplers.rank() and self.loaded[key] not in (None, found):
            raise ValueError(
                "cannot go on from the loaded state: the sampler has drawn another order than "
                "before, so rows would be repeated and missed; give it state_dict() and "
                "load_state_dict(), for a generator of its own"
            )


def _number_for(indices: Any) -> int:
    """A number for the digest, from what is no sequence of integers: an index, a key, or keys."""
    first = indices[0] if isinstance(indices, (list, tuple)) and indices else indices
    if isinstance(first, str):
        return zlib.crc32(first.encode(errors="replace"))
    if isinstance(first, (list, tuple)) and first:
        return _number_for(first)
    try:
        return index(first)
    except TypeError:
        return 0
