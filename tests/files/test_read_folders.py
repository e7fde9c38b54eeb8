"""Which files of a folder `io.read` takes."""

from pathlib import Path

import numpy as np
import pytest

from batchloom.io import read
from sample_files import need, rows_of, write

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def make(*names):
    """A table of one row under each name."""
    for number, path in enumerate(Path("set", name) for name in names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"n\n{number}\n")


def test_numbered_files_lie_in_the_order_of_their_numbers(caplog):
    make(*(f"part-{number}.csv" for number in range(12)), "README.md", "_SUCCESS")
    assert rows_of(read("set")) == {"n": list(range(12))}
    assert caplog.messages == []


@pytest.mark.parametrize(
    ("folder", "stray"),
    [
        ("parquet-parts", "plot.png"),
        ("parquet-parts", "empty.parquet"),
        ("sounds", "cover.jpg"),
        ("sounds", "d.mp3"),
        ("photos", "cat/3.gif"),
        ("photos", "metadata.csv"),
        ("shards", "more.json"),
    ],
)
def test_a_file_that_is_left_out_is_named(folder, stray, caplog):
    expected = write(folder)
    Path(folder, stray).touch()
    assert rows_of(read(folder)) == expected
    assert f"leaves out 1 file: {stray!r}" in caplog.text


def test_a_folder_of_kaldis(caplog):
    expected = write("feats.scp")
    Path("utt2spk").touch()
    assert rows_of(read(".")) == expected
    assert "leaves out 1 file: 'utt2spk'" in caplog.text


@pytest.mark.parametrize(
    ("names", "advice", "chosen"),
    [
        (["a.csv", "plot.png"], "name the files or the folder", "a.csv"),
        (["a/1.csv", "b/1.csv"], "name the files or the folder", "a"),
        (["train/1.csv", "val/1.png"], "splits 'train', 'val'; give the folder of one", "train"),
        (["train-0.csv", "test-0.csv"], "'test', 'train'; name the files of one", "train-0.csv"),
    ],
)
def test_several_data_sets_are_not_taken_for_one(names, advice, chosen):
    make(*names)
    with pytest.raises(ValueError, match=advice):
        read("set")
    assert rows_of(read(f"set/{chosen}")) == {"n": [0]}


def test_one_partition_keeps_the_columns_of_its_folders():
    write("partitioned")
    rows = rows_of(read("partitioned/year=10", columns=["code", "year"]))
    assert rows == {"code": ["007", "a/b"], "year": [10, 10]}


def test_arrays_with_names_of_their_own_are_columns():
    np.save("x.npy", [1, 2])
    np.save("y.npy", [3, 4])
    assert rows_of(read(".")) == {"x": [1, 2], "y": [3, 4]}


def test_a_sample_of_another_width_is_named():
    write("utterances")
    np.save("utterances/utt12.npy", np.ones((2, 3), np.float32))
    with pytest.raises(ValueError, match=r"utt12\.npy holds float32\[2, 3\], but utt9"):
        read("utterances")


def test_shards_beside_another_file():
    write("shards")
    need("pandas").DataFrame({"n": [1]}).to_csv("a.csv")
    with pytest.raises(ValueError, match=r"a\.csv is of another kind than shards/shard-0\.tar"):
        read(["shards", "a.csv"])
