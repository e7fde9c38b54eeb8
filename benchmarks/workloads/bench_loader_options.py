"""Windows over a token file, and subsets."""

from functools import partial

import numpy as np
import pytest
import torch

import batchloom as bl
from harness.race import OURS, Target
from harness.usage import private_memory
from peers.rows import numpy_take
from workloads.data import TABLE, make_table, rows_checker

LINES, LENGTH, STEPS = 8, 1024, 2000


@pytest.mark.gate
def test_windows(race, tmp_path):
    path = tmp_path / "train.bin"
    (np.arange(race.sized(10**8), dtype=np.uint32) % 50_000).astype(np.uint16).tofile(path)
    tokens = np.memmap(path, np.uint16, "r")

    def ours():
        x = bl.Ragged(tokens, [0, len(tokens)], dtype="int64")
        plan = bl.Windows(LINES, LENGTH, num_batches=STEPS)
        return bl.Loader({"x": x, "y": x.replace(shift=1)}, plan, to="torch").__iter__

    def by_slices():
        def lines(starts):
            return torch.stack(
                [torch.from_numpy(tokens[at : at + LENGTH].astype("i8")) for at in starts]
            )

        for _ in range(STEPS):
            starts = torch.randint(len(tokens) - LENGTH, (LINES,))
            yield {"x": lines(starts), "y": lines(starts + 1)}

    def by_slices_of_ints():
        plain = np.asarray(tokens)
        for _ in range(STEPS):
            starts = np.random.randint(len(plain) - LENGTH, size=LINES).tolist()
            both = np.stack([plain[at : at + LENGTH + 1] for at in starts])
            x, y = (torch.from_numpy(each.astype("i8")) for each in (both[:, :-1], both[:, 1:]))
            yield {"x": x, "y": y}

    def check(name, batches):
        for batch in batches:
            assert (batch["x"].dtype, batch["y"].shape) == (torch.int64, (LINES, LENGTH)), name
            assert torch.equal((batch["x"] + 1) % 50_000, batch["y"]), name

    race.run(
        {
            OURS: ours,
            "nanoGPT's way": lambda: by_slices,
            "by hand, tuned": lambda: by_slices_of_ints,
        },
        batches=STEPS,
        batch_bytes=2 * 8 * LINES * LENGTH,
        check=check,
        targets=[Target(20, "nanoGPT")],
    )


@pytest.mark.unscaled
def test_endless_windows(race):
    before = private_memory()
    endless = bl.Ragged(np.broadcast_to(np.uint16(1), 10**10 + LENGTH), [0, 10**10 + LENGTH])
    batches = iter(bl.Loader({"x": endless}, bl.Windows(LINES, LENGTH)))
    assert race.measure(batches.__next__)["start"].max() > 2**32
    grown = (private_memory() - before) / 1e6
    race.record("memory for the first batch of 10^10", grown, at_most=1, unit=" MB")


@pytest.mark.gate
def test_subset(race):
    """The table workload through `rows=`, which here are all the rows in a random order."""
    rows, widths, batch_size = TABLE
    columns, plan = make_table(rows * race.scale, widths), bl.Shuffled(batch_size)
    order = bl.Permutation(rows * race.scale, seed=1)[:]
    race.run(
        {
            OURS: lambda: bl.Loader(columns, plan, to="torch", rows=order).__iter__,
            "without rows": lambda: bl.Loader(columns, plan, to="torch").__iter__,
            "by hand, np.take": partial(numpy_take, columns, batch_size, order),
        },
        batches=-(-len(order) // batch_size),
        batch_bytes=4 * sum(widths) * batch_size,
        check=rows_checker(len(order), widths),
        targets=[Target(1 / 1.3, "without rows")],
        limits=["without rows"],
    )
