import json
import os
import pickle

import numpy as np
import pytest

import batchloom as bl
from support import numbered, real_frames, snapshots


def piece(first, count):
    rows = np.arange(first, first + count)
    return {
        "a/b": np.asfortranarray(rows[:, None].repeat(3, 1).astype(">f4")),
        "ragged": bl.Ragged.from_list(
            [np.full(row % 4, 1.0 * row) for row in rows], pad_value=np.nan
        ),
        "records": rows.astype("i2,U3"),
    }


def whole(data):
    return snapshots(bl.Loader(data, bl.Shuffled(4)))


def test_pieces_are_appended_into_plain_mapped_files(tmp_path):
    bl.save(tmp_path / "new/data", (piece(first, 5) for first in range(0, 20, 5)))
    loaded = bl.load(tmp_path / "new/data")
    assert whole(loaded) == whole(piece(0, 20))
    assert isinstance(loaded["a/b"], np.memmap)
    assert not loaded["ragged"].values.flags.writeable
    shapes = [np.load(path).shape for path in sorted(tmp_path.glob("new/data/*.npy"))]
    assert shapes == [(20, 3), (30,), (20,), (20,)]


def test_zero_rows_and_a_slice_of_offsets(tmp_path):
    column = numbered([1, 2, 3])
    bl.save(tmp_path / "slice", {"x": bl.Ragged(column.values, column.offsets[1:3])})
    assert real_frames(next(iter(bl.Loader(bl.load(tmp_path / "slice"), bl.Shuffled(1))))) == [
        [2000, 2001]
    ]
    bl.save(tmp_path / "none", {"x": np.empty((0, 3)), "y": numbered([])})
    assert whole(bl.load(tmp_path / "none")) == []


def test_dtypes_that_numpy_lacks(tmp_path):
    torch, ml_dtypes = pytest.importorskip("torch"), pytest.importorskip("ml_dtypes")
    bl.save(
        tmp_path, {"t": torch.arange(3).bfloat16(), "n": np.arange(3).astype(ml_dtypes.bfloat16)}
    )
    loaded = bl.load(tmp_path)
    assert (loaded["t"].dtype, loaded["n"].dtype) == (torch.bfloat16, ml_dtypes.bfloat16)
    assert loaded["t"].tolist() == loaded["n"].tolist() == [0, 1, 2]


def test_a_failed_save_leaves_the_old_data_and_nothing_else(tmp_path):
    bl.save(tmp_path / "data", piece(0, 5))
    mapped = bl.load(tmp_path / "data")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        bl.save(tmp_path / "data", piece(5, 5))
    with pytest.raises(ValueError, match=r"column 'x' of chunk 1: its dtype is int64, .*chunk 0"):
        bl.save(tmp_path / "data", [{"x": [1.0]}, {"x": [1]}], overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["data"]
    assert whole(bl.load(tmp_path / "data")) == whole(piece(0, 5))

    bl.save(tmp_path / "data", piece(5, 5), overwrite=True)
    assert whole(bl.load(tmp_path / "data")) == whole(piece(5, 5))
    assert whole(mapped) == whole(piece(0, 5))


def test_overwrite_spares_a_folder_with_other_files(tmp_path):
    bl.save(tmp_path, {"x": [1]})
    (tmp_path / "notes.txt").touch()
    with pytest.raises(FileExistsError):
        bl.save(tmp_path, {"x": [2]}, overwrite=True)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: os.truncate(path, path.stat().st_size - 1),
        lambda path: os.truncate(path, 20),
        lambda path: os.truncate(path, path.stat().st_size + 8),
        lambda path: np.save(path, np.arange(4)),
        lambda path: np.save(path, np.arange(3.0)),
        lambda path: np.save(path, np.array([None] * 3)),
        lambda path: path.unlink(),
    ],
)
def test_a_damaged_file_is_refused_by_name(tmp_path, damage):
    bl.save(tmp_path, {"x": np.arange(3)})
    (path,) = tmp_path.glob("*.npy")
    damage(path)
    with pytest.raises(OSError, match=path.name):
        bl.load(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "needs a newer batchloom"),
        ('"rows": 3', '"rows": 4', "column 'x': it has 3 rows"),
        ('"file": "', '"file": "../', "not inside the folder"),
        ('"array"', '"video"', "does not know"),
        ('"parts"', '"pats"', "damaged"),
        ("{", "", "manifest.json"),
    ],
)
def test_a_damaged_manifest(tmp_path, old, new, message):
    bl.save(tmp_path, {"x": np.arange(3)})
    path = tmp_path / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text())).replace(old, new))
    with pytest.raises(ValueError, match=message):
        bl.load(tmp_path)


def test_a_mapped_column_is_pickled_as_its_path(tmp_path):
    bl.save(tmp_path, {"x": np.arange(10**6).reshape(-1, 10)})
    view = bl.load(tmp_path)["x"][::-3, 2:5]
    loader = bl.Loader({"x": view}, bl.Shuffled(9999, block=100))
    sent = pickle.dumps(loader)
    assert len(sent) < 2000
    assert snapshots(pickle.loads(sent)) == snapshots(loader)


def test_a_replaced_file_is_never_read_in_place_of_the_mapped_one(tmp_path):
    bl.save(tmp_path, {"x": np.arange(6)})
    loader = bl.Loader(bl.load(tmp_path), bl.Sequential(6))
    early = pickle.dumps(loader)
    bl.save(tmp_path, {"x": np.arange(6) + 0.5}, overwrite=True)
    assert snapshots(pickle.loads(pickle.dumps(loader))) == snapshots(loader)
    with pytest.raises(OSError, match="has been replaced"):
        pickle.loads(early)


def test_a_copy_on_write_mapping_is_pickled_by_value(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros(3))
    changed = np.load(tmp_path / "x.npy", mmap_mode="c")
    changed[:] = 7
    (batch,) = pickle.loads(pickle.dumps(bl.Loader({"x": changed}, bl.Sequential(3))))
    assert batch["x"].tolist() == [7, 7, 7]
