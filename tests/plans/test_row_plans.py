"""Sequential, Shuffled, Weighted and Mixture against their models."""

from collections import Counter
from itertools import islice, permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import batchloom as bl
import models
from support import chi_square_score, counting_loader, epoch_rows

seeds = st.integers(0, 2**64 - 1)
epochs = st.integers(0, 10**9)
batch_sizes = st.integers(1, 150)
weight = st.just(0.0) | st.floats(1e-3, 1e3)
weight_lists = st.lists(weight, min_size=1, max_size=100).filter(any)


def batches_of(rows, plan, seed=0, epoch=0):
    loader = counting_loader(rows, plan, seed=seed)
    loader.set_epoch(epoch)
    batches = [batch["x"].tolist() for batch in loader]
    assert len(batches) == len(loader)
    return batches


def mixture_loader(sizes, plan, seed=0):
    parts = [np.stack([np.full(n, part), np.arange(n)], axis=1) for part, n in enumerate(sizes)]
    return bl.Loader({"x": bl.Concat(parts)}, plan, seed=seed)


@given(st.integers(0, 400), batch_sizes, st.booleans())
def test_sequential(rows, batch_size, drop_last):
    expected = models.cut(list(range(rows)), batch_size, drop_last)
    assert batches_of(rows, bl.Sequential(batch_size, drop_last=drop_last)) == expected


@given(st.integers(0, 400), batch_sizes, st.booleans(), seeds, epochs)
def test_shuffled(rows, batch_size, drop_last, seed, epoch):
    order = models.permutation(rows, models.Key(seed).child(epoch))
    plan = bl.Shuffled(batch_size, drop_last=drop_last)
    assert batches_of(rows, plan, seed, epoch) == models.cut(order, batch_size, drop_last)


@given(weight_lists, st.integers(0, 300), batch_sizes, seeds, epochs)
def test_weighted_with_replacement(weights, draws, batch_size, seed, epoch):
    order = models.weighted_draws(weights, draws, models.Key(seed).child(epoch))
    plan = bl.Weighted(batch_size, weights, num_samples=draws)
    assert batches_of(len(weights), plan, seed, epoch) == models.cut(order, batch_size)
    assert all(weights[row] > 0 for row in order)


@given(weight_lists, st.data(), batch_sizes, seeds, epochs)
def test_weighted_without_replacement(weights, data, batch_size, seed, epoch):
    draws = data.draw(st.integers(0, int(np.count_nonzero(weights))))
    order = models.weighted_shuffle(weights, draws, models.Key(seed).child(epoch))
    plan = bl.Weighted(batch_size, weights, num_samples=draws, replacement=False)
    assert batches_of(len(weights), plan, seed, epoch) == models.cut(order, batch_size)


@given(
    st.lists(st.tuples(st.integers(1, 90), weight), min_size=1, max_size=7).filter(
        lambda parts: any(share for _, share in parts)
    ),
    st.integers(1, 300),
    st.integers(1, 40),
    st.booleans(),
    seeds,
)
def test_mixture_takes_each_part_from_its_queue_by_its_share(parts, draws, batch_size, mixed, seed):
    sizes, weights = zip(*parts, strict=True)
    plan = bl.Mixture(batch_size, weights, num_samples=draws, mixed=mixed)
    loader = mixture_loader(sizes, plan, seed)
    batches = [batch["x"] for _ in range(4) for batch in loader]
    assert [len(b) for b in batches] == [len(b) for b in models.cut(range(draws), batch_size)] * 4
    assert mixed or all(len(set(batch[:, 0])) == 1 for batch in batches)

    drawn = np.concatenate(batches)
    slack = 3 if mixed else 6 * batch_size  # a turn for each halving of seven parts
    for part, size in enumerate(sizes):
        rows = drawn[drawn[:, 0] == part, 1].tolist()
        assert rows == list(islice(models.part_queue(part, size, seed), len(rows)))
        assert abs(len(rows) - len(drawn) * weights[part] / sum(weights)) <= slack
        assert weights[part] or not rows


def test_a_mixture_weighted_by_size_visits_every_row_once():
    sizes = [70, 3, 0, 130, 18]
    loader = mixture_loader(sizes, bl.Mixture(16, sizes))
    for _ in range(5):
        assert len({tuple(row) for row in epoch_rows(loader)}) == sum(sizes)


@pytest.mark.parametrize("mixed", [True, False])
def test_parts_come_in_no_fixed_pattern(mixed):
    loader = mixture_loader([9, 9], bl.Mixture(1, [1, 1], num_samples=6400, mixed=mixed))
    parts = np.array(epoch_rows(loader))[:, 0]
    assert all(0.45 < (parts[lag:] == parts[:-lag]).mean() < 0.55 for lag in (1, 2, 3, 64))


def test_draws_follow_the_weights():
    weights = np.random.default_rng(0).lognormal(0, 1.5, 200)
    rows = epoch_rows(counting_loader(200, bl.Weighted(4096, weights, num_samples=10**6)))
    assert abs(chi_square_score(np.bincount(rows), weights / weights.sum() * 10**6)) < 4


def test_orders_without_replacement_follow_the_weights():
    weights = np.array([1.0, 2.0, 3.0, 6.0])
    loader = counting_loader(4, bl.Weighted(4, weights, replacement=False))
    counts = Counter(tuple(epoch_rows(loader)) for _ in range(20_000))
    orders = list(permutations(range(4)))
    picked = weights[np.array(orders)]
    chances = (picked / picked[:, ::-1].cumsum(axis=1)[:, ::-1]).prod(axis=1)
    assert abs(chi_square_score([counts[order] for order in orders], chances * 20_000)) < 4


@pytest.mark.parametrize("replacement", [True, False])
def test_more_than_two_to_the_24_weights(replacement):
    rows = 2**24 + 10
    weights = np.zeros(rows, np.float32)
    weights[[0, -3, -1]] = 1
    plan = bl.Weighted(64, weights, num_samples=64 if replacement else 3, replacement=replacement)
    (batch,) = bl.Loader({"x": np.broadcast_to(0, rows)}, plan, index=True)
    assert set(batch["index"]) == {0, rows - 3, rows - 1}


def test_weights_at_the_ends_of_the_float_range():
    weights = [5e-324, 1.7e308, 0, 1e-200, 1.7e308]
    (order,) = batches_of(5, bl.Weighted(4, weights, num_samples=4, replacement=False))
    assert (sorted(order[:2]), order[2:]) == ([1, 4], [3, 0])
    assert set(batches_of(5, bl.Weighted(99, weights, num_samples=99))[0]) == {1, 4}
    assert set(batches_of(2, bl.Weighted(99, [5e-324] * 2, num_samples=99))[0]) == {0, 1}


def test_a_plan_keeps_its_own_weights():
    weights = np.array([1.0, 0.0])
    plan = bl.Weighted(8, weights, num_samples=8)
    weights[:] = [0, 1]
    assert batches_of(2, plan) == [[0] * 8]
    with pytest.raises(AttributeError, match="cannot be changed"):
        plan.batch_size = 4


@pytest.mark.parametrize(
    "plan",
    [
        bl.Sequential(4),
        bl.Shuffled(4),
        bl.Weighted(4, []),
        bl.Weighted(4, [], replacement=False),
        bl.Mixture(4, [1, 1]),
        bl.Mixture(4, [1, 1], mixed=False),
    ],
    ids=repr,
)
@pytest.mark.parametrize("threads", [None, 4])
def test_zero_rows_give_no_batches(plan, threads):
    loader = bl.Loader({"x": bl.Concat([np.empty((0, 3))] * 2)}, plan, threads=threads)
    assert (len(loader), list(loader), list(loader)) == (0, [], [])
