"""Who meets whom in a batch, and how much of that recurs in the next epoch."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pytest

import batchloom as bl
from support import lengths_only

ROWS = 6000
_random = np.random.RandomState(0)  # whose stream NumPy never changes
_AUDIO = _random.randint(100, 3000, ROWS)
_TEXT = np.maximum(_AUDIO / 8 * _random.uniform(0.5, 1.5, ROWS), 1).astype(int)
_NODES = _random.randint(5, 40, ROWS)

TABLE = {"x": np.zeros(ROWS, np.uint8)}
AUDIO = {"audio": lengths_only(_AUDIO)}
SPEECH = {**AUDIO, "text": lengths_only(_TEXT)}
LANGUAGES = {"audio": bl.Concat([lengths_only(part) for part in np.split(_AUDIO, [3000, 5000])])}
CORPORA = {"audio": bl.Concat([lengths_only(part) for part in np.split(_AUDIO, 200)])}
GRAPHS = {"g": bl.Graphs(n_node=_NODES, n_edge=0 * _NODES, senders=[], receivers=[])}


def parts(count, rows=ROWS):
    return {"x": bl.Concat(np.array_split(np.zeros(rows, np.uint8), count))}


class Case(NamedTuple):
    plan: object
    data: dict
    pairs: float  # the most of an epoch's pairs of rows that may meet again in the next
    world_size: int = 1


def two_budgets(audio, text, **options):
    return bl.Buckets(max_tokens={"audio": audio, "text": text}, by="audio", **options)


# In a bucket of k batches, one pair in k meets again. These buckets have two to five.
CASES = {
    "shuffled": Case(bl.Shuffled(32), TABLE, 0.01),
    "blocks": Case(bl.Shuffled(32, block=20), TABLE, 0.03),
    "weighted": Case(bl.Weighted(32, _NODES), TABLE, 0.02),
    "weighted once": Case(bl.Weighted(32, _NODES, replacement=False), TABLE, 0.02),
    "grouped": Case(bl.Grouped(np.arange(ROWS) % 50, 8, 4), TABLE, 0.04),
    "mixture": Case(bl.Mixture(32, [1, 2, 3]), parts(3), 0.02),
    "mixture of many": Case(bl.Mixture(32, [1] * 256), parts(256), 0.02),
    "unmixed": Case(bl.Mixture(32, [1, 2, 3], mixed=False), parts(3), 0.03),
    "buckets": Case(bl.Buckets(max_tokens=100_000), AUDIO, 0.45),
    "buckets of rows": Case(bl.Buckets(32), AUDIO, 0.2),
    "boundaries on ranks": Case(bl.Buckets(32, pad_to="boundary"), AUDIO, 0.15, 7),
    "two budgets": Case(two_budgets(100_000, 10_000), SPEECH, 0.6),
    "two budgets on ranks": Case(two_budgets(100_000, 10_000), SPEECH, 0.6, 4),
    "two tight budgets": Case(two_budgets(20_000, 2_000), SPEECH, 0.4),
    "two budgets, boundaries": Case(two_budgets(100_000, 10_000, pad_to="boundary"), SPEECH, 0.6),
    "packed": Case(bl.Packed(4, 8192), AUDIO, 0.15),
    "mixed buckets": Case(bl.Buckets(32, mix=[3, 2, 1]), LANGUAGES, 0.2),
    "mixed buckets of many": Case(bl.Buckets(32, mix=[1] * 200), CORPORA, 0.25),
    "mixed buckets on ranks": Case(bl.Buckets(32, mix=[3, 2, 1]), LANGUAGES, 0.2, 4),
    "weighted buckets": Case(bl.Buckets(32, weights=_NODES), AUDIO, 0.2),
    "mixed packing": Case(bl.Packed(4, 8192, mix=[3, 2, 1]), LANGUAGES, 0.3),
    "windows": Case(bl.Windows(32, 100, stride=1000), AUDIO, 0.05),
    "mixed windows": Case(bl.Windows(32, 100, stride=1000, mix=[1] * 200), CORPORA, 0.05),
    "lanes": Case(bl.Lanes(16, 3000), AUDIO, 0.01),
    "budget": Case(bl.Budget(max_nodes=500), GRAPHS, 0.02),
}


@cache
def two_epochs(name):
    """The real rows of each batch of all ranks."""
    plan, data, _, world_size = CASES[name]
    loaders = [
        bl.Loader(data, plan, index=True, rank=rank, world_size=world_size, threads=1)
        for rank in range(world_size)
    ]
    return [
        [np.unique(batch["index"][batch["index"] >= 0]) for loader in loaders for batch in loader]
        for _ in range(2)
    ]


def pairs_of(batches):
    grids = [rows[:, None] * ROWS + rows for rows in batches]
    return np.unique(np.concatenate([grid[np.triu_indices(len(grid), 1)] for grid in grids]))


@pytest.mark.parametrize("name", CASES)
def test_few_batches_recur(name):
    first, second = ({rows.tobytes() for rows in epoch} for epoch in two_epochs(name))
    assert len(first & second) < 0.05 * len(first)


@pytest.mark.parametrize("name", CASES)
def test_few_pairs_of_rows_meet_again(name):
    first, second = map(pairs_of, two_epochs(name))
    assert np.isin(first, second, assume_unique=True).mean() <= CASES[name].pairs


@pytest.mark.parametrize("name", CASES)
def test_an_epoch_does_not_drift_through_the_source(name):
    batches = two_epochs(name)[0]
    score = np.corrcoef([rows.mean() for rows in batches], range(len(batches)))[0, 1]
    assert abs(score) < (0.7 if name == "blocks" else 4 / len(batches) ** 0.5)


def parts_in_batches(weights, batch_size, batches, **options):
    """A matrix with the rows that each part has in each batch."""
    column = bl.Concat([np.full(5, part) for part in range(len(weights))])
    options = {"num_samples": 50 * batch_size, **options}
    loader = bl.Loader({"part": column}, bl.Mixture(batch_size, weights, **options), threads=1)
    epochs = range(batches // len(loader))
    return np.array(
        [np.bincount(batch["part"], minlength=len(weights)) for _ in epochs for batch in loader]
    )


MIXTURES = {
    "8 parts in batches of 4": ([1] * 8, 4, {}),
    "64 parts": ([1] * 64, 16, {}),
    "65 parts": ([1] * 65, 32, {}),
    "96 parts": ([1] * 96, 64, {}),
    "128 parts": ([1] * 128, 64, {}),
    "300 parts": ([1] * 300, 64, {}),
    "1,024 parts": ([1] * 1024, 256, {}),
    "falling weights": (1 / np.arange(20, 220), 64, {}),
    "one heavy part and 39 light": ([300] + [1] * 39, 64, {}),
    "epochs shorter than the list of parts": ([1] * 32, 8, {"num_samples": 16}),
}


@pytest.mark.parametrize("name", MIXTURES)
def test_any_two_parts_meet_about_as_often_as_chance_has_it(name):
    weights, batch_size, options = MIXTURES[name]
    present = np.float32(parts_in_batches(weights, batch_size, 2500, **options) > 0)
    chance = np.outer(present.sum(axis=0), present.mean(axis=0))
    ratios = (present.T @ present / chance)[np.triu_indices(len(weights), 1)]
    assert 0.25 < ratios.min() <= ratios.max() < 2


RARE_PLANS = {
    "Mixture": lambda size, mix, steps: bl.Mixture(size, mix, num_samples=size * steps),
    "Buckets": lambda size, mix, steps: bl.Buckets(size, mix=mix, num_batches=steps),
    "Packed": lambda size, mix, steps: bl.Packed(size, 1, mix=mix, num_batches=steps),
    "Windows": lambda size, mix, steps: bl.Windows(size, 1, mix=mix, num_batches=steps),
    "Chunks": lambda size, mix, steps: bl.Chunks(size, 1, mix=mix, num_batches=steps),
}


@pytest.mark.parametrize("plan", RARE_PLANS)
@pytest.mark.parametrize(
    ("weights", "batch_size", "steps", "epochs"),
    [
        ([1000, 1, 1], 256, 3000, 1),
        ([1000, 1, 1], 64, 8000, 3),
        ([1, 1, 1000, 900], 256, 4000, 1),
        ([100, 1, 0.1], 64, 4000, 1),
        ([6, 1, 1], 2, 8000, 1),
        ([200, 1, 1], 32, 2, 2500),  # an epoch has less than one row of either
    ],
    ids=str,
)
def test_two_rare_parts_meet_as_often_as_chance_has_it(plan, weights, batch_size, steps, epochs):
    column = bl.Concat([bl.Ragged(np.full(300, n), np.arange(301)) for n in range(len(weights))])
    loader = bl.Loader({"x": column}, RARE_PLANS[plan](batch_size, weights, steps), threads=1)
    drawn = np.array([batch["x"][:, 0] for _ in range(epochs) for batch in loader])
    one, other = np.argsort(weights)[:2]
    pairs = ((drawn == one).sum(axis=1) * (drawn == other).sum(axis=1)).mean()
    chance = batch_size * (batch_size - 1) * weights[one] * weights[other] / sum(weights) ** 2
    assert 0.7 < pairs / chance < 1.3


@pytest.mark.parametrize("count", [65, 100, 128])
def test_many_parts_make_many_sets(count):
    present = parts_in_batches([1] * count, 64, 1000) > 0
    assert len(np.unique(present, axis=0)) > 950


def test_unmixed_batches_of_any_two_parts_come_close_together():
    order = parts_in_batches([1] * 128, 1, 16_384, mixed=False, num_samples=1024).argmax(axis=1)
    present = np.zeros((len(order) // 64, 128))
    present[np.arange(len(order)) // 64, order] = 1
    assert (present.T @ present).min() > 0


@pytest.mark.parametrize("name", MIXTURES)
def test_shares_stay_tight_after_every_batch(name):
    weights, batch_size, options = MIXTURES[name]
    drawn = parts_in_batches(weights, batch_size, 300, **options).cumsum(axis=0)
    due = np.outer(drawn.sum(axis=1), weights) / sum(weights)
    assert abs(drawn - due).max() < 8
