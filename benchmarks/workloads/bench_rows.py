"""Shuffled batches of plain arrays, to torch."""

import statistics
import time
from functools import partial
from itertools import starmap

import numpy as np
import pytest
import torch

import batchloom as bl
from batchloom.torch import DataLoader
from harness.race import OURS, Target
from harness.usage import private_memory
from peers import rows as row_peers
from workloads.data import SMALL, TABLE, WIDE, make_table, rows_checker, shuffled_batches

DROP_IN = "batchloom's DataLoader"


def run(race, workload, peers, targets, **options):
    rows, widths, batch_size = workload
    rows *= race.scale
    columns = make_table(rows, widths)

    def ours():
        return bl.Loader(columns, bl.Shuffled(batch_size), to="torch").__iter__

    race.run(
        {OURS: ours, **{name: partial(peer, columns, batch_size) for name, peer in peers.items()}},
        batches=-(-rows // batch_size),
        # With a stopwatch of its own, the time is not that of the copy.
        batch_bytes=None if "stopwatch" in options else 4 * sum(widths) * batch_size,
        check=rows_checker(rows, widths),
        targets=targets,
        **options,
    )


EVERYONE = {DROP_IN: partial(row_peers.data_loader, kind=DataLoader), **row_peers.PEERS}


@pytest.mark.gate
def test_small(race):
    targets = [Target(75, "torch"), Target(2, "by hand"), Target(50, "torch", DROP_IN)]
    run(race, SMALL, EVERYONE, targets)


@pytest.mark.gate
def test_table(race):
    targets = [Target(100, "torch"), Target(1.7, "by hand"), Target(50, "torch", DROP_IN)]
    run(race, TABLE, EVERYONE, targets)


@pytest.mark.gate
def test_wide(race):
    peers = {**EVERYONE, "sequential copy": row_peers.sequential_copy}
    targets = [Target(1.3, "by hand"), Target(0.6, "sequential copy")]
    run(race, WIDE, peers, targets, limits=["sequential copy"])


def time_in_next(epoch, batches, most_seconds):
    """As if every step took the median, while the caller computes for 2 ms between steps."""
    waits, iterator = [], iter(epoch())
    for _ in range(min(batches, int(most_seconds / 0.004))):
        start = time.perf_counter()
        _batch = next(iterator)
        waits.append(time.perf_counter() - start)
        while time.perf_counter() < start + waits[-1] + 0.002:
            pass
    return waits[0], statistics.median(waits) * batches


@pytest.mark.gate
def test_wait(race):
    run(
        race, (*TABLE[:2], 4096), row_peers.BY_HAND, [Target(20, "by hand")], stopwatch=time_in_next
    )


@pytest.mark.gate
def test_fallback(race):
    samples = [
        (row, row[:1])
        for row in torch.from_numpy(make_table(20_000 * race.scale, [16])["width 16"])
    ]
    kinds = {OURS: DataLoader, "torch DataLoader": torch.utils.data.DataLoader}
    race.run(
        {
            name: lambda kind=kind: kind(samples, 32, shuffle=True).__iter__
            for name, kind in kinds.items()
        },
        batches=len(samples) // 32,
        check=rows_checker(len(samples), [16, 1]),
        targets=[Target(1 / 1.03, "torch")],
        limits=["torch DataLoader"],  # which is what runs
        rounds=21,
    )


def split_of(columns):
    """Nine tenths of the rows."""
    whole = torch.utils.data.TensorDataset(*row_peers.tensors_of(columns))
    return torch.utils.data.random_split(whole, [0.9, 0.1], torch.Generator().manual_seed(0))[0]


@pytest.mark.gate
def test_random_split(race):
    rows, widths, batch_size = TABLE
    columns = make_table(race.sized(rows), widths)
    split = split_of(columns)

    def loader(kind):
        return kind(split, batch_size, shuffle=True).__iter__

    race.run(
        {
            OURS: partial(loader, DataLoader),
            "torch DataLoader": partial(loader, torch.utils.data.DataLoader),
            "by hand, np.take": partial(row_peers.numpy_take, columns, batch_size, split.indices),
        },
        batches=-(-len(split) // batch_size),
        check=rows_checker(len(split), widths),
        targets=[Target(50, "torch")],
    )


def test_new_loader(race):
    """Each epoch has a loader of its own, as each fold or trial has, and so is recognised anew."""
    _, widths, batch_size = SMALL
    split = split_of(make_table(30_000 * race.scale, widths))
    kinds = {OURS: DataLoader, "torch DataLoader": torch.utils.data.DataLoader}
    race.run(
        {
            name: lambda kind=kind: lambda: iter(kind(split, batch_size, shuffle=True))
            for name, kind in kinds.items()
        },
        batches=-(-len(split) // batch_size),
        check=rows_checker(len(split), widths),
        targets=[Target(50, "torch")],
    )


@pytest.mark.parametrize("shuffle", [False, True], ids=["in_order", "shuffled"])
@pytest.mark.parametrize("nesting", ["split", "concatenation"])
def test_first_batch(race, nesting, shuffle):
    """`next(iter(loader))`, once the loader has made a pass."""
    columns = make_table(10**6 * race.scale, [4, 1])
    if nesting == "split":
        dataset = split_of(columns)
    else:
        parts = zip(*(each.chunk(2000) for each in row_peers.tensors_of(columns)), strict=True)
        dataset = torch.utils.data.ConcatDataset(starmap(torch.utils.data.TensorDataset, parts))
    loaders = [kind(dataset, 32, shuffle) for kind in (DataLoader, torch.utils.data.DataLoader)]

    def seconds(loader):
        start = time.perf_counter()
        next(iter(loader))
        return time.perf_counter() - start

    turns = race.measure(lambda: [list(map(seconds, loaders)) for _ in range(21)][1:])
    ours, theirs = map(statistics.median, zip(*turns, strict=True))
    race.record("time for a first batch, against torch's", ours / theirs, at_most=3, unit="x")


def test_shuffle(race):
    """All of 10^8 indices, in pieces of 10^5."""
    count, piece = 10**8 * race.scale, 10**5

    def ours():
        order = bl.Permutation(count)
        return (order[first : first + piece] for first in range(0, count, piece))

    def check(name, pieces):
        values = np.concatenate([np.asarray(each)[:1000] for each in pieces])
        assert len(np.unique(values)) == len(values), name
        assert 0.49 < values.mean() / count < 0.51, name

    builders = {OURS: lambda: ours}
    if race.scale == 1:  # it would take minutes for each turn
        builders["torch.randperm"] = lambda: lambda: torch.randperm(count).split(piece)
        builders["NumPy's permutation"] = lambda: partial(shuffled_batches, count, piece)
    race.run(
        builders,
        batches=count // piece,
        check=check,
        targets=[Target(15, "torch")],
        rounds=3,
    )
    before = private_memory()
    batches = iter(
        bl.Loader({"x": np.broadcast_to(np.uint8(0), 10**10)}, bl.Shuffled(256), index=True)
    )
    assert next(batches)["index"].max() > 2**32
    race.record(
        "memory for the first batch of 10^10",
        (private_memory() - before) / 1e6,
        at_most=1,
        unit=" MB",
    )
