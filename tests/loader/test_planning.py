"""Planning ahead, and planning that takes long: fork, exit, Ctrl-C, set_epoch and the terminal."""

import os
import pty
import signal
import sys
import threading
import time
from itertools import islice

import numpy as np
import pytest

import batchloom as bl
from batchloom import _core
from batchloom._sampler import progress, sampler
from plan_cases import CASES
from support import lengths_only, run_script, snapshots

SLOW = ["packed", "packed-split", "lanes", "lanes-stream", "budget", "weighted-once", "buckets"]
LARGE = """
import os, signal, time
def large(plan, rows=600_000):
    offsets = np.cumsum(np.random.RandomState(0).randint(1, 9, rows + 1))
    x = bl.Ragged(np.empty((offsets[-1], 0)), offsets)
    return bl.Loader({"x": x}, plan, index=True)
def late_batch(loader, epoch):
    loader.seek(epoch, len(loader) - 2)
    return next(iter(loader))["index"].tolist()
"""


@pytest.fixture
def planned_here(monkeypatch):
    """The epochs that the calling thread plans, when any number of rows counts as many."""
    numbers, epoch = [], _core.Epoch
    monkeypatch.setattr(sampler, "_MANY_ROWS", 0)
    monkeypatch.setattr(_core, "Epoch", lambda *given: numbers.append(given[2]) or epoch(*given))
    return numbers


def passes(name, **options):
    loader = bl.Loader(CASES[name].data, CASES[name].plan, rank=1, world_size=2, **options)
    found = [snapshots(loader), snapshots(islice(loader, 1)), snapshots(loader)]
    for epoch in 3, 9, 9, 10:
        loader.set_epoch(epoch)
        found.append(snapshots(islice(loader, 1)))
    loader.load_state_dict(loader.state_dict())
    return [*found, snapshots(loader), snapshots(loader)]


@pytest.mark.parametrize("name", SLOW)
def test_only_epochs_that_cannot_be_foreseen_are_waited_for(name, request):
    expected, planned_here = passes(name), request.getfixturevalue("planned_here")
    assert passes(name) == expected
    assert planned_here == [0, 9]


def test_static_epochs_are_planned_ahead_too(request):
    expected, planned_here = passes("buckets", static=True), request.getfixturevalue("planned_here")
    assert (passes("buckets", static=True), planned_here) == (expected, [0, 9])


def test_a_plan_whose_epochs_cost_nothing_starts_no_thread(planned_here):
    passes("shuffled")
    assert planned_here[:4] == [0, 1, 2, 3]


@pytest.mark.parametrize("options", [{}, {"num_batches": 25}])
def test_a_pass_that_was_indexed_ahead_has_the_same_lines(options):
    data = {"x": lengths_only(np.random.RandomState(0).randint(1, 9, 140_000))}
    running = bl.Loader(data, bl.Chunks(4, 4096, **options), index=True)
    for epoch in range(4):
        fresh = bl.Loader(data, bl.Chunks(4, 4096, **options), index=True, threads=1)
        fresh.seek(epoch, 5)
        assert snapshots(running)[5] == snapshots(islice(fresh, 1))[0]


@pytest.mark.uninstrumented  # ThreadSanitizer allows no new thread after such a fork
@pytest.mark.parametrize("plan", ["bl.Packed(8, 64)", "bl.Chunks(8, 64)"])
def test_a_fork_or_an_exit_may_come_while_planning_ahead(plan):
    script = f"""
loader = large({plan})
expected = late_batch(loader, 1)
late_batch(loader, 5), late_batch(loader, 0)
if (child := os.fork()) == 0:
    signal.alarm(100)
    same = late_batch(loader, 1) == expected
    del loader
    raise SystemExit(not same)
assert late_batch(loader, 1) == expected
assert os.waitpid(child, 0)[1] == 0
late_batch(loader, 7)
import ctypes
ctypes.pythonapi.Py_IncRef(ctypes.py_object(loader))  # so that it plans on through the exit
print("done")
"""
    assert run_script(LARGE + script) == "done\n"


class Interrupted(BaseException):
    pass


@pytest.mark.parametrize(("plan", "rows"), [(bl.Lanes(8, 4), 10**6), (bl.Chunks(8, 64), 8 * 10**6)])
def test_an_interrupted_pass_has_not_begun(plan, rows):
    data = {"x": lengths_only(np.arange(rows) % 7)}
    loader = bl.Loader(data, plan, index=True, threads=1)

    def interrupt(_, frame):
        is_planning = frame.f_code.co_name in ("_begin_epoch", "get")  # these call native planning
        # A signal that was on its way when the timer stopped must not interrupt a second time.
        if is_planning and signal.setitimer(signal.ITIMER_VIRTUAL, 0) != (0, 0):
            raise Interrupted

    previous = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        for epoch in 0, 1:  # the second is waited for, or planned here
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.001, 0.001)
            with pytest.raises(Interrupted):
                next(iter(loader))
            assert loader.epoch == 0
            first = snapshots(islice(loader, 1))
            assert loader.epoch == epoch
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    calm = bl.Loader(data, plan, index=True)
    calm.set_epoch(1)
    assert first == snapshots(islice(calm, 1))


def test_native_planning_reports_its_progress():
    loader = bl.Loader({"x": lengths_only(np.full(600_000, 3))}, bl.Chunks(8, 64))
    seen = _core.Progress()
    with seen:
        next(iter(loader))
    assert (seen.stage, round(seen.share, 2)) == ("shuffling", 0.87)


def test_progress_is_drawn_on_a_terminal_and_wiped(monkeypatch):
    screen, terminal = pty.openpty()
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    with os.fdopen(terminal, "w") as stderr, os.fdopen(screen, "rb", 0) as shown:
        monkeypatch.setattr(sys, "stderr", stderr)
        with progress.showing_progress("planning"):
            bl.Loader({"x": lengths_only(np.full(300_000, 3))}, bl.Chunks(8, 64))
            text = b""
            while b"reading the lengths 87%" not in text:
                text += shown.read(1000)
        stderr.write("end\n")
        while b"end" not in text:
            text += shown.read(1000)
        monkeypatch.undo()
    assert text.startswith(b"\rbatchloom: planning, ")
    assert text.endswith(b"    \rend\r\n")


def test_nothing_is_drawn_elsewhere(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    threads = threading.active_count()
    with progress.showing_progress("planning"):
        time.sleep(0.15)
        assert threading.active_count() == threads
    assert capsys.readouterr() == ("", "")
