"""Passes, epochs and saved state."""

import json
from itertools import islice

import numpy as np
import pytest

import batchloom as bl
from support import counting_loader, epoch_rows


def order(epoch):
    return list(bl.Permutation(100, epoch=epoch))


def make():
    return counting_loader(100, bl.Shuffled(10))


def position(loader):
    state = loader.state_dict()
    return state["epoch"], state["step"]


def stopped_at(epoch, step):
    loader = make()
    loader.set_epoch(epoch)
    list(islice(loader, step))
    return loader


def test_a_break_keeps_the_position_but_the_next_pass_is_a_new_epoch():
    loader = stopped_at(0, 3)
    assert (loader.epoch, position(loader)) == (0, (0, 3))
    assert epoch_rows(loader) == order(1)


def test_an_unused_iterator_changes_nothing():
    loader = make()
    iter(loader)
    batches = iter(loader)
    loader.set_epoch(7)
    assert epoch_rows(batches) == order(7)
    assert list(batches) == []
    assert loader.epoch == 8


def test_the_last_batch_ends_the_epoch_without_exhaustion():
    loader = stopped_at(0, 10)
    assert (loader.epoch, position(loader)) == (1, (1, 0))
    assert epoch_rows(loader) == order(1)


@pytest.mark.parametrize("step", [3, 10])
def test_set_epoch_repeats_an_epoch(step):
    loader = stopped_at(4, step)
    loader.set_epoch(4)
    assert epoch_rows(loader) == order(4)


@pytest.mark.parametrize(("named", "expected"), [(4, order(4)[30:]), (5, order(5))])
def test_only_naming_the_restored_epoch_keeps_the_position(named, expected):
    loader = make()
    loader.load_state_dict(stopped_at(4, 3).state_dict())
    batches = iter(loader)
    loader.set_epoch(named)
    assert epoch_rows(batches) == expected


def test_two_iterators_are_two_epochs_and_the_state_follows_the_newer():
    loader = make()
    older, newer = iter(loader), iter(loader)
    started = epoch_rows(islice(older, 1)), epoch_rows(islice(newer, 2))
    assert started[0] + epoch_rows(older) == order(0)
    assert position(loader) == (1, 2)
    assert started[1] + epoch_rows(newer) == order(1)


def test_loading_a_state_detaches_a_running_pass():
    loader = make()
    running = iter(loader)
    next(running)
    loader.load_state_dict(stopped_at(4, 3).state_dict())
    assert epoch_rows(running) == order(0)[10:]
    assert position(loader) == (4, 3)


def test_state_is_small_and_does_not_depend_on_how_batches_are_made():
    plan = bl.Weighted(np.int64(10), np.ones(100_000, np.float32))
    state = counting_loader(100_000, plan, seed=np.uint64(3)).state_dict()
    assert len(json.dumps(state)) < 300
    other = counting_loader(100_000, bl.Weighted(10, [1] * 100_000), seed=3, threads=3, index=True)
    assert other.state_dict() == state


def mixture(sizes):
    return bl.Loader({"x": bl.Concat([np.zeros(size) for size in sizes])}, bl.Mixture(2, [1, 1]))


@pytest.mark.parametrize(
    ("saved", "loaded", "message"),
    [
        (make(), counting_loader(100, bl.Shuffled(10), seed=1), "seed 0.* now 1"),
        (make(), counting_loader(101, bl.Shuffled(10)), "100 rows.* now 101"),
        (make(), counting_loader(100, bl.Shuffled(11)), "batch_size=10.*batch_size=11"),
        (make(), counting_loader(100, bl.Sequential(10)), "Shuffled.*Sequential"),
        (
            counting_loader(20, bl.Weighted(2, [1] * 20)),
            counting_loader(20, bl.Weighted(2, [1] * 19 + [2])),
            "other weights",
        ),
        (mixture([4, 6]), mixture([5, 5]), "parts"),
    ],
)
def test_state_from_another_loader_is_refused(saved, loaded, message):
    with pytest.raises(ValueError, match=f"cannot load this state: .*{message}"):
        loaded.load_state_dict(saved.state_dict())


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"version": 4}, ValueError, "version 4, which needs a newer batchloom"),
        ({"step": 10}, ValueError, "step must be at most 9"),
        ({"step": -1}, ValueError, "step must be at least 0"),
        ({"epoch": "1"}, TypeError, "epoch must be an integer"),
    ],
)
def test_a_damaged_state_is_refused_and_changes_nothing(change, error, message):
    loader = stopped_at(1, 2)
    with pytest.raises(error, match=message):
        loader.load_state_dict({**loader.state_dict(), **change})
    assert position(loader) == (1, 2)


def test_something_else_than_a_state_is_refused():
    with pytest.raises(ValueError, match="lacks 'version'"):
        make().load_state_dict({"weight": 1})
    with pytest.raises(TypeError, match="not str"):
        make().load_state_dict("{}")


def test_repr_shows_data_plan_and_position():
    assert repr(stopped_at(2, 3)) == (
        "<Loader {'x': int64[100]}, Shuffled(batch_size=10), seed=0, to='numpy': "
        "epoch 2, step 3 of 10>"
    )
