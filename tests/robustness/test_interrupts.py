"""Ctrl-C at every call, and every return, during set-up and the first batches."""

import gc
import os
import sys
from contextlib import contextmanager, suppress
from itertools import count, islice
from pathlib import Path

import numpy as np
import pytest

import batchloom as bl
from plan_cases import CASES
from support import snapshots

torch = pytest.importorskip("torch")
from batchloom.torch import DataLoader

PACKAGE = str(Path(bl.__file__).parent)
# Python reports an interrupt inside a finaliser or a closing generator, and goes on.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


@contextmanager
def interrupt_at(moment):
    """Raises KeyboardInterrupt once, at that event in our code. Yields a list that then has one."""
    events, fired, process = count(), [], os.getpid()  # a forked worker inherits the hook

    def profile(frame, event, _):
        ours = frame.f_code.co_filename.startswith(PACKAGE) and os.getpid() == process
        if ours and next(events) == moment:
            fired.append(event)
            raise KeyboardInterrupt  # which also ends the profiling

    sys.setprofile(profile)
    try:
        yield fired
    finally:
        sys.setprofile(None)


def at_every_moment(attempt, step=1):
    """Calls `attempt(guard)` until the guard's interrupt comes too late to land."""
    for moment in count(0, step):
        if not attempt(interrupt_at(moment)):
            assert moment > 20
            return


def retrying(function):
    try:
        return function()
    except KeyboardInterrupt:
        return function()


def new_tensor():
    # Large enough to be unmapped when it is freed, so that reading it then would crash.
    tensor = torch.empty(2**23 + 2**20)
    tensor[:4096] = torch.arange(4096)
    return tensor[:4096].view(64, 64)


@pytest.mark.parametrize("name", ["every-column", "packed", "lanes"])
def test_a_pass_goes_on_with_no_batch_lost_or_repeated(name):
    plan, data = CASES[name][:2]
    expected = snapshots(bl.Loader(data, plan))

    def attempt(guard):
        loader = bl.Loader(data, plan, threads=2)
        batches = iter(loader)
        with guard as fired:
            first = [retrying(batches.__next__) for _ in range(2)]
        assert (loader.epoch, loader.state_dict()["step"]) == (0, 2)
        assert snapshots(first) + snapshots(batches) == expected
        return fired

    at_every_moment(attempt)


def test_a_state_is_loaded_whole_or_not_at_all():
    plan, data = CASES["shuffled"][:2]
    saved = bl.Loader(data, plan)
    saved.set_epoch(3)
    next(iter(saved))
    either = [bl.Loader(data, plan).state_dict(), saved.state_dict()]

    def attempt(guard):
        loader = bl.Loader(data, plan)
        with guard as fired, suppress(KeyboardInterrupt):
            loader.load_state_dict(either[1])
        assert loader.state_dict() in either
        return fired

    at_every_moment(attempt)


@pytest.mark.parametrize(
    ("make", "first_value", "step"),
    [
        (lambda x: bl.Loader({"x": x}, bl.Sequential(16), to="torch", threads=2), "x", 1),
        (lambda x: DataLoader(torch.utils.data.TensorDataset(x), 16, num_workers=1), 0, 23),
        (lambda x: DataLoader(torch.utils.data.TensorDataset(x), 16), 0, 1),
    ],
    ids=["Loader", "DataLoader with workers", "DataLoader"],
)
def test_the_tensor_is_whole_and_the_next_pass_is_right(make, first_value, step):
    expected = np.arange(4096).reshape(64, 64)

    def attempt(guard):
        tensor, loader = new_tensor(), None
        with guard as fired, suppress(KeyboardInterrupt):
            loader = make(tensor)
            list(islice(loader, 2))
        gc.collect(0)
        np.testing.assert_array_equal(tensor, expected)
        batches = [batch[first_value] for batch in loader or make(tensor)]
        np.testing.assert_array_equal(torch.cat(batches), expected)
        return fired

    at_every_moment(attempt, step)  # each attempt with workers starts two processes
