"""`io.read` on each format."""

import gzip
import os
import pickle
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import batchloom as bl
from batchloom.io import read
from sample_files import ARRAYS, IDS, NAMES, TOKENS, WRITERS, X, need, rows_of, write

pytestmark = pytest.mark.usefixtures("in_empty_folder")


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_its_rows(name):
    expected = write(name)
    assert rows_of(read(name)) == expected
    chosen = list(expected)[::-1][:2]
    assert list(rows_of(read(Path(name), columns=chosen)).items()) == [
        (each, expected[each]) for each in chosen
    ]
    with pytest.raises(ValueError, match=f"no.* 'other'.*{chosen[0]}"):
        read(name, columns=["other"])


@pytest.mark.parametrize(
    "name", ["plain.npz", "arrays.safetensors", "tensors.pt", "records.parquet", "records.jsonl"]
)
def test_the_first_bytes_tell_the_format(name):
    expected = write(name)
    assert rows_of(read(Path(name).rename("data"))) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="only there does a private map show changes")
@pytest.mark.parametrize(
    "name", ["plain.npz", "arrays.safetensors", "tensors.pt", "file.arrow", "stream.arrow"]
)
def test_a_file_is_mapped_and_not_copied(name):
    write(name)
    columns = read(name, columns=["id"])
    with Path(name).open("r+b") as file:
        file.seek(file.read().index(np.int64(IDS[0]).tobytes()))
        file.write(np.int64(99).tobytes())
    if not name.endswith(".arrow"):  # our own columns refuse to give the row
        assert int(columns["id"][0]) == 99
    with pytest.raises(OSError, match=f"{name}: it has been cut or written to"):
        rows_of(columns)


@pytest.mark.parametrize(
    "name",
    [
        *["x.npy", "plain.npz", "packed.npz", "x.npz", "arrays.safetensors", "tensors.pt"],
        *["records.parquet", "file.arrow", "stream.arrow", "table.csv.gz", "records.json"],
    ],
)
def test_a_file_that_is_cut_short_is_refused_by_name(name):
    write(name)
    os.truncate(name, Path(name).stat().st_size - 20)
    with pytest.raises((OSError, ValueError), match=name):
        read(name)


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [
        ("records.parquet", "pyarrow.parquet", "arrow"),
        ("table.csv", "pyarrow.csv", "arrow"),
        ("arrays.safetensors", "safetensors", "safetensors"),
        ("tensors.pt", "torch", "torch"),
        ("hugging-face", "datasets", "datasets"),
        ("sounds", "soundfile", "audio"),
        ("x.npz", "scipy.sparse", "sparse"),
    ],
)
def test_a_missing_library_is_named_with_its_extra(name, module, extra, monkeypatch):
    write(name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"\[{extra}\]"):
        read(name)


def test_columns_choose_among_arrays_of_unequal_length(caplog):
    np.savez("split.npz", x_train=X, y_train=IDS, x_test=X[:1], version=2)
    with pytest.raises(ValueError, match=r"3 in 'x_train', 'y_train'; 1 in 'x_test'.*columns="):
        read("split.npz")
    assert rows_of(read("split.npz", columns=["x_test", "version"])) == {"x_test": X[:1]}
    assert "single values are left out: 'version'" in caplog.text


@pytest.mark.parametrize(
    ("columns", "error"), [("x", TypeError), ([], ValueError), ([0], ValueError)]
)
def test_bad_columns(columns, error):
    write("plain.npz")
    with pytest.raises(error, match="column"):
        read("plain.npz", columns=columns)


def test_files_with_the_same_columns_lie_end_to_end_as_parts():
    write("plain.npz")
    write("packed.npz")
    columns = read(["plain.npz", "packed.npz"])
    assert rows_of(columns) == {name: rows * 2 for name, rows in ARRAYS.items()}
    (batch,) = bl.Loader(columns, bl.Mixture(3, [0, 1], num_samples=3), index=True)
    assert sorted(batch["index"]) == [3, 4, 5]


def test_files_with_other_columns_lie_side_by_side():
    expected = write("x.npy") | write("records.jsonl")
    assert rows_of(read(["x.npy", "records.jsonl"])) == expected
    write("plain.npz")
    with pytest.raises(ValueError, match=r"several files have 'x', but not all.*each by itself"):
        read(["x.npy", "plain.npz"])


def test_text_files_end_to_end_share_the_type_of_each_column():
    Path("a.csv").write_text("price,code\n1,12\n")
    Path("b.csv").write_text("price,code\n2.5,007\n")
    assert rows_of(read(["a.csv", "b.csv"])) == {"price": [1, 2.5], "code": ["12", "007"]}
    Path("a.jsonl").write_text('{"price": 1, "ids": []}\n')
    Path("b.jsonl").write_text('{"price": 2.5, "ids": [0.5]}\n')
    assert rows_of(read(["a.jsonl", "b.jsonl"])) == {"price": [1, 2.5], "ids": [[], [0.5]]}


def test_a_pipe():
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as pipe:
        pipe.write(b"a,b\n3,5\n")
    with os.fdopen(reading, "rb"):
        assert rows_of(read(f"/dev/fd/{reading}")) == {"a": [3], "b": [5]}


def test_the_usual_contents_of_a_torch_file():
    torch = need("torch")
    x, ids = torch.tensor(X), torch.tensor(IDS)
    for saved, expected in [
        (x, {"data": X}),
        ((x, ids), {"0": X, "1": IDS}),
        (list(zip(x, IDS, strict=True)), {"0": X, "1": IDS}),
        ([{"tokens": torch.tensor(each)} for each in TOKENS], {"tokens": TOKENS}),
        ({"train": {"x": x.requires_grad_(), "id": IDS}}, {"train.x": X, "train.id": IDS}),
    ]:
        torch.save(saved, "new.pt")
        assert rows_of(read(Path("new.pt").replace("data.pt"))) == expected


def test_bfloat16_stays_bfloat16():
    torch = need("torch")
    x = torch.tensor(X).bfloat16()
    need("safetensors.torch").save_file({"x": x}, "x.safetensors")
    (batch,) = bl.Loader(read("x.safetensors"), bl.Sequential(3), to="torch")
    assert (batch["x"].dtype, batch["x"].tolist()) == (torch.bfloat16, X)


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_no_code_in_a_file_runs():
    need("torch").save({"x": MakesAFolder()}, "a.pt")
    np.save("a.npy", np.array([MakesAFolder()]))
    np.savez("a.npz", x=np.array([MakesAFolder()]))
    Path("a.pkl").write_bytes(pickle.dumps(MakesAFolder()))
    for name in ("a.pt", "a.npy", "a.npz", "a.pkl"):
        with pytest.raises((OSError, ValueError), match=name):
            read(name)
    assert not Path("ran").exists()


def test_arrow_types_that_no_array_holds(caplog):
    arrow = need("pyarrow")
    table = {
        "meta": [{"id": each, "words": ["a"]} for each in IDS],
        "name": [*NAMES[:2], None],
        "score": [0.5, None, 1],
        "id": [2**62 + 1, None, 1],
    }
    need("pyarrow.parquet").write_table(arrow.table(table), "a.parquet")
    assert rows_of(read("a.parquet", columns=["id"])) == {"id": table["id"]}
    rows = rows_of(read("a.parquet", columns=["meta", "name", "score"]))
    np.testing.assert_array_equal(rows.pop("score"), [0.5, np.nan, 1])
    assert rows == {"meta.id": IDS, "meta.words": [["a"]] * 3, "name": table["name"]}
    assert "'score' has NaN for missing values" in caplog.text
    assert rows_of(read("a.parquet", columns=["meta.id"])) == {"meta.id": IDS}


def test_what_only_pandas_knows_of_a_parquet_file_is_reported(caplog):
    pandas = need("pandas")
    frame = {
        "month": pandas.period_range("2020-01", periods=2, freq="M"),
        "at": pandas.date_range("2020-01-01", periods=2, tz="Asia/Tokyo"),
    }
    pandas.DataFrame(frame, index=pandas.RangeIndex(100, 102)).to_parquet("a.parquet")
    read("a.parquet")
    for note in (
        "counts from 100, is left out",
        "period[M] from 1970",
        "'at' has its times in UTC",
    ):
        assert note in caplog.text


def test_a_path_may_begin_at_home(monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    bl.save("~/set", {"id": IDS})
    assert rows_of(bl.load("~/set")) == rows_of(read("set")) == {"id": IDS}
    assert write("corpus") == rows_of(bl.io.read_megatron("~/corpus"))
    assert write("sounds")["audio"] == rows_of(bl.io.read_audio("~/sounds"))["audio"]


def test_a_hugging_face_folder_of_splits_names_them():
    datasets = need("datasets")
    train = datasets.Dataset.from_dict({"id": IDS}).select([2, 0])
    datasets.DatasetDict(train=train, test=train).save_to_disk("set")
    with pytest.raises(ValueError, match="splits 'test', 'train'; give the folder of one"):
        read("set")
    assert rows_of(read("set/train")) == {"id": [IDS[2], IDS[0]]}


def _zipped(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.csv", "1\n")


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"\x89HDF\r\n", "is an HDF5 file"),
        (b"SQLite format 3\0", "is an SQLite database"),
        (b"\xff\xd8\xff\xe0", "one image; give the folder"),
        (bytes(range(64)), "neither text nor"),
        (gzip.compress(b"\x93NUMPY\1\0", mtime=0), "its name does not say so; give it the suffix"),
        (b"Dear all,\nthis is a letter.\nYours\nme\n", "no usual separator"),
        (_zipped, "its name does not say so"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d\nsize 12\n", "Git LFS"),
        (Path.mkdir, "It holds nothing"),
        (Path.touch, "empty"),
    ],
)
def test_what_is_no_data_set_is_told_what_it_is(contents, message):
    contents(Path("thing")) if callable(contents) else Path("thing").write_bytes(contents)
    with pytest.raises(ValueError, match=f"thing.*{message}"):
        read("thing")


def test_a_npy_file_that_python_2_wrote():
    np.save("old.npy", np.ones((2, 3)))
    Path("old.npy").write_bytes(Path("old.npy").read_bytes().replace(b"(2, 3), }", b"(2L, 3L)}"))
    assert read("old.npy")["old"].tolist() == [[1, 1, 1]] * 2
