"""Real processes under torchrun, on the loopback interface."""

import importlib.util
import json
import multiprocessing
import re

import numpy as np
import pytest

import batchloom as bl
from running import RUN
from support import ROOT, epoch_rows
from torchrun import torchrun

torch = pytest.importorskip("torch")
EVERY_ROW = list(range(48))


def run_under(framework, folder):
    if importlib.util.find_spec(framework) is None:
        pytest.skip(f"needs {framework}")
    result = torchrun(2, ROOT / "tests/torch_face/programs/under_frameworks.py", framework, folder)
    assert result.returncode == 0, result.stderr
    return [json.loads((folder / f"rank{rank}.json").read_text()) for rank in (0, 1)]


@pytest.fixture(scope="module")
def lightning(tmp_path_factory):
    return run_under("lightning", tmp_path_factory.mktemp("lightning"))


@pytest.fixture(scope="module")
def accelerate(tmp_path_factory):
    return run_under("accelerate", tmp_path_factory.mktemp("accelerate"))


def assert_sharded_once_and_reshuffled(ranks, name):
    epochs = [
        ranks[0][f"{name}/fit {epoch}"] + ranks[1][f"{name}/fit {epoch}"] for epoch in range(3)
    ]
    assert [sorted(rows) for rows in epochs] == [EVERY_ROW] * 3
    assert len(set(map(tuple, epochs))) == 3


@pytest.mark.parametrize(
    "name",
    [
        "Loader",
        "DataLoader",
        "DataLoader with workers",
        "DataLoader on torch's path",
        "BatchSampler",
    ],
)
def test_lightning(lightning, name):
    assert_sharded_once_and_reshuffled(lightning, name)
    for stage in ("validate", "predict"):
        assert (
            sorted(lightning[0][f"{name}/{stage}"] + lightning[1][f"{name}/{stage}"]) == EVERY_ROW
        )
    for rank in lightning:
        whole, rest = rank[f"{name}/fit 1"], rank[f"{name} resumed/fit 1"]
        assert 0 < len(rest) < len(whole)
        assert name == "BatchSampler" or len(rest) == len(whole) - 8
        assert rest == whole[-len(rest) :]
        assert rank[f"{name} resumed/fit 2"] == rank[f"{name}/fit 2"]
        assert rank[f"{name}/path"].startswith("C++") == (
            name != "Loader" and "torch's" not in name
        )


def test_lightning_finishes_an_epoch_on_another_world_size(lightning):
    taken = [row for rank in lightning for row in rank["Loader/fit 0"][:8]]
    assert sorted(taken + lightning[0]["resized/fit 0"]) == EVERY_ROW


@pytest.mark.parametrize("name", ["Loader", "DataLoader", "as_stock", "BatchSampler", "buckets"])
def test_accelerate(accelerate, name):
    assert_sharded_once_and_reshuffled(accelerate, name)
    assert accelerate[0]["as_stock/path"]


def test_a_length_taken_before_the_ranks_were_known_is_not_silently_wrong(accelerate):
    assert accelerate[0]["warnings"][0].startswith(
        "len() was taken at world size 1, but it is now 2"
    )


def test_killed_on_two_ranks_and_resumed_on_three(tmp_path):
    command = [ROOT / "examples/distributed.py", tmp_path / "run.pt"]
    assert "SIGKILL" in torchrun(2, *command, "--crash-at=7").stderr
    assert torch.load(tmp_path / "run.pt")["visits"].sum() == 7 * 2 * 32
    assert "each row was seen 1 to 1 times" in torchrun(3, *command).stdout


def test_a_loader_travels_to_a_spawned_process(tmp_path):
    bl.save(tmp_path, {"x": np.arange(50)})
    loader = bl.Loader(bl.load(tmp_path), bl.Shuffled(8))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(epoch_rows, [loader]) == epoch_rows(loader)


def test_install_reaches_the_loaders_that_both_frameworks_make():
    if not all(map(importlib.util.find_spec, ["lightning", "accelerate"])):
        pytest.skip("needs lightning and accelerate")
    result = torchrun(2, ROOT / "tests/torch_face/programs/unchanged_under_frameworks.py")
    assert result.returncode == 0, result.stderr
    assert result.stdout.count(" batches") == 2


def test_batchloom_run_under_torchrun_and_around_it(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(
        "import sys, torch\n"
        "assert sys.argv[1:] == ['--size', '3'] and sys.stdout.write_through\n"
        "list(torch.utils.data.DataLoader(torch.arange(6), 3))\n"
    )
    inside = torchrun(2, *RUN, script, "--size", 3)
    around = torchrun(2, script, "--size", 3, under=RUN)
    for result in (inside, around):
        assert result.returncode == 0, result.stderr
        assert sorted(re.findall(r"batchloom run.*?:", result.stderr)) == [
            f"batchloom run, rank {rank}:" for rank in (0, 1)
        ]
        assert (
            len(re.findall(r"train.py:3: .*\n.* 2 batches.*\n.*C\+\+ gather", result.stderr)) == 2
        )
