"""examples/pretrain.py under torchrun, on the loopback interface."""

import re

import numpy as np
import pytest

from support import ROOT
from torchrun import torchrun

pytest.importorskip("torch")


def pretrain(ranks, folder, *options):
    """Whether it came to its end, and each step's number, lines and loss."""
    result = torchrun(ranks, ROOT / "examples/pretrain.py", folder, *options)
    steps = re.findall(r"step (\d+): lines (\w+), loss (\S+)", result.stdout)
    assert steps, result.stderr
    return result.returncode == 0, steps


def test_killed_and_resumed_on_one_rank_it_sees_the_lines_of_an_unbroken_run(tmp_path):
    ended, unbroken = pretrain(2, tmp_path / "whole", "--batch-size=4")
    survived, before = pretrain(2, tmp_path / "broken", "--batch-size=4", "--crash-at=13")
    resumed, after = pretrain(1, tmp_path / "broken", "--batch-size=8")
    assert (ended, survived, resumed, len(before), len(after)) == (True, False, True, 13, 27)
    assert [step[:2] for step in before + after] == [step[:2] for step in unbroken]
    assert len({lines for _, lines, _ in unbroken}) == 40
    losses = [[float(step[2]) for step in run] for run in (unbroken, before + after)]
    np.testing.assert_allclose(*losses, rtol=0.02)
    assert losses[0][-1] < 0.6 * losses[0][0]
