"""The drop-in's `state_dict`. docs/reference/formats.md has its stored form."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch

from batchloom import _core
from batchloom._lightning import epoch_that_lightning_begins
from batchloom._sampler.ranks import torch_rank_info
from batchloom._stored import migrate
from batchloom._util.checks import checked_fields, flag, integer, naming
from batchloom._workers import generators
from batchloom.torch._history import History
from batchloom.torch._resumable_pass import ResumablePass, State
from batchloom.torch._samplers import Samplers

_VERSION = 2
_KEYS = (
    *("step", "batches", "rank", "world_size", "first_index", "origin"),
    *("under_way", "ahead", "digest", "workers", "history"),
)


class ResumeState:
    """A loader's position. It is also the index sampler of the loader's iterators."""

    def __init__(self, pickled: Mapping[str, Any] | None = None) -> None:
        self.samplers, self._history = Samplers(), History()
        self._loaded: State | None = None  # until a pass has gone on from it
        self._counted = False  # whether the history has the latest pass
        self.latest = ResumablePass(self.samplers)
        if pickled is not None:
            with naming("cannot unpickle this DataLoader"):
                self._unpickle(migrate.pickled_data_loader(checked_fields(pickled, _VERSION, ())))

    @property
    def outermost(self) -> Any:
        """The sampler whose batches it passes on."""
        return self.samplers.outermost

    def __len__(self) -> int:
        return len(self.outermost)

    def __iter__(self) -> Iterator[Any]:
        return self.latest.batches()

    def has_workers_to_restore(self) -> bool:
        self._settle()
        return self._loaded is not None and self._loaded["workers"] is not None

    def begin_pass(self, cursor: _core.Cursor | None = None) -> ResumablePass:
        self._settle()
        if self._loaded is not None and self.latest.resumed:  # a throwaway iterator has drawn
            self.samplers.restore(self._loaded["origin"])
        self.latest = ResumablePass(self.samplers, self._history, self._loaded, cursor)
        self._counted = False
        return self.latest

    def state_dict(self, batches: int | None) -> dict[str, Any]:
        self._settle()
        if self._loaded is not None and self._loaded["under_way"]:
            return dict(self._loaded)
        latest, plan = self.latest, self.samplers.plan
        ended = latest.ended or latest.cursor.finished or latest.step == batches
        in_order = not (latest.ahead or latest.left_out)
        if plan is not None and in_order and latest.cursor.step and not latest.ended:
            origin, step = self.samplers.origin(), 0  # from which it can go on at any world size
            under_way = bool(origin["samplers"][0]["state"]["step"])
        elif latest.origin is not None and not ended:
            origin, step, under_way = latest.origin, latest.step, True
        else:
            origin, step, under_way = self.samplers.next_origin(), 0, False
        workers = latest.workers() if latest.workers else self._loaded and self._loaded["workers"]
        history = self._history
        if under_way and latest.beginning and not self._counted:  # workers have drawn for it
            history = History(history.stored())
            history.add(latest.beginning)
        return {
            "version": _VERSION,
            "under_way": under_way,
            "step": step,
            "ahead": latest.ahead if under_way else [],
            "batches": batches,
            "rank": self.samplers.rank(),
            "world_size": torch_rank_info().world_size,
            "first_index": latest.first_index if under_way else None,
            "digest": latest.digest if step else None,
            "origin": origin,
            "workers": workers if workers and (under_way or workers["persistent"]) else None,
            "history": history.stored(),
        }

    def load_state_dict(self, stored: object, batches: int | None, *, iterable: bool) -> None:
        next_epoch = epoch_that_lightning_begins()
        with naming("cannot load this state"):
            state = _checked(stored)
            if iterable and state["step"] and next_epoch is None:
                raise ValueError(
                    f"it was saved {state['step']} batches into an iterable dataset, which cannot "
                    "skip them; use torchdata's StatefulDataLoader, with batchloom.torch.install()"
                )
            if not iterable:
                _require_same_batches(state, batches)
            try:
                history = History(state["history"])
                self._restore(state)
            except (LookupError, AttributeError, RuntimeError) as error:
                raise ValueError(f"it is damaged, or for other samplers ({error!r})") from error
        self._loaded, self._history, self._counted = state, history, False
        self.latest = ResumablePass(self.samplers, loaded=state)
        if next_epoch is not None:
            self._end_pass(state, next_epoch, iterable=iterable)

    def portable(self) -> dict[str, Any]:
        """The position as plain values, for a pickle that holds the samplers too."""
        self._settle()
        latest = self.latest
        return {
            "version": _VERSION,
            "restored": self._loaded,
            "origin": None if latest.ended or latest.cursor.finished else latest.origin,
            "skipped": latest.step,
            "first_index": latest.first_index,
            "ahead": latest.ahead,
            "workers": latest.workers and latest.workers(),
            "history": self._history.stored(),
        }

    def _unpickle(self, pickled: Mapping[str, Any]) -> None:
        latest = self.latest
        self._loaded = _checked(pickled["restored"]) if pickled["restored"] else None
        self._history = History(pickled["history"])
        latest.origin, latest.first_index = pickled["origin"], pickled["first_index"]
        latest.skipped, latest.left_out = pickled["skipped"], pickled["ahead"]
        latest.resumed = self._loaded is not None and bool(pickled["skipped"])
        if (workers := pickled["workers"]) is not None:
            latest.workers = workers.copy

    def _settle(self) -> None:
        """Counts the latest pass once it has delivered a batch or ended, and so is no throwaway."""
        latest = self.latest
        if (latest.cursor.step or latest.ended or latest.cursor.finished) and not self._counted:
            self._loaded, self._counted = None, True
            if not latest.resumed:
                self._history.add(latest.beginning)

    def _restore(self, state: State) -> None:
        origin, workers = state["origin"], state["workers"]
        torch.Generator().set_state(generators.decode_torch(origin["torch"]))
        with generators.borrowing(generators.LIBRARIES):  # to find a damaged one now
            for each in workers["generators"] if workers else ():
                generators.restore(each)
        if state["under_way"] or len(origin["samplers"]) == len(self.samplers.chain):
            self.samplers.restore(origin)

    def _end_pass(self, state: State, next_epoch: int, *, iterable: bool) -> None:
        """Ends the saved epoch where Lightning did, as `limit_train_batches` makes it do."""
        if state["under_way"] and not iterable:
            next(iter(self), None)  # so that the samplers' generators move on, as they had
        workers = state["workers"] if state["workers"] and state["workers"]["persistent"] else None
        self._loaded = {**state, "under_way": False, "workers": workers}
        self.latest = ResumablePass(self.samplers)
        self.samplers.set_epoch(next_epoch)


def _checked(stored: object) -> State:
    state = migrate.data_loader_state(checked_fields(stored, _VERSION, ["version", "step"]))
    step, ahead = integer("step", state["step"]), checked_fields(state, _VERSION, _KEYS)["ahead"]
    if type(ahead) is not list or any(type(each) is not int or each <= step for each in ahead):
        raise ValueError(f"ahead must list batches after step {step}, not be {ahead!r:.60}")
    if not flag("under_way", state["under_way"]) and (step or ahead):
        raise ValueError(f"it is at step {step} of a pass that is not under way")
    return {**state, "ahead": sorted(set(ahead))}


def _require_same_batches(state: State, batches: int | None) -> None:
    """Skipping so many batches is right only while they are the same ones."""
    now = {"world_size": torch_rank_info().world_size, "batches": batches}
    for key, value in now.items():
        if (state["step"] or state["ahead"]) and state[key] != value:
            raise ValueError(
                f"it was saved in mid-epoch with {key} {state[key]}, which is now {value}"
            )
    for step in (state["step"], *state["ahead"]) if batches is not None else ():
        integer("step", step, maximum=max((batches or 0) - 1, 0))
