"""A mapped column is pickled as a path, and only as one that holds its values."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import batchloom as bl
from batchloom._arrays import mapped_file, memmap
from batchloom._stored.migrate.modules import map_again_version_1
from support import snapshots

VALUES = np.arange(12_500)


def loader_of(values):
    return bl.Loader({"x": values}, bl.Sequential(500))


def copy_of(loader):
    return pickle.loads(pickle.dumps(loader))


@pytest.fixture(params=["the kernel names mapped files", "it does not"])
def mapped(request, tmp_path, monkeypatch):
    """The caller's own memmap of x.npy in the working directory."""
    if request.param == "it does not":
        monkeypatch.setattr(mapped_file, "_name_in_kernel", lambda _: None)
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", VALUES)
    return np.load("x.npy", mmap_mode="r")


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


def test_a_folder_overwritten_before_the_loader_is_made(tmp_path):
    bl.save(tmp_path, {"x": VALUES})
    old = bl.load(tmp_path)["x"]
    bl.save(tmp_path, {"x": -VALUES}, overwrite=True)
    assert snapshots(copy_of(loader_of(old))) == snapshots(loader_of(VALUES))


def test_the_callers_file_replaced_before_the_loader_is_made(mapped):
    np.save("new.npy", np.where(VALUES == 6000, 0, VALUES))
    Path("new.npy").replace("x.npy")
    assert snapshots(copy_of(loader_of(mapped))) == snapshots(loader_of(VALUES))


@pytest.mark.parametrize(
    "view",
    [
        lambda x: sliding_window_view(x, 1000)[:600],
        lambda x: as_strided(x[900:], (600, 300), (8, -16)),
        lambda x: np.broadcast_to(x[:, None], (len(x), 3)),
        lambda x: np.frombuffer(memoryview(x), ">i4", offset=4),
        lambda x: x.view([("a", "<i2"), ("b", ">i2", 2), ("c", "S2")])[["c", "b"]],
        lambda x: x.view("M8[ms]"),
        lambda x: x.view(pytest.importorskip("ml_dtypes").bfloat16),
    ],
)
def test_every_kind_of_view_travels_as_a_path(mapped, view):
    values = view(mapped)
    assert memmap.mapping_of(values) is mapped
    assert len(pickle.dumps(copy_of(loader_of(values)))) < 2000
    again = memmap.map_again(memmap.reference_to(values, memmap.file_identity(values)))
    np.testing.assert_array_equal(again, values)
    assert again.dtype == values.dtype


def test_a_relative_path_and_another_working_directory(mapped):
    bl.save("data", {"x": VALUES})
    columns = [mapped, bl.load("data")["x"]]
    bl.save("other/data", {"x": -VALUES})
    os.chdir("other")
    np.save("x.npy", -VALUES)
    for column in columns:
        sent = pickle.dumps(loader_of(column))
        assert len(sent) < 2000
        assert snapshots(pickle.loads(sent)) == snapshots(loader_of(VALUES))


@pytest.mark.parametrize("only", ["the time changes", "the values change"])
def test_a_file_with_the_same_inode_and_size_is_not_the_same_file(mapped, only):
    os.utime("x.npy", (1, 1))
    loader = loader_of(mapped)
    early = pickle.dumps(loader)
    if only == "the time changes":
        np.save("x.npy", np.where(VALUES == 6000, 0, VALUES))
    else:
        np.save("x.npy", -VALUES)
        os.utime("x.npy", (1, 1))
    with pytest.raises(OSError, match=r"x\.npy has been replaced, changed"):
        pickle.loads(early)
    assert snapshots(copy_of(loader)) == snapshots(loader)


def test_a_writable_mapping_is_pickled_as_it_is_now(tmp_path):
    values = np.memmap(tmp_path / "x", np.int64, "w+", shape=VALUES.shape)
    loader = loader_of(values)
    values[:] = VALUES
    sent = pickle.dumps(loader)
    assert len(sent) < 2000
    assert snapshots(pickle.loads(sent)) == snapshots(loader_of(VALUES))


def test_a_file_that_was_cut_is_not_read(tmp_path):
    bl.save(tmp_path, {"x": VALUES})
    loader = loader_of(bl.load(tmp_path)["x"])
    os.truncate(next(tmp_path.glob("*.npy")), 5000)
    with pytest.raises(OSError, match=r"0-x.*npy: it has been cut"):
        pickle.dumps(loader)


def test_the_call_in_the_first_releases_pickles(mapped):
    status = Path("x.npy").stat()
    rest = (mapped.offset, mapped.nbytes, 16, (3,), (-8,), mapped.dtype)
    again = map_again_version_1("x.npy", (status.st_ino, status.st_size), *rest)
    assert again.tolist() == [2, 1, 0]
    with pytest.raises(OSError, match="has been replaced"):
        map_again_version_1("x.npy", (status.st_ino + 1, status.st_size), *rest)
