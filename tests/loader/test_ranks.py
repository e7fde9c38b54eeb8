"""One global plan dealt out to simulated ranks."""

import json
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import batchloom as bl
from plan_cases import CASES
from support import counting_loader, epoch_rows, lengths_only, numbered, snapshots

DEALT = {name: case for name, case in CASES.items() if not isinstance(case.plan, bl.Lanes)}


def ranks(data, plan, world_size, state=None):
    loaders = [
        bl.Loader(data, plan, index=True, rank=r, world_size=world_size) for r in range(world_size)
    ]
    for loader in loaders if state else ():
        loader.load_state_dict(json.loads(json.dumps(state)))
    return loaders


def entries(batches):
    """Each real entry, told apart by its frame count and its random crop too."""
    found = Counter()
    for batch in batches:
        valid = batch.get("valid", batch["index"] >= 0)
        np.testing.assert_array_equal(valid, batch["index"] >= 0)
        assert len(valid) > 0
        keys = [batch[key][valid] for key in ("index", "frames_lengths", "image") if key in batch]
        found.update(tuple(value.tobytes() for value in entry) for entry in zip(*keys, strict=True))
    return found


def take(loaders, steps=None):
    passes = [list(islice(loader, steps)) for loader in loaders]
    assert len({len(batches) for batches in passes}) == 1
    assert all(loader.state_dict() == loaders[0].state_dict() for loader in loaders)
    return [batch for batches in passes for batch in batches]


@pytest.mark.parametrize("world_size", [2, 3, 8, 120])
@pytest.mark.parametrize("name", DEALT)
def test_equal_steps_and_the_same_entries(name, world_size):
    plan, data = DEALT[name][:2]
    alone, loaders = ranks(data, plan, 1), ranks(data, plan, world_size)
    for _ in range(2):
        whole, batches = take(alone), take(loaders)
        assert len(batches) == len(loaders[0]) * world_size
        assert all("valid" in batch for batch in batches)
        if getattr(plan, "drop_last", False):
            whole = whole[: len(whole) // world_size * world_size]
        assert entries(batches) == entries(whole)
        assert world_size == 120 or all(batch["valid"].all() for batch in batches)


@pytest.mark.parametrize("name", DEALT)
@given(
    stages=st.lists(st.tuples(st.integers(1, 5), st.integers(0, 4)), max_size=3),
    last=st.integers(1, 5),
)
def test_resume_on_other_world_sizes(name, stages, last):
    plan, data = DEALT[name][:2]
    state, seen = None, Counter()
    for world_size, steps in [*stages, (last, None)]:
        loaders = ranks(data, plan, world_size, state)
        batches = take(loaders, steps)
        state = loaders[0].state_dict()
        if (state["epoch"], state["step"]) > (1, 0):  # drop_last left nothing of epoch 0
            break
        seen += entries(batches)
        if state["epoch"]:
            break
    whole = entries(take(ranks(data, plan, 1)))
    if getattr(plan, "drop_last", False):
        assert seen <= whole or state["epoch"] == 2
    else:
        assert seen == whole


@pytest.mark.parametrize("name", CASES)
def test_resume_on_the_same_world_size_gives_the_same_batches(name):
    plan, data = CASES[name][:2]
    expected = snapshots(ranks(data, plan, 3)[2])
    for step in range(len(expected)):
        first = ranks(data, plan, 3)[0]
        list(islice(first, step))
        assert snapshots(ranks(data, plan, 3, first.state_dict())[2]) == expected[step:]


@given(st.integers(0, 60), st.integers(1, 8), st.integers(2, 12))
def test_filler_comes_only_where_splitting_cannot_do_it(rows, batch_size, world_size):
    batches = take(ranks({"x": np.arange(rows)}, bl.Shuffled(batch_size), world_size))
    assert sorted(row for row in epoch_rows(batches, "index") if row >= 0) == list(range(rows))
    assert all(1 <= len(batch["x"]) <= batch_size for batch in batches)
    assert sum(not batch["valid"].all() for batch in batches) == max(len(batches) - rows, 0)


def test_batches_keep_their_members_on_any_world_size():
    data = {"x": lengths_only(np.random.default_rng(0).integers(1, 99, 3000))}
    alone, together = (take(ranks(data, bl.Buckets(10), size)) for size in (1, 7))
    members = [{tuple(batch["index"]) for batch in batches} for batches in (alone, together)]
    assert len(members[0] - members[1]) < 7


def test_the_batches_of_a_step_cost_about_the_same_and_steps_are_shuffled():
    data = {"x": lengths_only(np.random.default_rng(0).lognormal(5, 1, 40_000).astype(int))}
    costs = np.array(
        [[np.prod(b["x"].shape[:2]) for b in rank] for rank in ranks(data, bl.Buckets(20), 8)]
    )
    assert (costs.max(axis=0) / costs.mean(axis=0)).mean() < 1.03
    assert abs(np.corrcoef(costs[0].argsort(), range(costs.shape[1]))[0, 1]) < 0.25


def test_lanes_resume_when_the_total_number_of_lanes_is_unchanged():
    data = {"x": numbered(range(1, 40))}
    whole = [batch["x"] for batch in ranks(data, bl.Lanes(6, 4), 1)[0]]
    two = ranks(data, bl.Lanes(3, 4), 2)
    steps = list(zip(*[islice(loader, 5) for loader in two], strict=True))
    steps += zip(*ranks(data, bl.Lanes(2, 4), 3, two[0].state_dict()), strict=True)
    np.testing.assert_array_equal([np.concatenate([b["x"] for b in step]) for step in steps], whole)
    with pytest.raises(ValueError, match="total number of lanes must stay the same"):
        ranks(data, bl.Lanes(3, 4), 3, two[0].state_dict())


def test_lanes_check_a_state_again_once_the_ranks_are_known(monkeypatch):
    data, plan = {"x": numbered([20] * 40)}, bl.Lanes(2, 5)
    loaders = [bl.Loader(data, plan), bl.Loader(data, plan)]
    for world_size, loader in enumerate(loaders, start=1):
        saved = ranks(data, plan, world_size)[0]
        next(iter(saved))
        loader.load_state_dict(saved.state_dict())
    monkeypatch.setattr(
        "batchloom._sampler.ranks.torch_rank_info", lambda: bl._sampler.ranks.RankInfo(0, 2)
    )
    with pytest.raises(ValueError, match="total number of lanes"):
        list(loaders[0])
    assert len(list(loaders[1])) == len(loaders[1]) - 1


@pytest.mark.parametrize("seed", range(6))
def test_a_budget_splits_an_earlier_batch_rather_than_use_filler(seed):
    graphs = bl.Graphs(n_node=[10] * 40 + [1] * 10, n_edge=[0] * 50, senders=[], receivers=[])
    loader = bl.Loader({"g": graphs}, bl.Budget(max_nodes=10), seed=seed, rank=0, world_size=4)
    assert loader.report().filler == 0


def test_a_history_past_the_end_of_the_epoch_is_refused():
    loader = counting_loader(100, bl.Shuffled(10))
    with pytest.raises(ValueError, match="past the epoch's end"):
        loader.load_state_dict({**loader.state_dict(), "earlier": [[2, 4]], "step": 2})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 2, "world_size": 2}, "rank must be at most 1"),
        ({"world_size": 0}, "world_size must be at least 1"),
        ({"world_size": 2}, "has not started; pass both"),
        ({"rank": 1}, "has not started; pass both"),
    ],
)
def test_bad_ranks(options, message):
    with pytest.raises(ValueError, match=message):
        next(iter(counting_loader(4, bl.Shuffled(2), **options)))
