"""Row maps, chunk tables and borrowed offsets."""

import pickle

import numpy as np
import pytest

import batchloom as bl
from batchloom import _core
from batchloom._batcher.batcher import Batcher
from batchloom._batcher.targets.numpy import TARGET
from batchloom._schema.generated import INDEX
from batchloom.columns._table import Table
from plan_cases import CASES, ROWS
from support import real_frames, snapshot, snapshots

EVERYTHING = Table(CASES["every-column"].data)
MANY = 2**20 + 5  # offsets that are not read through when the column is made


def take(table, rows, **options):
    return snapshot(Batcher(table, TARGET, [INDEX]).take(rows, **options))


def test_every_kind_of_column_can_be_subset():
    first, second = (np.random.default_rng(0).integers(n, size=50) for n in (ROWS, 50))
    subset = EVERYTHING.subset(first).subset(second)
    assert take(subset, [3, 3, 49]) == take(EVERYTHING, first[second][[3, 3, 49]])
    assert len({id(rows) for rows in subset.row_maps.values()}) == 1
    sizes = zip(subset.data_sizes.per_row(), EVERYTHING.data_sizes.per_row(), strict=True)
    assert all(np.array_equal(own, whole[first[second]]) for own, whole in sizes)


def test_subsets_and_whole_tables_can_be_joined():
    table = Table.concat([EVERYTHING.subset(np.array([7, 2])), EVERYTHING])
    ours, expected = take(table, [1, 2, 0]), take(EVERYTHING, [2, 0, 7])
    assert {**ours, "index": None} == {**expected, "index": None}


def test_listed_rows_are_augmented_by_seed_and_epoch_as_a_plans_are():
    rows, options = np.arange(ROWS), {"seed": 4, "epoch": 9}
    loader = bl.Loader(CASES["every-column"].data, bl.Sequential(10), seed=4, index=True)
    loader.set_epoch(9)
    expected = snapshots(loader)
    batcher = Batcher(EVERYTHING, TARGET, [INDEX])
    assert snapshots(batcher.run(_core.Listed(rows, 10), **options)) == expected
    assert take(EVERYTHING, rows[20:30], step=2, **options) == expected[2]
    assert take(EVERYTHING, rows[20:30], step=2) != expected[2]


def test_kernels_with_one_stream_draw_alike_and_others_do_not():
    image = CASES["every-column"].data["image"]
    views = {"a": 0, "b": 1, "c": 1, "d": 2}
    batch = take(Table({name: image.replace(view=n) for name, n in views.items()}), range(20))
    assert batch["b"] == batch["c"]
    assert len({batch[name] for name in "abcd"}) == 3


def test_a_chunk_table_is_built_once_for_all_passes(monkeypatch):
    built, dense = [], _core.Dense
    monkeypatch.setattr(_core, "Dense", lambda *given: built.append(given) or dense(*given))
    loader = bl.Loader({"x": bl.Concat([np.arange(3)] * 50)}, bl.Shuffled(7))
    assert [len(list(loader)) for _ in range(3)] == [22] * 3
    assert len(built) == 1


def mapped(path, offsets, mode="r"):
    np.save(path, offsets)
    return np.load(path, mmap_mode=mode)


@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_mapped_offsets_are_borrowed_shared_and_pickled_as_a_path(tmp_path, dtype):
    offsets = mapped(tmp_path / "offsets.npy", 2 * np.arange(MANY, dtype=dtype))
    values = mapped(tmp_path / "values.npy", np.arange(2 * MANY, dtype="i4"))
    x, y = bl.Ragged(values, offsets), bl.Ragged(values, offsets, shift=1)
    assert np.shares_memory(x._offsets.array, offsets)
    assert x._offsets is y._offsets
    loader = bl.Loader({"x": x, "y": y}, bl.Shuffled(3), index=True)
    sent = pickle.dumps(loader)
    assert len(sent) < 3000
    batch = next(iter(pickle.loads(sent)))
    assert real_frames(batch) == [[2 * row, 2 * row + 1] for row in batch["index"]]
    assert "lengths" not in vars(x._offsets)
    assert (x.offsets.dtype, x.lengths.dtype, x[-1].tolist()[0]) == ("i8", "i8", 2 * MANY - 4)


def test_offsets_that_the_caller_can_write_to_are_copied(tmp_path):
    owned, base = np.array([0, 1, 3]), np.array([0, 1, 3])
    owned.flags.writeable = False
    given = [owned, np.broadcast_to(base, 3), mapped(tmp_path / "offsets.npy", base, "r+")]
    columns = [bl.Ragged([7, 8, 9], offsets) for offsets in given]
    owned.flags.writeable = True
    owned[1] = base[1] = given[2][1] = 2
    assert [column[0].tolist() for column in columns] == [[7]] * 3
    assert bl.Ragged([1, 2, 3], columns[0].offsets)._offsets is columns[0]._offsets


@pytest.mark.parametrize("dtype", ["i4", "i8"])
@pytest.mark.parametrize("bad", [-1, 0, 2**31 - 1])
def test_bad_mapped_offsets_are_refused_as_they_are_used(tmp_path, dtype, bad):
    offsets = np.arange(MANY, dtype=dtype)
    offsets[3] = bad
    column = bl.Ragged(np.arange(MANY), mapped(tmp_path / "offsets.npy", offsets))
    batches = iter(bl.Loader({"x": column}, bl.Sequential(2)))
    assert real_frames(next(batches)) == [[0], [1]]
    with pytest.raises(ValueError, match=f"column 'x': the offsets of row 2 are 2 and {bad}"):
        next(batches)
    assert real_frames(next(batches)) == [[4], [5]]
    with pytest.raises(ValueError, match="offsets of sequence 2"):
        column[2]
    with pytest.raises(ValueError, match=r"offsets\[[34]\]"):
        bl.Loader({"x": column}, bl.Buckets(2))


def test_offsets_that_change_under_a_plan_never_read_outside_the_values(tmp_path):
    writer = mapped(tmp_path / "offsets.npy", np.array([0, 2, 4]), "r+")
    column = bl.Ragged(np.arange(4), np.load(tmp_path / "offsets.npy", mmap_mode="r"))
    loader = bl.Loader({"x": column}, bl.Buckets(2, pad_to="boundary", shuffle=False))
    writer[1] = 0
    with pytest.raises(ValueError, match="offsets of row 1 have changed"):
        list(loader)


class Tagged(bl.Ragged):
    def __init__(self, tag):
        super().__init__([1, 2], [0, 2])
        self._tag = tag


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_a_subclass_and_added_attributes_are_pickled(protocol):
    column = Tagged("a")
    column.note = 3
    copy = pickle.loads(pickle.dumps(column, protocol))
    assert (type(copy), copy._tag, copy.note, copy[0].tolist()) == (Tagged, "a", 3, [1, 2])
