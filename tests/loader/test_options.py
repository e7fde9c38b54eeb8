"""rows=, transform=, a list of tables and seek(), with every plan where they depend on one."""

import pickle
import threading

import numpy as np
import pytest

import batchloom as bl
from plan_cases import CASES, ROWS
from support import counting_loader, epoch_rows, numbered, real_frames, snapshots

EVERYTHING = CASES["every-column"].data


@pytest.mark.parametrize("name", CASES)
def test_all_the_rows_in_order_change_no_batch(name):
    plan, data = CASES[name][:2]
    whole, listed = (bl.Loader(data, plan, index=True, rows=r) for r in (None, range(ROWS)))
    assert snapshots(listed) == snapshots(whole)


@pytest.mark.parametrize(
    "plan",
    [
        bl.Shuffled(4),
        bl.Buckets(max_tokens=40),
        bl.Packed(2, 30),
        bl.Lanes(3, 4),
        bl.Windows(4, 3, short="drop"),
    ],
    ids=repr,
)
def test_a_subset_gives_the_batches_of_a_copy_but_source_rows(plan):
    lengths, rows = np.arange(30), np.array([29, 3, 3, 17, 8, 0, 21, 29])
    column = numbered(lengths)
    subset = bl.Loader({"x": column, "row": lengths}, plan, rows=rows, index=True)
    copy = bl.Loader({"x": bl.Ragged.from_list([column[row] for row in rows]), "row": rows}, plan)
    assert subset.report() == copy.report()
    batches = list(pickle.loads(pickle.dumps(subset)))
    for batch in batches:
        index = batch.pop("index")
        assert (index == batch["row"])[index >= 0].all()
    assert snapshots(batches) == snapshots(copy)


@pytest.mark.parametrize(
    "rows",
    [[1, 3], np.array([1, 3], "u1"), range(1, 5, 2), slice(1, None, 2), np.arange(5) % 2 > 0],
)
def test_ways_to_name_rows(rows):
    assert epoch_rows(counting_loader(5, bl.Sequential(9), rows=rows)) == [1, 3]


def test_rows_are_copied_and_may_be_none_at_all():
    rows = np.array([1, 3])
    loader = counting_loader(5, bl.Sequential(9), rows=rows)
    rows[:] = 10**9
    assert epoch_rows(loader) == [1, 3]
    assert list(bl.Loader(EVERYTHING, bl.Shuffled(2), rows=[])) == []


@pytest.mark.parametrize(
    ("rows", "error", "message"),
    [
        ([0, 5], IndexError, r"from 0 to 4, .*rows\[1\] is 5"),
        ([-1, 2], IndexError, r"rows\[0\] is -1"),
        (np.array([2**63], "u8"), IndexError, str(2**63)),
        (range(10**15), IndexError, "it has 999999999999999"),
        ([True], ValueError, "a mask of 1 flags, for 5 rows"),
        ([0.5], TypeError, "integers or a mask"),
        ([[0]], ValueError, "one-dimensional"),
    ],
)
def test_bad_rows(rows, error, message):
    with pytest.raises(error, match=message):
        counting_loader(5, bl.Sequential(2), rows=rows)


def test_a_state_does_not_load_into_another_subset():
    first, second = (counting_loader(9, bl.Shuffled(2), rows=rows) for rows in ([0, 1], [0, 2]))
    with pytest.raises(ValueError, match=r"other .* rows"):
        first.load_state_dict(second.state_dict())


@pytest.mark.parametrize("plan", [bl.Mixture(10, [1, 1]), bl.Buckets(10, mix=[1, 1])], ids=repr)
def test_a_shuffled_subset_keeps_its_parts(plan):
    tables = [{"x": numbered([2] * size)} for size in (900, 100)]
    rows = bl.Permutation(1000)[:800]
    seen = np.array(epoch_rows(bl.Loader(tables, plan, rows=rows, index=True), "index"))
    assert set(seen) <= set(rows)
    assert 0.49 < (seen >= 900).mean() < 0.51


def test_weights_for_rows_are_never_put_out_of_step():
    plan = bl.Buckets(2, mix=[1, 1], weights=[1, 2])
    with pytest.raises(ValueError, match="rows must be sorted"):
        bl.Loader([{"x": numbered([2])}] * 2, plan, rows=[1, 0])


def test_a_list_of_tables_is_their_columns_joined_and_each_is_one_part():
    chunked = {"y": bl.Concat([[1], [2]]), "x": numbered([1, 2])}
    tables = [{"x": numbered([3]), "y": [0]}, chunked]
    (batch,) = bl.Loader(tables, bl.Sequential(3))
    assert (batch["y"].tolist(), list(map(len, real_frames(batch)))) == ([0, 1, 2], [3, 1, 2])
    assert set(epoch_rows(bl.Loader(tables, bl.Mixture(3, [0, 1])), "y")) == {1, 2}


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ([], "at least one table"),
        ([{"x": [1]}, {"y": [1]}], r"table 1: its columns are \['y'\]"),
        ([{"x": [1]}, {"x": [1.5]}], "column 'x': part 1 of Concat: its dtype"),
        ([{"x": [1], "y": [1, 2]}, {"x": [1, 2], "y": [1]}], "table 0: all columns need"),
        ([np.zeros(3)], "table 0: data must map names to columns"),
    ],
)
def test_bad_tables(tables, message):
    with pytest.raises((TypeError, ValueError), match=message):
        bl.Loader(tables, bl.Sequential(1))


def test_a_transform_runs_on_the_calling_thread_and_only_when_asked():
    calls = []

    def transform(batch):
        calls.append(threading.get_ident())
        return None if len(calls) == 2 else 1 // int(batch["x"][0] - 2)

    loader = counting_loader(4, bl.Sequential(1), transform=transform, threads=3)
    batches = iter(loader)
    assert [next(batches), next(batches), len(calls)] == [-1, None, 2]
    with pytest.raises(ZeroDivisionError):
        next(batches)
    assert loader.state_dict()["step"] == 3
    assert (list(batches), set(calls)) == ([1], {threading.get_ident()})


@pytest.mark.parametrize("device", [None, "cpu"])
def test_a_transform_cannot_end_the_pass_in_silence(device):
    pytest.importorskip("torch")
    loader = counting_loader(
        4, bl.Sequential(1), transform=lambda _: next(iter(())), to="torch", device=device
    )
    with pytest.raises(RuntimeError, match="transform raised StopIteration"):
        list(loader)


def test_a_transform_is_checked_and_pickled():
    with pytest.raises(TypeError, match="transform must be a function"):
        counting_loader(4, bl.Sequential(1), transform="flip")
    loader = counting_loader(4, bl.Sequential(2), transform=len)
    assert list(pickle.loads(pickle.dumps(loader))) == [1, 1]


@pytest.mark.parametrize("ranks", [{}, {"rank": 1, "world_size": 3}])
@pytest.mark.parametrize("name", CASES)
def test_seek(name, ranks):
    plan, data = CASES[name][:2]
    loader = bl.Loader(data, plan, **ranks)
    loader.set_epoch(3)
    third, fourth = snapshots(loader), snapshots(loader)
    for step in (0, len(loader) // 2, len(loader)):
        loader.seek(3, step)
        assert snapshots(loader) == (third[step:] or fourth)
    with pytest.raises(ValueError, match=f"step must be at most {len(loader)}"):
        loader.seek(0, len(loader) + 1)
