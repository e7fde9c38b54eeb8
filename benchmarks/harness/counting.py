"""Counts what our contenders do for a batch. Unlike times, counts hold on a busy machine."""

import ctypes
import gc
import json
import os
import platform
import re
import sys
from collections import deque
from importlib.metadata import version
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import batchloom as bl
from batchloom import _core
from harness.race import OURS, Race
from harness.timing import on_cores

BASELINE = Path(__file__).with_name("baseline.json")
_PACKAGE = str(Path(bl.__file__).parent)
_MOST_BATCHES = 50
_TOLERANCE = 1.05


class Counts(Race):
    """Runs on one thread, so that nothing depends on timing.

    Args:
        callgrind: If the process runs under it, the folder with its output and `callgrind.so`.
        update: Whether to write the baseline, rather than compare with it.
    """

    def __init__(self, benchmark, workload, *, callgrind=None, update=False):
        super().__init__(benchmark)
        self._workload, self._callgrind, self._update = workload, callgrind, update
        self._baseline = json.loads(BASELINE.read_text())
        self._unjudged = None

    def run(self, builders, *, batches, **_timing_options):
        steps = min(max(batches // 8, 1), _MOST_BATCHES)
        for name, build in builders.items():
            if name.startswith(OURS):
                try:
                    with on_cores(1):
                        self._count(name, build(), steps)
                except ImportError:
                    self._info["contenders"][name] = None
        self.measure(lambda: None)
        if self._update:
            BASELINE.write_text(json.dumps(self._baseline, indent=1, sort_keys=True) + "\n")

    def sized(self, rows):
        return rows // 5

    def judge(self):
        super().judge()
        if self._unjudged:
            pytest.skip(self._unjudged)

    def _count(self, name, epoch, steps):
        _steady_state(epoch, steps)()  # so that the pools have met these batches

        consume = _steady_state(epoch, steps)
        before = _core.buffers_allocated()
        calls = _python_calls(consume)
        self.record(f"{name}: buffers allocated", _core.buffers_allocated() - before, at_most=0)
        self._compare_count(name, "Python calls", calls / steps, "Python calls")

        if self._callgrind:
            instructions = _instructions(_steady_state(epoch, steps), self._callgrind)
            self._compare_count(name, "instructions", instructions // steps, _toolchain())

    def _compare_count(self, name, what, count, section):
        key = f"{self._workload}: {name}"
        if self._update:
            self._baseline.setdefault(section, {})[key] = round(count, 2)
        if section not in self._baseline:
            self._unjudged = f"instructions are not judged: there is no baseline for {section}"
        elif key not in self._baseline[section]:
            pytest.fail(f"{BASELINE.name} lacks {key!r}; run `make baseline`", pytrace=False)
        else:
            most = self._baseline[section][key] * _TOLERANCE
            self.record(f"{name}: {what} a batch", count, at_most=most)


def _steady_state(epoch, steps):
    """Begins an epoch, the same one where a seed decides. Returns what takes `steps` more."""
    np.random.seed(0)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(0)
    batches = iter(epoch())
    held = deque(islice(batches, steps), maxlen=1)
    return lambda: held.extend(islice(batches, steps))


def _python_calls(function):
    """The calls that run our Python code, or that it makes."""
    calls = 0

    def profile(frame, event, _):
        nonlocal calls
        involved = {"call": (frame, frame.f_back), "c_call": (frame,)}.get(event, ())
        calls += any(each.f_code.co_filename.startswith(_PACKAGE) for each in involved)

    sys.setprofile(profile)
    try:
        function()
    finally:
        sys.setprofile(None)
    return calls


def _instructions(function, folder):
    requests = ctypes.CDLL(os.fspath(folder / "callgrind.so"))
    gc.disable()
    requests.start_counting()
    function()
    requests.stop_counting()
    gc.enable()
    (dump,) = folder.glob("callgrind.out.*")
    total = re.search(r"^totals: (\d+)", dump.read_text(), re.MULTILINE)[1]
    dump.unlink()
    return int(total)


def _toolchain():
    """All that decides the instructions, besides our source."""
    built = bl.build_config()
    libraries = [f"{name} {version(name).partition('+')[0]}" for name in ("numpy", "torch")]
    system = [platform.machine(), " ".join(platform.libc_ver())]
    python = f"Python {platform.python_version()}"
    return ", ".join([*system, built["compiler"], built["simd"], built["jpeg"], python, *libraries])
