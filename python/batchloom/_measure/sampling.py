"""A thread that looks at the stacks of those that are making a batch.

It needs the GIL for that. Python takes the GIL from a thread only after the switch interval, 5 ms,
so nearly every look would fall on the next call that gives it up, however short that is. The
interval is therefore 25 µs during a batch that a look may fall on, unless other threads are busy,
which that would slow down.
"""

import _thread
import gc
import os
import random
import signal
import sys
from contextlib import suppress
from itertools import chain
from operator import methodcaller
from pathlib import Path
from time import perf_counter, sleep, thread_time
from types import FrameType
from typing import Any, NamedTuple

from batchloom._measure.stacks import spot_of, stack_of

# Seconds between two looks, and the share of a core past which there are fewer.
_FOR_STAGES, _FOR_LINES = (0.02, 0.005), (0.005, 0.01)
_PROMPT = 25e-6  # the switch interval during a stage; at less, a thread that waits for it spins
_ON_TIME = 3e-4  # seconds that a thread may take to wake
_IDLE_LOOKS = 100  # after which the thread ends
_STEPS = {  # by whether the collector is on
    True: (gc.disable, sys._current_frames, gc.enable),
    False: (gc.isenabled, sys._current_frames, gc.isenabled),
}


class Section(NamedTuple):
    """A stage that is running."""

    meter: Any
    stage: str
    start: float
    frame: FrameType  # its stack lies above this one


class _Sampler:
    def __init__(self) -> None:
        self._sections: dict[int, Section] = {}  # by thread, the innermost
        self._starts: dict[int, float] = {}  # by thread, of the outermost
        self._usual_interval: float | None = None  # while it is changed
        self._running = False
        self._due = 0.0  # when the next look is
        self._longest = 0.0  # seconds, of recent batches
        self._crowding = 0.0  # the share of recent looks at which another thread had moved
        self._places: dict[int, object] = {}
        os.register_at_fork(after_in_child=self._after_fork)

    def enter(self, section: Section) -> Section | None:
        """Gives the section that it interrupts, for `leave`."""
        thread = _thread.get_ident()
        outer = self._sections.get(thread)
        if outer is None:
            self._starts[thread] = section.start
        if outer is None and section.meter.runs_python:
            if not self._running:
                self._running = True
                with suppress(RuntimeError):  # at exit, or at a limit on threads
                    _thread.start_new_thread(self._watch, (section.meter.profile,))
            may_be_seen = not self._longest or self._due < section.start + 2 * self._longest
            if may_be_seen and self._usual_interval is None and self._crowding < 0.5:
                self._usual_interval = sys.getswitchinterval()
                sys.setswitchinterval(_PROMPT)
        self._sections[thread] = section
        return outer

    def leave(self, outer: Section | None) -> None:
        if outer is not None:
            self._sections[_thread.get_ident()] = outer
        elif section := self._sections.pop(_thread.get_ident(), None):
            self._longest = max(perf_counter() - section.start, 0.95 * self._longest)
            self._restore_interval()

    def _restore_interval(self) -> None:
        usual, self._usual_interval = self._usual_interval, None
        if usual is not None and sys.getswitchinterval() < 2 * _PROMPT:  # else the program set it
            sys.setswitchinterval(usual + 5e-7)  # Python rounds down to microseconds

    def _after_fork(self) -> None:
        self._sections, self._running = {}, False
        self._restore_interval()

    def _watch(self, profile: bool) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # they are the program's
        with suppress(OSError):  # or Linux would add 50 µs to each wait
            Path(f"/proc/{_thread.get_native_id()}/timerslack_ns").write_text("1")
        period, most_cost = _FOR_LINES if profile else _FOR_STAGES
        jitter = random.Random(os.getpid())  # so that it never keeps step with a loop
        idle, begun = 0, perf_counter()
        while idle < _IDLE_LOOKS:
            pause = max(period, begun + thread_time() / most_cost - perf_counter())
            delay = pause * jitter.uniform(0.5, 1.5)
            due = self._due = perf_counter() + delay
            sleep(delay)
            idle = 0 if self._sections and self._look(due, pause) else idle + 1
        self._running = False

    def _look(self, due: float, pause: float) -> bool:
        """Samples the stacks once, and returns whether it found a stage running."""
        frames, sections = _frames_of_others(), self._sections.copy()
        stacks = [stack_of(frames.get(thread), each.frame) for thread, each in sections.items()]
        places: dict[int, object] = {key: (id(at), at.f_lasti) for key, at in frames.items()}
        frames.clear()  # soon, since they keep the locals of calls that have returned
        for (thread, section), stack in zip(sections.items(), stacks, strict=True):
            # A look that was due before the batch began has waited for its first chance.
            if self._sections.get(thread) is section and self._starts[thread] < due + _ON_TIME:
                missed = (perf_counter() - due) / pause  # while a call held the GIL
                section.meter.spots[spot_of(section.stage, stack)] += 1 + missed
        moved = {key for key, place in places.items() if place != self._places.get(key, place)}
        crowded = len(moved | sections.keys()) > 1
        self._places, self._crowding = places, 0.8 * self._crowding + 0.2 * crowded
        if self._crowding >= 0.5:
            self._restore_interval()
        return bool(sections)


def _frames_of_others() -> dict[int, FrameType]:
    """Python 3.11 can deadlock if it collects garbage meanwhile (CPython issue 106883).

    No bytecode runs between the steps, so no other thread finds the collector off, or forks then.
    """
    call = methodcaller("__call__")
    steps = chain.from_iterable(map(_STEPS.__getitem__, map(call, [gc.isenabled])))
    frames: dict[int, FrameType] = list(map(call, steps))[1]
    del frames[_thread.get_ident()]  # which would be a cycle, and keep the others alive
    return frames


SAMPLER = _Sampler()
