import math
import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import batchloom as bl
import models
from support import chi_square_score, counting_loader, epoch_rows


@pytest.mark.parametrize("bits", range(1, 22))
def test_each_value_comes_once_around_powers_of_two(bits):
    for n in (2**bits - 1, 2**bits, 2**bits + 1):
        np.testing.assert_array_equal(np.sort(bl.Permutation(n, seed=bits)[:]), np.arange(n))


@given(st.integers(7, 63), st.integers(0, 2**64 - 1), st.integers(0, 2**63 - 1), st.data())
def test_any_position_of_any_size_matches_the_model(bits, seed, epoch, data):
    n = data.draw(st.integers(2 ** (bits - 1) + 1, 2**bits - 1))
    first = data.draw(st.integers(0, n - 3))
    key = models.Key(seed).child(epoch)
    expected = [models.feistel(n, key, first + i) for i in range(3)]
    order = bl.Permutation(n, seed=seed, epoch=epoch)
    assert [order[first + i] for i in range(3)] == order[first : first + 3].tolist() == expected


@given(st.integers(0, 300), st.slices(320))
def test_slices_behave_as_a_list_does(n, chosen):
    order = bl.Permutation(n)
    assert order[chosen].tolist() == [order[i] for i in range(n)][chosen]


def test_it_behaves_as_a_sequence():
    order = bl.Permutation(100_000, seed=1, epoch=2)
    values = order[:].tolist()
    assert (len(order), order[-1], order[np.int32(4)]) == (100_000, values[-1], values[4])
    assert list(order) == np.asarray(order).tolist() == values
    assert order[::-1].tolist() == values[::-1]
    assert order[5 :: 10**30].tolist() == [values[5]]
    assert list(pickle.loads(pickle.dumps(order))) == values
    with pytest.raises(IndexError, match="100000 is outside"):
        order[100_000]
    with pytest.raises(TypeError, match="integer or a slice"):
        order[1.0]


def test_it_is_the_order_of_shuffled():
    loader = counting_loader(1000, bl.Shuffled(64), seed=9)
    for epoch in range(2):
        assert epoch_rows(loader) == list(bl.Permutation(1000, seed=9, epoch=epoch))


def sample(n, count, positions=slice(None)):
    return np.array([bl.Permutation(n, epoch=epoch)[positions] for epoch in range(count)])


@pytest.mark.parametrize("n", [3, 4, 5, 6])
def test_every_order_of_a_few_items_is_equally_likely(n):
    counts = Counter(map(bytes, sample(n, 36_000)))
    assert len(counts) == math.factorial(n)
    assert abs(chi_square_score(list(counts.values()), 36_000 / len(counts))) < 4


@pytest.mark.parametrize("n", [64, 65, 100, 129])
def test_neighbouring_positions_take_every_pair_of_values_equally(n):
    pairs = sample(n, 100_000, slice(2))
    counts = np.bincount(pairs[:, 0] * n + pairs[:, 1], minlength=n * n).reshape(n, n)
    assert abs(chi_square_score(counts[~np.eye(n, dtype=bool)], 100_000 / (n * (n - 1)))) < 4


@pytest.mark.parametrize("n", [2**14, 2**14 + 1, 50_000, 2**20])
@pytest.mark.parametrize("lag", [1, 2, 128, 256, 1024])
def test_the_grid_leaves_no_trace_in_differences(n, lag):
    orders = sample(n, 2**21 // n)
    differences = (orders[:, lag:] - orders[:, :-lag]).ravel() % n
    possible = np.arange(1, n)
    for bin_of in (lambda d: d % 256, lambda d: d * 256 // n):
        expected = np.bincount(bin_of(possible)) / len(possible) * len(differences)
        assert abs(chi_square_score(np.bincount(bin_of(differences)), expected)) < 4.5


def test_odd_and_even_permutations_both_occur():
    orders = sample(256, 400)
    inversions = np.triu(orders[:, :, None] > orders[:, None, :]).sum(axis=(1, 2))
    assert 0.4 < (inversions % 2).mean() < 0.6
