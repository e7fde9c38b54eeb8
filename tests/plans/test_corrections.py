"""The settings whose batches were corrected after 0.1, and those that were not."""

import json
from collections import Counter, defaultdict
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import batchloom as bl
import models
from corrected_cases import CORRECTED
from support import ROOT, digest, lengths_only

STORED = json.loads((ROOT / "tests/stability/stored/version-1/corrected-states.json").read_text())


def as_released(monkeypatch, kind):
    """Makes plans of this class give the batches of 0.1."""
    bind = kind._bind

    options = {"spread": "regular"} if kind is bl.Mixture else {"widens": False, "recuts": False}

    def bind_as_released(plan, data_sizes):
        bound = bind(plan, data_sizes)
        return bound._replace(native=bound.remake(**options), remake=None)

    monkeypatch.setattr(kind, "_bind", bind_as_released)


def ranks(data, plan, world_size, **options):
    return [
        bl.Loader(data, plan, index=True, rank=rank, world_size=world_size, threads=1, **options)
        for rank in range(world_size)
    ]


def rows_by_rank(loaders):
    return [[batch["index"].tolist() for batch in loader] for loader in loaders]


@pytest.mark.parametrize("name", CORRECTED)
def test_the_first_releases_plan_gives_the_stored_batches(name, monkeypatch):
    plan, data, world_size = CORRECTED[name]
    as_released(monkeypatch, type(plan))
    assert len(ranks(data, plan, world_size)[0]) == STORED[name]["steps"]
    for size, expected in STORED[name]["rest by world size"].items():
        loaders = ranks(data, plan, int(size), seed=5)
        for loader in loaders:
            loader.load_state_dict(STORED[name]["state"])
        assert digest(rows_by_rank(loaders)) == expected


def numbered_parts(sizes):
    parts = [np.stack([np.full(n, part), np.arange(n)], axis=1) for part, n in enumerate(sizes)]
    return {"x": bl.Concat(parts)}


@pytest.mark.parametrize(
    ("plan", "corrected"),
    [
        (bl.Mixture(8, [1] * 16), False),
        (bl.Mixture(8, [1] * 16 + [0] * 64), False),
        (bl.Mixture(8, [1000, 1], num_samples=5000), False),
        (bl.Mixture(8, [1, 2, 3], num_samples=64), False),
        (bl.Mixture(128, [1] * 32), False),
        (bl.Mixture(4, [1] * 16, mixed=False, num_samples=40), False),
        (bl.Mixture(8, [1000, 1, 1], num_samples=5000), True),
        (bl.Mixture(8, [1] * 17), True),
        (bl.Mixture(8, [1] * 65), True),
        (bl.Mixture(128, [1] * 129), True),
        (bl.Mixture(128, [1] * 128, mixed=False, num_samples=2**14), True),
        (bl.Mixture(8, [1000] + [1] * 39), True),
        (bl.Mixture(8, [1] * 16, num_samples=8), True),
    ],
    ids=repr,
)
def test_which_mixtures_are_corrected(plan, corrected, monkeypatch):
    data = numbered_parts([10] * len(plan.weights))
    ours = rows_by_rank(ranks(data, plan, 1))
    as_released(monkeypatch, bl.Mixture)
    assert (rows_by_rank(ranks(data, plan, 1)) != ours) == corrected


@pytest.mark.parametrize("mixed", [True, False])
@pytest.mark.parametrize("count", [65, 300])
def test_corrected_queues_run_on_and_stand_where_they_did_after_each_epoch(
    count, mixed, monkeypatch
):
    random = np.random.default_rng(count)
    sizes = random.integers(1, 9, count).tolist()
    # Each part has a turn in every epoch. Rarer ones would stand so only after several epochs.
    weights = random.lognormal(0, 2, count).clip(0.5, 20) * (np.arange(count) != 7)
    plan = bl.Mixture(3, weights, num_samples=7000, mixed=mixed)

    def epochs():
        loader = bl.Loader(numbered_parts(sizes), plan, seed=4)
        return [np.concatenate([batch["x"] for batch in loader]) for _ in range(3)]

    ours = epochs()
    drawn = np.concatenate(ours)
    for part, size in enumerate(sizes):
        rows = drawn[drawn[:, 0] == part, 1].tolist()
        assert rows == list(islice(models.part_queue(part, size, 4), len(rows)))
    as_released(monkeypatch, bl.Mixture)
    for now, then in zip(ours, epochs(), strict=True):
        assert now.tolist() != then.tolist()
        assert sorted(now.tolist()) == sorted(then.tolist())


def test_ten_thousand_parts_resume_in_a_late_epoch():
    data = {"x": bl.Concat([np.array([part]) for part in range(10_000)])}
    loader = bl.Loader(data, bl.Mixture(500, [1] * 10_000))
    loader.set_epoch(10**12)
    assert sorted(np.concatenate([batch["x"] for batch in loader])) == list(range(10_000))


def test_wider_groups_keep_both_budgets_and_cost_few_steps():
    plan, data, _ = CORRECTED["two budgets"]
    loader = bl.Loader(data, plan, index=True)
    report = loader.report()
    assert sorted(np.concatenate([batch["index"] for batch in loader])) == list(range(6000))
    assert all(report.frames[name].largest_batch <= most for name, most in plan.max_tokens.items())
    assert len(loader) <= 1.15 * STORED["two budgets"]["steps"]


def shapes_by_width(loaders):
    shapes = defaultdict(set)
    for loader in loaders:
        for batch in loader:
            shapes[batch["audio"].shape[1]].add(len(batch["audio"]))
    return shapes


@given(st.lists(st.integers(1, 60), min_size=1, max_size=150), st.integers(2, 9), st.booleans())
def test_two_shapes_a_bucket_on_any_ranks(lengths, world_size, shuffle):
    data = {"audio": lengths_only(lengths)}
    plan = bl.Buckets(max_tokens=400, num_buckets=4, pad_to="boundary", shuffle=shuffle)
    shapes = shapes_by_width(ranks(data, plan, world_size))
    assert all(len(sizes) <= 2 and max(sizes) * width <= 400 for width, sizes in shapes.items())
    loaders = ranks(data, plan, world_size)
    ours = rows_by_rank(loaders)
    assert {len(batches) for batches in ours} == {len(loaders[0])}
    rows = [row for batches in ours for batch in batches for row in batch if row >= 0]
    assert sorted(rows) == list(range(len(lengths)))


@pytest.mark.parametrize("later", [1, 3, 8])
def test_recut_buckets_resume_on_another_world_size(later):
    plan, data, world_size = CORRECTED["boundary on 8 ranks"]
    first, then = ranks(data, plan, world_size), ranks(data, plan, later)
    batches = [batch for loader in first for batch in islice(loader, 3)]
    for loader in then:
        loader.load_state_dict(first[0].state_dict())
        batches += loader
    assert Counter(row for batch in batches for row in batch["index"]) == Counter(range(6000))
