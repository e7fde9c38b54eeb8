"""examples/pretrain.py on two nodes with a cache each, while one request in ten fails."""

from itertools import count
from pathlib import Path

import numpy as np
import pytest

import batchloom as bl
from support import ROOT
from torchrun import on_nodes

pytest.importorskip("torch")

TOKENS, SHARDS = 3000, 12


def shards_in(cache):
    return len(list(Path(cache).glob("*/entries/*/whole")))


def test_killed_and_resumed_on_one_node_it_has_seen_each_line_once(s3):
    ends = np.sort(np.random.default_rng(0).integers(TOKENS, size=150))
    tokens = bl.Ragged(np.arange(1, TOKENS + 1, dtype=np.uint16), [0, *ends, TOKENS])
    numbers = count(1)
    s3.proxy.fault = lambda *_: (
        ("503", "cut")[n % 20 > 0] if (n := next(numbers)) % 10 == 0 else None
    )
    bl.save(f"{s3.url}/corpus", {"tokens": tokens}, shard_bytes=7400 // SHARDS)
    shards, faults = len(s3.keys("manifest")), s3.proxy.faults
    command = [
        ROOT / "examples/pretrain.py",
        "run",
        "--data",
        1,
        f"{s3.url}/corpus",
        "--keep-lines",
    ]
    command += [f"--vocabulary={TOKENS + 1}", "--batch-size=2", "--window=2", "--steps=1000"]

    killed = on_nodes(1, *([*command, "--crash-at=14", "--cache", node] for node in "ab"))
    assert all(node.returncode for node in killed)
    assert len(list(Path("run").glob("lines-*"))) == 14, killed[0].stderr
    assert all(0 < shards_in(node) <= shards // 2 + 2 for node in "ab")

    (resumed,) = on_nodes(1, [*command, "--cache", "c"])
    assert resumed.returncode == 0, resumed.stderr
    assert resumed.stdout.startswith("step 14:")
    assert shards_in("c") < shards
    assert s3.proxy.faults > faults + 3

    seen = np.concatenate([np.load(path) for path in Path("run").glob("lines-*")])
    assert np.sort(seen[seen > 0]).tolist() == list(range(1, TOKENS + 1))
    assert len(seen) == -(-TOKENS // 32)
