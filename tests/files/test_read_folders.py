"""Which files of a folder `io.read` takes."""

from pathlib import Path

import numpy as np
import pytest

import batchloom as bl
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
        ("sounds", "d.m4a"),
        ("photos", "cat/3.gif"),
        ("photos", "empty.csv"),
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


def images(*names, size=(40, 30)):
    """The level of each is its place, from 1."""
    for level, path in enumerate((Path("set", name) for name in names), 1):
        path.parent.mkdir(parents=True, exist_ok=True)
        need("PIL.Image").new("L", size, level).save(path, "PNG")


@pytest.mark.parametrize("side", [32, 1000])
@pytest.mark.parametrize("options", [{}, {"size": 64}, {"size": (16, 300)}])
def test_the_picture_fills_the_batch(side, options):
    pixels = np.full((side, side), 50, np.uint8)
    pixels[:, side // 8 : -side // 8] = 200
    need("PIL.Image").fromarray(pixels).save("a.png")
    column = read(".")["image"]
    bl.save("saved", {"x": column})
    for each in (column, bl.load("saved")["x"]):
        (batch,) = bl.Loader({"x": each.replace(dtype="uint8", **options)}, bl.Sequential(1))
        width = batch["x"].shape[-1]
        assert (batch["x"][..., [0, width // 2, -1]] == [50, 200, 50]).all()
    assert len(column.replace(crop="random_resized")) == 1


@pytest.mark.parametrize("wrapper", ["", "pets/", "archive/train/"])
def test_classes_inside_a_wrapper_and_beside_what_macos_adds(wrapper):
    images(*(wrapper + name for name in ("cat/1.png", "train/1.png", "train/old/2.png")))
    Path("set/__MACOSX/cat").mkdir(parents=True)
    Path("set/__MACOSX/cat/._1.png").touch()
    assert rows_of(read("set")) == {"image": [1, 2, 3], "label": [0, 1, 1]}
    assert bl.Images.from_folder(f"set/{wrapper}", size=8).classes == ["cat", "train"]


@pytest.mark.parametrize(
    "folders",
    [
        *[("train2017", "val2017"), ("x/seg_test", "x/seg_train", "x/seg_pred")],
        *[("Test/a", "Train/a"), ("trainA", "trainB", "testA"), ("TrainSet", "TestSet")],
        *[("trainset/a", "testset/a"), ("train/a", "unlabeled")],
    ],
)
def test_splits_are_not_classes(folders):
    images(*(f"{each}/1.png" for each in folders))
    with pytest.raises(ValueError, match="holds the splits"):
        read("set")
    assert rows_of(read(f"set/{folders[0]}")) == {"image": [1]}


@pytest.mark.parametrize(
    "names",
    [
        ("images/1.png", "masks/1.png"),
        ("1.png", "small/1.png"),
        ("JPEGImages/1.png", "SegmentationClass/1.png"),
    ],
)
def test_other_folders_that_are_not_classes(names):
    images(*names)
    with pytest.raises(ValueError, match="do not look like classes; give one of them"):
        read("set")
    assert rows_of(read(Path("set", names[1]).parent)) == {"image": [2]}


def test_a_class_without_files_keeps_its_number():
    images("ant/1.png", "cat/1.png")
    Path("set/bee").mkdir()
    assert rows_of(read("set"))["label"] == [0, 2]


def test_folders_with_other_classes_are_not_joined():
    images("a/cat/1.png", "a/dog/1.png", "b/dog/1.png", "b/eel/1.png")
    with pytest.raises(ValueError, match="different classes"):
        read(["set/a", "set/b"])


def test_audio_in_a_folder_for_each_class():
    for name in ("yes/1.wav", "no/1.wav", "no/2.wav"):
        Path(name).parent.mkdir(exist_ok=True)
        need("soundfile").write(name, [0.5], 8000)
    rows = rows_of(read("."))
    assert (rows["key"], rows["label"]) == (["no/1.wav", "no/2.wav", "yes/1.wav"], [0, 0, 1])


def test_the_output_of_img2dataset():
    expected = write("shards")
    images("00000/0.png", "00001/1.png")
    for shard in (*(f"shards/shard-{n}" for n in range(3)), "set/00000", "set/00001"):
        need("pandas").DataFrame({"status": ["failed"]}).to_parquet(f"{shard}.parquet")
        Path(f"{shard}_stats.json").write_text("{}")
    for path in Path("set").glob("*/*.png"):
        path.with_suffix(".txt").write_text(f"number {path.stem}")
    assert rows_of(read("shards")) == expected
    assert rows_of(read("set")) == {"image": [1, 2], "txt": ["number 0", "number 1"]}


def test_a_folder_of_mosaic():
    make("index.json", "shard.00000.mds")
    with pytest.raises(ValueError, match="Mosaic's MDS"):
        read("set")


@pytest.mark.parametrize("count", [1, 2, 40])
def test_arrays_of_two_splits_are_not_joined(count):
    for name in ("val_shard_0", *(f"train_shard_{n}" for n in range(count))):
        np.save(f"{name}.npy", [len(name) < 12])
    with pytest.raises(ValueError, match="splits 'train', 'val'"):
        read(".")
    assert list(rows_of(read("*train*")).values()) == [[False] * count]
