"""Resuming a DataLoader: its order is drawn again as it was, and the batches that came are skipped.

Only indices are replayed. No data is loaded for them.
"""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from itertools import chain, islice, repeat
from typing import Any

import numpy as np
import torch

from batchloom import _core
from batchloom._sampler.lightning import epoch_that_lightning_begins
from batchloom._sampler.ranks import torch_rank_info
from batchloom._util.checks import checked_fields, integer, naming
from batchloom.torch._batch_sampler import BatchSampler, forget_abandoned_pass
from batchloom.torch._row_numbers import Rows

_VERSION = 1
_KEYS = ("version", "step", "batches", "rank", "world_size", "first_index", "origin")


class Progress:
    """Of a pass that cannot be resumed."""

    def __init__(self, cursor: _core.Cursor | None = None) -> None:
        self.cursor = cursor or _core.Cursor()
        self.cursor.step = 0

    def draws(self, draws: Iterator[Rows], batch_size: int) -> Iterator[Rows]:
        """What is left of the pass, as rows that are not yet cut into batches."""
        return draws


class PassProgress(Progress):
    """Of one that can. Its cursor counts the batches after those that were skipped."""

    def __init__(self, resume: "ResumeState", cursor: _core.Cursor | None = None) -> None:
        super().__init__(cursor)
        self.skipped = 0
        self.origin: dict[str, Any] | None = None  # what decided the order
        self.first_index: int | None = None  # to notice a sampler that cannot be replayed
        self._resume = resume

    def batches(self, iterator: Iterator[Any]) -> Iterator[Any]:
        """What is left of the pass."""
        index_batches = without_restart(iterator)

        def head() -> Iterator[Any]:
            with self._resume.redrawing(self):
                taken = list(islice(index_batches, 1))
                self._note(taken[0] if taken else None)
                if self.skipped:
                    taken = list(islice(index_batches, self.skipped - 1, self.skipped))
            yield from taken

        return chain(head(), index_batches)

    def draws(self, draws: Iterator[Rows], batch_size: int) -> Iterator[Rows]:
        with self._resume.redrawing(self):
            rows = next(draws)
            self._note(rows)
            skip = self.skipped * batch_size
            while 0 < len(rows) < skip:
                skip, rows = skip - len(rows), next(draws, rows[:0])
        yield rows[skip:]
        yield from draws

    def _note(self, indices: Any) -> None:
        first = indices[0] if isinstance(indices, (list, np.ndarray)) and len(indices) else None
        expected = self.first_index
        self.first_index = int(first) if isinstance(first, (int, np.integer)) else None
        if expected not in (None, self.first_index):
            warnings.warn(
                "the sampler has drawn another order than before the checkpoint, so this epoch "
                "will repeat some rows and miss others; give it state_dict() and load_state_dict()",
                stacklevel=2,
            )


class ResumeState:
    """A loader's state."""

    def __init__(self, index_sampler: Any, pickled: Mapping[str, Any] | None = None) -> None:
        self._index_sampler = index_sampler
        # From the batch sampler inwards, each once.
        chained: dict[int, Any] = {}
        sampler = index_sampler
        while sampler is not None and id(sampler) not in chained:
            chained[id(sampler)] = sampler
            sampler = getattr(sampler, "sampler", None)
        self._samplers = list(chained.values())
        self._restored: Mapping[str, Any] | None = None
        self.latest = progress = PassProgress(self)
        if pickled is not None:
            with naming("cannot unpickle this DataLoader"):
                checked_fields(pickled, _VERSION, ())
            self._restored, progress.origin = pickled["restored"], pickled["origin"]
            progress.skipped, progress.cursor.step = pickled["skipped"], pickled["step"]
            progress.first_index = pickled["first_index"]

    def portable(self) -> dict[str, Any]:
        """For a pickle, which holds the samplers too."""
        progress = self.latest
        return {
            "version": _VERSION,
            "restored": self._restored,
            "origin": None if progress.cursor.finished else progress.origin,
            "skipped": progress.skipped,
            "step": progress.cursor.step,
            "first_index": progress.first_index,
        }

    def __len__(self) -> int:
        return len(self._index_sampler)

    def __iter__(self) -> Iterator[Any]:
        """As the index sampler of torch's own iterators."""
        return self.latest.batches(iter(self._index_sampler))

    def begin_pass(self, cursor: _core.Cursor | None = None) -> PassProgress:
        """An iterator that is reset gives its cursor."""
        if self.latest.cursor.step:
            self._restored = None
        elif self._restored is not None and self.latest.skipped:  # a throwaway iterator has drawn
            self._restore_samplers(self._restored["origin"])
        self.latest = PassProgress(self, cursor)
        return self.latest

    @contextmanager
    def redrawing(self, progress: PassProgress) -> Iterator[None]:
        """Goes round a pass's first draw."""
        state = self._restored
        # After set_epoch with another epoch, the position no longer applies.
        if state is None or self._epochs() != [
            each["epoch"] for each in state["origin"]["samplers"]
        ]:
            progress.origin = self._origin()
            yield
            return
        progress.origin, progress.skipped = state["origin"], state["step"]
        progress.first_index = (
            state["first_index"] if state["rank"] == torch_rank_info().rank else None
        )
        self._restore_samplers(state["origin"])
        with torch.random.fork_rng(devices=[]):
            torch.set_rng_state(_decoded(state["origin"]["torch"]))
            yield

    def state_dict(self, batches: int | None) -> dict[str, Any]:
        progress = self.latest
        if self._restored is not None and not progress.cursor.step:
            return dict(self._restored)
        step = progress.skipped + progress.cursor.step
        under_way = (
            progress.origin is not None and 0 < step != batches and not progress.cursor.finished
        )
        return {
            "version": _VERSION,
            "step": step if under_way else 0,
            "batches": batches,
            **torch_rank_info()._asdict(),
            "first_index": progress.first_index if under_way else None,
            "origin": progress.origin if under_way else self._origin(),
        }

    def load_state_dict(self, stored: object, batches: int | None) -> None:
        with naming("cannot load this state"):
            state = checked_fields(stored, _VERSION, _KEYS)
            step = integer("step", state["step"])
            now = {"world_size": torch_rank_info().world_size, "batches": batches}
            for key, value in now.items():
                if step and state[key] != value:
                    raise ValueError(
                        f"it was saved in mid-epoch with {key} {state[key]}, which is now {value}"
                    )
            if batches is not None:
                integer("step", step, maximum=max(batches - 1, 0))
            try:
                torch.Generator().set_state(_decoded(state["origin"]["torch"]))
                if step or len(state["origin"]["samplers"]) == len(self._samplers):
                    self._restore_samplers(state["origin"])
            except (LookupError, AttributeError, RuntimeError) as error:
                raise ValueError(f"it is damaged, or for other samplers ({error!r})") from error
        self._restored = dict(state) if step else None
        self.latest = PassProgress(self)
        if (epoch := epoch_that_lightning_begins()) is not None:
            self._end_pass(epoch)

    def _end_pass(self, next_epoch: int) -> None:
        """Lightning ended the saved epoch there, as `limit_train_batches` makes it do."""
        if self._restored is not None:
            next(iter(self), None)  # so that the samplers' generators move on, as they had
        self._restored, self.latest = None, PassProgress(self)
        for sampler, epoch in zip(self._samplers, self._epochs(), strict=True):
            if epoch is not None:
                sampler.set_epoch(next_epoch)

    def _epochs(self) -> list[int | None]:
        epochs = (
            getattr(s, "epoch", None) if hasattr(s, "set_epoch") else None for s in self._samplers
        )
        return [int(epoch) if isinstance(epoch, (int, np.integer)) else None for epoch in epochs]

    def _origin(self) -> dict[str, Any]:
        # Ours is saved where the next pass will begin, which after a `break` is not its position.
        for sampler in self._samplers:
            if isinstance(sampler, BatchSampler):
                forget_abandoned_pass(sampler)
        entries = []
        for sampler, epoch in zip(self._samplers, self._epochs(), strict=True):
            generator = getattr(sampler, "generator", None)
            drawn = (
                _encoded(generator.get_state()) if isinstance(generator, torch.Generator) else None
            )
            stateful = hasattr(sampler, "state_dict") and hasattr(sampler, "load_state_dict")
            own = deepcopy(sampler.state_dict()) if stateful else None
            entries.append({"epoch": epoch, "generator": drawn, "state": own})
        return {"torch": _encoded(torch.get_rng_state()), "samplers": entries}

    def _restore_samplers(self, origin: Mapping[str, Any]) -> None:
        for sampler, entry in zip(self._samplers, origin["samplers"], strict=True):
            if entry["state"] is not None:
                sampler.load_state_dict(entry["state"])
            if entry["epoch"] is not None:
                sampler.set_epoch(entry["epoch"])
            if entry["generator"] is not None:
                sampler.generator.set_state(_decoded(entry["generator"]))


def without_restart(iterator: Iterator[Any]) -> Iterator[Any]:
    """Only next() may touch it: iter() restarts a sampler that is its own iterator."""
    return map(next, repeat(iterator))


def _encoded(state: torch.Tensor) -> str:
    return state.numpy().tobytes().hex()


def _decoded(text: str) -> torch.Tensor:
    return torch.frombuffer(bytearray.fromhex(text), dtype=torch.uint8)
