"""Programs that know nothing of batchloom, from start to exit, with and without `batchloom run`."""

import json
import subprocess
import sys
import time
from importlib.util import find_spec
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from reporting.tables import SLEEPING

pytestmark = pytest.mark.unscaled

ROOT = Path(__file__).parents[2]
MNIST = [ROOT / "examples/plain_mnist.py", "--made-up=60000", "--epochs=2"]
TABULAR = ROOT / "tests/torch_face/programs/tabular_libraries.py"
PROGRAMS = ROOT / "benchmarks/programs"
UNPROVEN = {"proven": False, "rounds": 2}
LAUNCHERS = {"plain": [sys.executable], "ours": [sys.executable, "-m", "batchloom", "run"]}


@pytest.fixture
def compare(race, request, tmp_path, monkeypatch):
    """Every run must print the same, and end on the same weights bit for bit."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "examples"), prepend=":")

    def run(launcher, program, proven):
        command = [*LAUNCHERS[launcher], *program, f"--save={tmp_path}/weights.pt"]
        start = time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - start
        assert done.returncode == 0, done.stderr
        ways = [way in done.stderr for way in ("C++ gathers", "own code")]
        assert ways == ([proven, not proven] if launcher == "ours" else [False] * 2), done.stderr
        return seconds, done.stdout, torch.load(tmp_path / "weights.pt")

    def in_turns(library, program, rounds=3, *, proven=True, sleep_ms=None):
        if not find_spec(library):
            pytest.skip(f"needs {library}")
        name = request.node.originalname.removeprefix("test_program_")
        if sleep_ms is not None:
            name, program = (
                f"{name}{SLEEPING}{sleep_ms} ms",
                [*program, f"--sleep={sleep_ms / 1e3}"],
            )
        order = list(islice(cycle(["plain", "ours", "ours", "plain"]), 2 * race.rounds(rounds)))
        runs = race.measure(lambda: [run(launcher, program, proven) for launcher in order])
        seconds = {launcher: [] for launcher in LAUNCHERS}
        for launcher, (taken, printed, weights) in zip(order, runs, strict=True):
            assert printed == runs[0][1]
            torch.testing.assert_close(weights, runs[0][2], rtol=0, atol=0)
            seconds[launcher].append(taken)
        race.note(program={"name": name, **seconds})

    return in_turns


def link_photos(reference, folder, count):
    """Gives the links. Each of COCO's photos has a class of its own."""
    photos, links = sorted(reference.glob("data/images/coco/*/*/*.jpg")), []
    for number, photo in enumerate(islice(cycle(photos), count)):
        links.append(path := folder / f"{photo.stem}/{number}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(photo)
    return links


def also_sleeping(milliseconds):
    """Runs a program as it is, and with a sleep for each step, of about a GPU's time for one."""
    return pytest.mark.parametrize("sleep_ms", [None, milliseconds], ids=["step", "sleep"])


def test_program_mnist(compare):
    compare("torchvision", MNIST)


def test_program_mnist_with_workers(compare):
    compare("torchvision", [*MNIST, "--workers=2"])


def test_program_imagenet(compare, reference, tmp_path):
    for split, count in {"train": 1200, "val": 300}.items():
        link_photos(reference, tmp_path / split, count)
    compare("torchvision", [ROOT / "examples/plain_imagenet.py", tmp_path])


def test_program_forecast(compare):
    compare("torch", [ROOT / "examples/plain_forecast.py"])


def test_program_skorch(compare):
    compare("skorch", [TABULAR, "skorch", "--rows=50000", "--epochs=10"])


def test_program_tabnet(compare):
    """The model takes nearly all the time, so three runs would show only noise."""
    compare("pytorch_tabnet", [TABULAR, "tabnet", "--rows=50000", "--epochs=4"], rounds=7)


@also_sleeping(20)
def test_program_detection(compare, reference, tmp_path, sleep_ms):
    rng, records = np.random.default_rng(0), []
    for path in link_photos(reference, tmp_path, 240):
        with Image.open(path) as image:
            corners = rng.uniform(0.1, 0.45, (rng.integers(1, 12), 2, 2)).cumsum(1) * image.size
        boxes, labels = corners.reshape(-1, 4).tolist(), rng.integers(4, size=len(corners)).tolist()
        records.append({"file": str(path), "boxes": boxes, "labels": labels})
    (tmp_path / "boxes.json").write_text(json.dumps(records))
    compare("torchvision", [PROGRAMS / "detection.py", tmp_path], sleep_ms=sleep_ms, **UNPROVEN)


@also_sleeping(10)
def test_program_volumes(compare, tmp_path, sleep_ms):
    rng = np.random.default_rng(0)
    for number in range(6):
        scan = rng.random((2, 128, 128, 128), np.float32)
        np.save(tmp_path / f"scan{number}.npy", scan)
        np.save(tmp_path / f"mask{number}.npy", (scan[0] > 0.7).astype(np.uint8))
    compare("torch", [PROGRAMS / "volumes.py", tmp_path], sleep_ms=sleep_ms, **UNPROVEN)


@also_sleeping(20)
def test_program_contrastive(compare, reference, tmp_path, sleep_ms):
    link_photos(reference, tmp_path, 240)
    compare("torchvision", [PROGRAMS / "contrastive.py", tmp_path], sleep_ms=sleep_ms, **UNPROVEN)


@also_sleeping(2)
def test_program_padded_text(compare, reference, sleep_ms):
    program = [PROGRAMS / "padded_text.py", reference / "data/text/shakespeare.txt", "--epochs=4"]
    compare("torch", program, sleep_ms=sleep_ms, **UNPROVEN)


@pytest.mark.parametrize("workers", [0, 2])
def test_cost_of_the_report(race, reference, workers):
    """On light samples and without a step, where it shows most."""
    program = [PROGRAMS / "timed_passes.py", reference / "data/text/shakespeare.txt", workers, 10]
    launchers = LAUNCHERS | {"profile": [*LAUNCHERS["ours"], "--profile"]}
    seconds = {name: [] for name in launchers}

    def in_turns():
        for name in [*launchers] * race.rounds(5):
            command = map(str, [*launchers[name], *program])
            seconds[name] += json.loads(subprocess.check_output([*command]))

    race.measure(in_turns)
    for name, what in {"ours": "batchloom run", "plain": "install()"}.items():
        cost = np.median(seconds["profile"]) / np.median(seconds[name])
        race.record(f"time of a pass under --profile, against {what}", cost, at_most=1.03, unit="x")
