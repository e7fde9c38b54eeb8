"""`ByShard` under real torchruns on loopback."""

from pathlib import Path

import pytest

from torchrun import on_nodes

pytest.importorskip("torch")


def test_two_nodes_of_two_ranks_see_each_row_once():
    command = [Path(__file__).with_name("on_two_nodes.py")]
    for node in on_nodes(2, command, command):
        assert node.returncode == 0, node.stderr
