from pathlib import Path

import numpy as np
import pytest

from harness.counting import Counts
from harness.race import Checks, Race
from harness.timing import on_cores
from originals import reference_folder
from reporting.tables import plain_text

_finished = {}


def pytest_addoption(parser):
    add = parser.getgroup("batchloom").addoption
    add("--scale", type=int, default=1, help="multiply each workload's size; implies --brief")
    add("--brief", action="store_true", help="three turns, and only the peers that targets name")
    add("--gate", action="store_true", help="brief, and fail only far below a timed target")
    add("--check", action="store_true", help="only see that every contender does its work")
    add("--count", action="store_true", help="count allocations and calls instead of timing")
    add("--callgrind", type=Path, help="count instructions too, as `make gate` sets it up")
    add("--update-baseline", action="store_true", help="write the counts to baseline.json")


@pytest.fixture
def race(benchmark, request):
    options, workload = request.config.option, request.node.name.removeprefix("test_")
    _finished[workload] = benchmark.extra_info
    if options.count:
        return Counts(
            benchmark, workload, callgrind=options.callgrind, update=options.update_baseline
        )
    if options.check:
        return Checks(benchmark)
    return Race(benchmark, scale=options.scale, brief=options.brief, gate=options.gate)


@pytest.fixture
def one_core():
    """Confines a workload to one core, so that its time is CPU time."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with on_cores(1):
        yield
    torch.set_num_threads(threads)


@pytest.fixture(autouse=True)
def _bytecode_is_kept(monkeypatch):
    """Or a program that is timed would compile its libraries at every start."""
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    result = yield
    if "race" in item.funcargs:
        item.funcargs["race"].judge()
    return result


def pytest_terminal_summary(terminalreporter):
    if _finished:
        terminalreporter.write_line(plain_text(_finished))


@pytest.fixture(scope="session")
def reference():
    return reference_folder()


@pytest.fixture(scope="session")
def ami_lengths(reference):
    return np.loadtxt(reference / "data/speech/ami.utt2num_frames", np.int64, usecols=1)
