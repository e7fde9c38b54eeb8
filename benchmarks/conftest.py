import numpy as np
import pytest

from originals import reference_folder
from race import Race
from report import summary

_finished = {}


def pytest_addoption(parser):
    parser.addoption("--scale", type=int, default=1, help="multiply each workload's size")
    parser.addoption("--threads", type=int, help="for the native loader")
    parser.addoption("--brief", action="store_true", help="only the peers that targets name")


@pytest.fixture
def race(benchmark, request):
    _finished[request.node.name] = benchmark.extra_info
    return Race(benchmark, request.config.option)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    result = yield
    if "race" in item.funcargs:
        item.funcargs["race"].judge()
    return result


def pytest_terminal_summary(terminalreporter):
    if _finished:
        terminalreporter.write_line(summary(_finished))


@pytest.fixture(scope="session")
def reference():
    return reference_folder()


@pytest.fixture(scope="session")
def ami_lengths(reference):
    return np.loadtxt(reference / "data/speech/ami.utt2num_frames", np.int64, usecols=1)
