"""`Take`. test_every_column.py runs it over each kind of column too."""

import pickle

import numpy as np
import pytest

import batchloom as bl
from batchloom.cli import main
from batchloom.columns._concat import as_chunked
from plan_cases import CASES
from remedies import rows
from support import numbered, snapshots


def taken(column):
    """The same rows, in the same parts, looked up in a table that has each twice."""
    if isinstance(column, bl.Concat):
        return bl.Concat([taken(part) for part in as_chunked(column).parts])
    count = len(column)
    return bl.Take(bl.Concat([column, column]), np.arange(count) + np.arange(count) % 2 * count)


BY_SHARD = [name for name in CASES if name.startswith("shards")]


@pytest.mark.parametrize("name", ["shards", "shards-in-order", "shards-buckets"])
def test_by_shard_follows_the_shards_of_the_side_table(name):
    plan, data, *_ = CASES[name]
    loader = bl.Loader({key: taken(column) for key, column in data.items()}, plan, index=True)
    rows = np.concatenate([batch["index"] for batch in loader])
    assert sorted(rows) == list(range(len(next(iter(data.values())))))


@pytest.mark.parametrize("name", [name for name in CASES if name not in BY_SHARD])
def test_every_plan_sees_the_rows_that_are_taken(name):
    plan, data, *_ = CASES[name]
    options = {"index": True, "rank": 1, "world_size": 3}
    theirs = bl.Loader(data, plan, **options)
    ours = bl.Loader({key: taken(column) for key, column in data.items()}, plan, **options)
    assert str(ours.report()) == str(theirs.report())
    next(iter(theirs))
    ours.load_state_dict(theirs.state_dict())
    theirs.load_state_dict(theirs.state_dict())
    assert [snapshots(ours), snapshots(ours)] == [snapshots(theirs), snapshots(theirs)]


def test_the_column_is_borrowed_and_the_numbers_are_copied():
    table, numbers = np.array([10, 20, 30]), np.array([2, 0, 2])
    take = bl.Take(table, numbers)
    table[2], numbers[1] = 31, 99
    assert rows(take) == [31, 10, 31]
    assert repr(take) == "Take(int64[3], 3 rows)"


def test_columns_that_take_the_same_rows_share_them():
    numbers = np.arange(10_000) % 3
    data = {name: bl.Take(np.arange(3), numbers.tolist()) for name in "abc"}
    for each in (data, pickle.loads(pickle.dumps(data))):
        assert len({id(as_chunked(column).order) for column in each.values()}) == 1
    assert len(pickle.dumps(data)) < 1.1 * numbers.nbytes


def test_options_casts_and_lengths_go_through():
    words = bl.Take(numbered([1, 3]), [True, True])
    assert rows(bl.Take(words, [1, 0]).replace(pad_value=-1))[1][1:] == [-1, -1]
    assert bl.Take(words, [1, 1, 0]).lengths.tolist() == [3, 3, 1]
    assert rows(bl.Cast(bl.Take([300, 1.5, 2.5], [2, 1]), "uint8")) == [2, 1]
    assert not hasattr(bl.Take([1], [0]), "lengths")


@pytest.mark.parametrize(
    ("column", "numbers", "error", "message"),
    [
        ([1, 2], [0, 2], IndexError, r"from 0 to 1, .* but rows\[1\] is 2"),
        ([1, 2], [-1], IndexError, r"rows\[0\] is -1"),
        ([1, 2], [0.0, np.nan], TypeError, r"rows\[1\] is missing"),
        ([1, 2], [[0]], ValueError, "one-dimensional"),
        ([1, 2], [True], ValueError, "a mask of 1 flags, for 2 rows"),
        ({"a": [1]}, [0], TypeError, "the column of Take: expected an array"),
    ],
)
def test_bad_input(column, numbers, error, message):
    with pytest.raises(error, match=message):
        bl.Take(column, numbers)


def test_a_saved_set_holds_each_taken_row_once_and_no_other(tmp_path):
    table = np.arange(1000)[:, None].repeat(50, 1)
    names = bl.Objects([f"row {row}" for row in range(999)] + [None])  # the last cannot be saved
    numbers = [7, 500, 7] * 100
    bl.save(tmp_path / "a", {"x": bl.Take(table, numbers), "name": bl.Take(names, numbers)})
    assert np.load(next(tmp_path.glob("a/0-*-values.npy")))[:, 0].tolist() == [7, 500]
    assert np.load(next(tmp_path.glob("a/1-*-values.npy"))).tobytes() == b"row 7row 500"
    assert rows(bl.load(tmp_path / "a")["name"])[:3] == ["row 7", "row 500", "row 7"]

    bl.save(tmp_path / "b", {"x": bl.Take(table, slice(5, 8))})
    assert bl.load(tmp_path / "b")["x"][:, 0].tolist() == [5, 6, 7]


def test_a_damaged_order_is_refused_and_a_later_change_cannot_harm(tmp_path):
    bl.save(tmp_path, {"x": bl.Take([5, 6], [1, 0, 1])})
    loaded = bl.load(tmp_path)["x"]
    np.load(next(tmp_path.glob("*-order.npy")), mmap_mode="r+")[1] = 2
    assert rows(loaded) == [6, 5, 6]
    with pytest.raises(ValueError, match=r"damaged .*rows\[1\] is 2"):
        bl.load(tmp_path)


def test_the_commands_take_a_saved_one(tmp_path, capsys):
    data = {"x": bl.Take(np.eye(3), [2, 0] * 40), "y": bl.Take(numbered([1, 4]), [1, 1, 0, 1] * 20)}
    bl.save(tmp_path / "a", data)
    assert main(["convert", str(tmp_path / "a"), str(tmp_path / "b")]) == 0
    assert "y: sequences of int64" in capsys.readouterr().out
    assert rows(bl.load(tmp_path / "b")["y"]) == rows(data["y"])
    assert main(["bench", str(tmp_path / "a"), "--seconds", "0.01"]) == 0


def noisy(length, rng):
    return {"ones": np.ones(length), "noise": rng.random()}


def test_each_row_that_takes_a_maps_item_has_its_own_draws(tmp_path):
    take = bl.Take(bl.Map([1, 3], noisy, lengths={"ones": [1, 3]}), [1, 0, 1, 1])
    loader = bl.Loader(pickle.loads(pickle.dumps(take)), bl.Buckets(4, num_buckets=1))
    (batch,) = loader
    assert sorted(batch["ones_lengths"]) == sorted(batch["ones"].sum(1)) == [1, 3, 3, 3]
    assert len(set(batch["noise"].tolist())) == 4
    assert loader.report().frames["ones"].real == 10
    with pytest.raises(TypeError, match=r"Map\(2 items, noisy\) cannot be saved"):
        bl.save(tmp_path, {"x": take})
