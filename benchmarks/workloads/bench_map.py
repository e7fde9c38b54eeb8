"""Rows that Python makes: `Map`, beside torch's DataLoader, Grain and the bare calls."""

import statistics
import sys
import time
from collections import deque
from functools import partial

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils import data

import batchloom as bl
from harness.race import OURS
from peers.workers import WORKERS, grain_processes

pytestmark = [
    pytest.mark.unscaled,
    pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's clocks and memory figures"),
]

TORCH, GRAIN, BARE = "torch DataLoader", "Grain, 2 processes", "bare calls"
BATCH_SIZE = 32


class Clips:
    """Features in .npy files, which an epoch reads several times each, in one order for all."""

    def __init__(self, folder, lengths, width, batches):
        paths = [folder / f"{number}.npy" for number in range(len(lengths))]
        for path, length in zip(paths, lengths, strict=True):
            np.save(path, np.random.default_rng(length).random((length, width), np.float32))
        files = np.arange(batches * BATCH_SIZE) % len(paths)
        self.paths, self.lengths = [paths[each] for each in files], lengths[files]

    def __getitem__(self, row):
        return torch.from_numpy(np.load(self.paths[row]))

    def order(self):
        loader = bl.Loader({"row": range(len(self.paths))}, bl.Shuffled(BATCH_SIZE))
        return [batch["row"].tolist() for batch in loader]

    def batch(self, rows):
        return pad([self[row] for row in rows])


def pad(rows):
    lengths = torch.tensor([len(row) for row in rows])
    return {"data": pad_sequence(rows, batch_first=True), "data_lengths": lengths}


def load(path, rng):
    return np.load(path)


def mapped(clips):
    column = bl.Map(clips.paths, load, lengths=clips.lengths)
    return bl.Loader(column, bl.Shuffled(BATCH_SIZE), workers=WORKERS, to="torch").__iter__


def data_loader(clips):
    options = {"num_workers": WORKERS, "persistent_workers": True}
    return data.DataLoader(clips, batch_sampler=clips.order(), collate_fn=pad, **options).__iter__


def bare_calls(clips):
    """The limit: every file is loaded and dropped."""
    order = [[clips.paths[row] for row in rows] for rows in clips.order()]
    return lambda: (list(deque(map(np.load, paths), maxlen=0)) for paths in order)


@pytest.mark.parametrize("batches", [100, 900], ids=["short_epochs", "long_epochs"])
def test_map_np_load(race, tmp_path, batches):
    """Log-mel features of 2 to 16 s. Our workers start anew each epoch, and the peers' stay.

    A long epoch has as many clips as LibriSpeech's 100 hours.
    """
    lengths, epochs = np.random.default_rng(0).integers(200, 1600, 256), {}
    clips = Clips(tmp_path, lengths, 80, batches)

    def check(name, digests):
        epochs[name] = digests
        assert len(digests) == batches, name
        assert name == BARE or digests == epochs[TORCH], name

    builders = {TORCH: data_loader, OURS: mapped, GRAIN: grain_processes}
    results = race.run_apart(
        {name: partial(build, clips) for name, build in builders.items()},
        check=check,
        rounds=race.rounds(3),
        unnamed={BARE: partial(bare_calls, clips)},
    )

    def gain(key, peer):
        return results[peer] and results[peer][key] / results[OURS][key]

    race.record(f"gain in CPU time, over {TORCH}", gain("cpu_seconds", TORCH), at_least=5, unit="x")
    race.record(f"gain in CPU time, over {GRAIN}", gain("cpu_seconds", GRAIN), at_least=1, unit="x")
    race.record(f"gain in time, over {GRAIN}", gain("seconds", GRAIN), at_least=1, unit="x")


def test_map_trivial_rows(race):
    """With torch imported, so that all three global generators are seeded for each row."""
    items, rng = list(np.ones((200 * BATCH_SIZE, 8), np.float32)), np.random.default_rng(0)

    def row(item, rng):
        return {"x": item, "y": 1}

    def seconds(count_rows):
        start = time.process_time()
        assert count_rows() == len(items)
        return time.process_time() - start

    def extra_seconds():
        ours = seconds(lambda: sum(len(batch["x"]) for batch in loader))
        return ours - seconds(lambda: len([row(item, rng) for item in items]))

    loader = bl.Loader(bl.Map(items, row), bl.Shuffled(BATCH_SIZE), to="torch")
    extra = race.measure(lambda: statistics.median(extra_seconds() for _ in range(7)))
    race.record(
        f"CPU time a row, beyond the {BARE}", 1e6 * extra / len(items), at_most=30, unit=" µs"
    )
