"""Datasets with a hand-written `__getitem__`, where only the import of DataLoader differs."""

from functools import partial

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch.utils import data

from batchloom.torch import DataLoader
from getitem_datasets import CastRows, Forecast, Rows, WithClassToken
from harness.race import OURS, Target
from peers.rows import torchs_batches


def run(race, dataset, batch_size, times, by_hand):
    """`by_hand(rows)` makes a whole batch in NumPy, as one would who gave up the DataLoader."""

    def loader(kind):
        generator = torch.Generator()
        made = kind(dataset, batch_size, shuffle=True, generator=generator)

        def epoch():
            generator.manual_seed(0)
            return iter(made)

        return epoch

    def rewritten():
        for rows in torchs_batches(len(dataset), batch_size):
            yield list(map(torch.from_numpy, by_hand(rows)))

    def check(name, batches):
        for batch, expected in zip(batches, loader(data.DataLoader)(), strict=False):
            for ours, theirs in zip(batch, expected, strict=True):
                torch.testing.assert_close(ours, theirs, rtol=0, atol=0)

    assert DataLoader(dataset).explain().startswith("C++")
    race.run(
        {
            OURS: partial(loader, DataLoader),
            "torch": partial(loader, data.DataLoader),
            "by hand": lambda: rewritten,
        },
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
    x, y = table(race, np.float32)
    run(race, Rows(x, y), 128, 30, lambda rows: (x.take(rows, 0), y.take(rows)))


@pytest.mark.unscaled
def test_sixty_four_batches(race):
    """An epoch so short that a second proof would take most of it."""
    x, y = (each[: 64 * 128] for each in table(race, np.float32))
    run(race, Rows(x, y), 128, 30, lambda rows: (x.take(rows, 0), y.take(rows)))


@pytest.mark.gate
def test_casts(race):
    x, y = table(race, np.float64)
    run(race, CastRows(x, y), 128, 80, lambda rows: (np.float32(x.take(rows, 0)), y.take(rows)))


@pytest.mark.gate
def test_joins(race):
    dataset = WithClassToken(*table(race, np.float64))
    arrays = dataset.token, dataset.categories, dataset.features, dataset.labels

    def by_hand(rows):
        token, categories, *others = (array.take(rows, 0) for array in arrays)
        return np.concatenate([token, categories], 1), *others

    run(race, dataset, 128, 30, by_hand)


@pytest.mark.gate
def test_sliding_windows(race):
    """The shapes of the hourly ETT set: seven series and four features of the date."""
    random, steps = np.random.default_rng(0), 8640 * race.scale
    dataset = Forecast(random.random((steps, 7)), random.random((steps, 4)))
    spans = (0, dataset.past), (dataset.past - dataset.known, dataset.known + dataset.future)
    windows = [
        sliding_window_view(array[first:], (length, array.shape[1]))[:, 0]
        for array in (dataset.series, dataset.stamps)
        for first, length in spans
    ]
    run(race, dataset, 32, 15, lambda rows: [each[rows] for each in windows])
