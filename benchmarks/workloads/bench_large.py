"""Resume, many ranks, and data larger than memory."""

import json
import math
import os
import sys
import time
import timeit
from functools import partial
from importlib.util import find_spec
from itertools import islice

import numpy as np
import pytest

import batchloom as bl
from batchloom import _core
from batchloom.torch import BatchSampler
from harness.race import OURS, Target
from harness.timing import time_epoch
from harness.usage import private_memory
from support import lengths_only


def test_resume(race):
    """The first batch after a restart at 90% of 10^8 rows. One try each: theirs is slow."""
    rows, batch_size = 10**8 * race.scale, 1000 * race.scale

    def ours():
        return bl.Loader(
            {"x": np.broadcast_to(np.uint8(0), rows)}, bl.Shuffled(batch_size), index=True
        )

    def stateful():
        from torchdata.stateful_dataloader import StatefulDataLoader

        return StatefulDataLoader(
            Numbers(rows), batch_size, shuffle=True, collate_fn=lambda each: {"index": each}
        )

    def interrupted(make):
        loader = make()
        batches = iter(loader)
        next(islice(batches, rows * 9 // 10 // batch_size - 1, None))
        return loader.state_dict(), list(next(batches)["index"])

    def seconds_to_resume(make):
        state, expected = interrupted(make)
        start = time.perf_counter()
        loader = make()
        loader.load_state_dict(state)
        batch = next(iter(loader))
        seconds = time.perf_counter() - start
        assert list(batch["index"]) == expected
        return seconds

    seconds = race.measure(lambda: seconds_to_resume(ours))
    comparable = find_spec("torchdata") and race.scale == 1  # its list of rows would not fit
    ratio = seconds_to_resume(stateful) / seconds if comparable else None
    race.record("batchloom against StatefulDataLoader", ratio, at_least=100, unit="x")
    race.record("state", len(json.dumps(ours().state_dict())), at_most=1000, unit=" bytes")
    ratio = grains_seconds_to_resume(rows, batch_size) / seconds if find_spec("grain") else None
    race.record("batchloom against Grain", ratio, at_least=1, unit="x")


def grains_seconds_to_resume(rows, batch_size):
    """Its order too is a function of the position, so it has nothing to replay."""
    import grain

    def shuffled():
        return grain.MapDataset.range(rows).shuffle(seed=0).batch(batch_size)

    step = rows * 9 // 10 // batch_size
    expected, start = shuffled()[step], time.perf_counter()
    batches = iter(shuffled().to_iter_dataset(grain.ReadOptions(0, 0)))
    batches.set_state({"next_index": step})
    batch = next(batches)
    seconds = time.perf_counter() - start
    assert np.array_equal(batch, expected)
    return seconds


class Numbers:
    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return self.rows

    def __getitems__(self, indices):
        return indices


@pytest.mark.parametrize("world_size", [1000, 1024])
@pytest.mark.parametrize(
    "plan",
    [bl.Buckets(max_tokens=20_000, num_buckets=10), bl.Buckets(40, num_buckets=70)],
    ids=["tokens", "rows"],
)
def test_many_ranks(race, ami_lengths, plan, world_size):
    lengths = np.tile(ami_lengths, 100 * race.scale)
    sampler = BatchSampler(plan, lengths, rank=0, world_size=world_size)
    # Every rank works out the same shares, so one of them can be asked for each rank's share.
    epoch = race.measure(
        lambda: _core.Epoch(sampler._sampler.bound(world_size).native, ranks=world_size)
    )
    assert [epoch.rows(step, 0)[0] for step in range(epoch.steps)] == list(sampler)
    visits, costs = np.zeros(len(lengths), int), np.zeros((len(sampler), world_size))
    for step, rank in np.ndindex(costs.shape):
        rows, filler = epoch.rows(step, rank)
        visits[rows] += not filler
        costs[step, rank] = len(rows) * lengths[rows].max()
    assert (visits == 1).all()
    excess = (costs.max(axis=1) / costs.mean(axis=1)).mean() - 1
    race.record("a step's largest batch over its mean", 100 * excess, at_most=5, unit="%")


def test_lanes_on_many_ranks(race, ami_lengths):
    """A rank's step, once the epoch is planned."""
    data = {"x": lengths_only(np.tile(ami_lengths, 10 * race.scale))}

    def seconds(world_size):
        loader = bl.Loader(data, bl.Lanes(64, 20), rank=0, world_size=world_size, threads=1)
        batches = iter(loader)
        return min(timeit.repeat(batches.__next__, number=20, repeat=8))

    ratio = race.measure(lambda: seconds(1024)) / seconds(1)
    race.record("a step on 1,024 ranks against one alone", ratio, at_most=2, unit="x")


@pytest.mark.skipif(sys.platform != "linux", reason="drops the page cache as Linux does it")
def test_cold_file(race, tmp_path):
    """4 GiB of 512-byte rows, out of the page cache."""
    rows, batch_size, chunk = 2**23 * race.scale, 1024, 2**17
    numbers = (
        np.arange(first, first + chunk)[:, None].repeat(64, axis=1)
        for first in range(0, rows, chunk)
    )
    bl.save(tmp_path, ({"x": each} for each in numbers))
    (path,) = tmp_path.glob("*.npy")
    memory = []

    def forget():
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def shuffled(threads):
        forget()
        before = private_memory()
        loader = bl.Loader(bl.load(tmp_path), bl.Shuffled(batch_size, block=8192), threads=threads)
        for step, batch in enumerate(loader):
            if step == len(loader) - 99:
                memory.append(private_memory() - before)
            yield batch["x"]

    def in_order():
        forget()
        buffer = np.empty((batch_size, 64), np.int64)
        with path.open("rb", buffering=0) as file:
            file.seek(path.stat().st_size - rows * 512)
            while file.readinto(buffer):
                yield buffer

    def check(name, batches):
        assert all(
            (batch[:, 0] == batch[:, -1]).all() and len(set(batch[:, 0])) == batch_size
            for batch in batches
        ), name

    builders = {
        OURS: lambda: partial(shuffled, min(bl.build_config()["threads"], 8)),
        "reading in order": lambda: in_order,
    }
    race.run(
        builders,
        batches=rows // batch_size,
        batch_bytes=512 * batch_size,
        check=check,
        targets=[Target(0.5, "reading")],
        limits=["reading in order"],
        stopwatch=lambda epoch, batches, _: time_epoch(epoch, batches, math.inf),
        rounds=3 if race.scale == 1 else 1,
    )
    race.record("private memory", max(memory) / 1e6, at_most=200, unit=" MB")
    path.unlink()
