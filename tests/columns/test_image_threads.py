"""Pillow runs on the loader's threads, which Python knows nothing of."""

import subprocess
import sys
import threading

import numpy as np
import pytest

import batchloom as bl
from pictures import Image, encoded, photo
from support import thread_setup

PRELUDE = """
import gc, os, signal, sys, threading, time
import batchloom as bl
from PIL import Image
files = [b"P5 1 1 255\\n\\0"] * 2000
def batches(threads):
    return iter(bl.Loader({"x": bl.Images(files, size=1)}, bl.Sequential(4), threads=threads))
def before_opening(action, real=Image.open):
    Image.open = lambda file: (action(), real(file))[1]
"""

PROGRAMS = {
    "exit": """
before_opening(lambda: time.sleep(0.01))
unfinished = batches(4)
next(unfinished)
""",
    "fork": """
before_opening(lambda: time.sleep(0.002))
unfinished = batches(4)
next(unfinished)
if os.fork() == 0:
    next(unfinished)
    sys.exit()
assert os.wait()[1] == 0
""",
    "collected on its own worker": """
gc.disable()
dropped, collected = threading.Event(), threading.Event()
before_opening(lambda: (dropped.wait(), gc.collect(), collected.set()) if armed else None)
armed = False
cycle = [batches(2)]
cycle.append(cycle)
next(cycle[0])
armed = True
del cycle
dropped.set()
collected.wait()
time.sleep(0.1)
""",
    "signals": """
for kind in (KeyboardInterrupt, TimeoutError):
    def handler(*_):
        raise kind
    signal.signal(signal.SIGUSR1, handler)
    signals = [signal.SIGUSR1]
    before_opening(lambda: signals and signal.raise_signal(signals.pop()))
    try:
        list(batches(1))
    except BaseException as error:
        assert kind in (type(error), type(error.__cause__)), error
    else:
        raise AssertionError("the signal was lost")
""",
}


@pytest.mark.parametrize(
    "name",
    [
        # ThreadSanitizer allows no new thread after such a fork.
        pytest.param(name, marks=[pytest.mark.uninstrumented] if name == "fork" else [])
        for name in PROGRAMS
    ],
)
def test_the_process_ends_well(name):
    program = PROGRAMS[name]
    command = [sys.executable, "-Wignore::DeprecationWarning", "-c", PRELUDE + program]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (ended.returncode, ended.stderr) == (0, "")


def test_other_formats_are_decoded_before_they_are_asked_for(monkeypatch):
    opened, real = threading.Semaphore(0), Image.open
    monkeypatch.setattr(Image, "open", lambda file: (opened.release(), real(file))[1])
    images = bl.Images([encoded(photo(8, 8), "PNG")] * 8, size=8)
    batches = iter(bl.Loader({"x": images}, bl.Sequential(2), threads=2))
    next(batches)
    assert all(opened.acquire(timeout=20) for _ in range(4))


@pytest.mark.parametrize("batch_size", [4, 64])
def test_decoding_takes_all_of_the_ranks_cores_and_copying_only_a_few(batch_size, monkeypatch):
    monkeypatch.setattr("batchloom._util.cores.available_threads", lambda: 64)
    files = bl.Images([encoded(photo(8, 8))] * 1024, size=224)
    copies = np.broadcast_to(np.float32(0), (1024, 3, 224, 224))
    decoding, copying = (
        thread_setup(bl.Loader({"x": column}, bl.Shuffled(batch_size)))
        for column in (files, copies)
    )
    assert (decoding.workers, copying.workers) == (63, 7)
    assert decoding.depth * batch_size >= 2 * 63
