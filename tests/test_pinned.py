"""A seed gives these batches in every release. If one of them changes, the change is the bug."""

import hashlib

import pytest

import batchloom as bl
from plan_cases import CASES
from support import counting_loader, epoch_rows


def test_shuffles():
    assert list(bl.Permutation(10)) == [9, 4, 8, 2, 7, 0, 3, 5, 6, 1]
    assert bl.Permutation(1000, seed=1, epoch=2)[:5].tolist() == [683, 566, 559, 390, 664]
    assert bl.Permutation(10**10, seed=2**64 - 1)[-3:].tolist() == [
        1199733603,
        7050930082,
        5482352011,
    ]


def test_weighted_draws():
    weights = [1, 2, 3, 4, 0.5, 8]
    assert epoch_rows(counting_loader(6, bl.Weighted(4, weights, num_samples=10))) == [
        5,
        3,
        0,
        5,
        0,
        5,
        5,
        5,
        2,
        5,
    ]
    assert epoch_rows(counting_loader(6, bl.Weighted(4, weights, replacement=False))) == [
        5,
        3,
        2,
        1,
        0,
        4,
    ]


def digests(case):
    """Of three epochs' batches, and of the state's fingerprint."""
    loader = bl.Loader(case.data, case.plan, seed=2026, index=True)
    batches = [
        [value.tolist() for value in batch.values() if getattr(value, "dtype", "f") != "f"]
        for _ in range(3)
        for batch in loader
    ]
    return hashlib.sha256(repr(batches).encode()).hexdigest()[:12], loader.state_dict()[
        "fingerprint"
    ][:12]


PINNED = {
    "sequential": ("9ac81ea6f275", "98903e946c0a"),
    "sequential-drop": ("e99765aeb556", "10e3e96e8b73"),
    "shuffled": ("4109222d250f", "2a5f9e5edde8"),
    "shuffled-drop": ("af6346f2f381", "bb1f66bd6c56"),
    "shuffled-one-batch": ("3ffe46d59787", "606b296db69a"),
    "weighted": ("4bd5fe1dc046", "397a5000c3f8"),
    "weighted-once": ("f60a91c8983a", "befb78a4d41d"),
    "mixture": ("3cd0f77ed8fa", "4e23e1ab1c91"),
    "mixture-unmixed": ("4767bd606eea", "bc62b79d4d20"),
}


@pytest.mark.parametrize("name", CASES)
def test_every_plan(name):
    assert digests(CASES[name]) == PINNED[name]
