"""Programs that know nothing of batchloom, from start to exit, with and without `batchloom run`."""

import subprocess
import sys
import time
from importlib.util import find_spec
from itertools import cycle, islice
from pathlib import Path

import pytest
import torch

pytestmark = pytest.mark.unscaled

ROOT = Path(__file__).parents[2]
MNIST = [ROOT / "examples/plain_mnist.py", "--made-up=60000", "--epochs=2"]
TABULAR = ROOT / "tests/torch_face/programs/tabular_libraries.py"
LAUNCHERS = {"plain": [sys.executable], "ours": [sys.executable, "-m", "batchloom", "run"]}


@pytest.fixture
def compare(race, request, tmp_path):
    """Every run must print the same, and end on the same weights bit for bit."""

    def run(launcher, program):
        command = [*LAUNCHERS[launcher], *program, f"--save={tmp_path}/weights.pt"]
        start = time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - start
        assert done.returncode == 0, done.stderr
        assert ("C++ gather" in done.stderr) == (launcher == "ours"), done.stderr
        assert "own code" not in done.stderr
        return seconds, done.stdout, torch.load(tmp_path / "weights.pt")

    def in_turns(library, program, rounds=3):
        if not find_spec(library):
            pytest.skip(f"needs {library}")
        order = list(islice(cycle(["plain", "ours", "ours", "plain"]), 2 * race.rounds(rounds)))
        runs = race.measure(lambda: [run(launcher, program) for launcher in order])
        seconds = {launcher: [] for launcher in LAUNCHERS}
        for launcher, (taken, printed, weights) in zip(order, runs, strict=True):
            assert printed == runs[0][1]
            torch.testing.assert_close(weights, runs[0][2], rtol=0, atol=0)
            seconds[launcher].append(taken)
        race.note(program={"name": request.node.name.removeprefix("test_program_"), **seconds})

    return in_turns


def test_program_mnist(compare):
    compare("torchvision", MNIST)


def test_program_mnist_with_workers(compare):
    compare("torchvision", [*MNIST, "--workers=2"])


def test_program_imagenet(compare, reference, tmp_path):
    photos = sorted(reference.glob("data/images/coco/*/*/*.jpg"))
    for split, count in {"train": 1200, "val": 300}.items():
        for number, photo in enumerate(islice(cycle(photos), count)):
            path = tmp_path / f"{split}/{photo.stem}/{number}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(photo)
    compare("torchvision", [ROOT / "examples/plain_imagenet.py", tmp_path])


def test_program_forecast(compare):
    compare("torch", [ROOT / "examples/plain_forecast.py"])


def test_program_skorch(compare):
    compare("skorch", [TABULAR, "skorch", "--rows=50000", "--epochs=10"])


def test_program_tabnet(compare):
    """The model takes nearly all the time, so three runs would show only noise."""
    compare("pytorch_tabnet", [TABULAR, "tabnet", "--rows=50000", "--epochs=4"], rounds=7)
