"""Datasets with a hand-written `__getitem__`, where only the import of DataLoader differs."""

from functools import partial

import numpy as np
import pytest
import torch
from torch.utils import data

from batchloom.torch import DataLoader
from getitem_datasets import CastRows, Forecast, Rows, WithClassToken
from harness.race import OURS, Target


def run(race, dataset, batch_size, times):
    def loader(kind):
        generator = torch.Generator()
        made = kind(dataset, batch_size, shuffle=True, generator=generator)

        def epoch():
            generator.manual_seed(0)
            return iter(made)

        return epoch

    def check(name, batches):
        for batch, expected in zip(batches, loader(data.DataLoader)(), strict=False):
            for ours, theirs in zip(batch, expected, strict=True):
                torch.testing.assert_close(ours, theirs, rtol=0, atol=0)

    assert DataLoader(dataset).explain().startswith("C++")
    race.run(
        {OURS: partial(loader, DataLoader), "torch": partial(loader, data.DataLoader)},
        batches=-(-len(dataset) // batch_size),
        batch_bytes=sum(each.nbytes for each in next(loader(DataLoader)())),
        check=check,
        targets=[Target(times, "torch")],
    )


def table(race, dtype):
    """As wide as the census table of TabNet's examples."""
    random, rows = np.random.default_rng(0), 100_000 * race.scale
    return random.random((rows, 14), dtype), random.integers(0, 2, rows)


@pytest.mark.gate
def test_indexed(race):
    run(race, Rows(*table(race, np.float32)), 128, 30)


@pytest.mark.gate
def test_casts(race):
    run(race, CastRows(*table(race, np.float64)), 128, 80)


def test_joins(race):
    run(race, WithClassToken(*table(race, np.float64)), 128, 30)


@pytest.mark.gate
def test_sliding_windows(race):
    """The shapes of the hourly ETT set: seven series and four features of the date."""
    random, steps = np.random.default_rng(0), 8640 * race.scale
    run(race, Forecast(random.random((steps, 7)), random.random((steps, 4))), 32, 15)
