"""Each test provokes an error of a reader that gives advice, and then follows the advice."""

import gzip
import json
import os
import pickle
import shutil
import zipfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import batchloom as bl
from batchloom.cli import main
from batchloom.io import read, read_audio
from batchloom.io._formats import json as values
from sample_files import ARRAYS, IDS, RECORDS, SOUNDS, X, need, rows_of, write

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def refused(path, advice):
    with pytest.raises((OSError, TypeError, ValueError)) as caught:
        read(path)
    assert advice in str(caught.value)


@pytest.fixture
def little_memory(monkeypatch):
    real = os.sysconf
    pages = {"SC_PHYS_PAGES": 2**20 // real("SC_PAGE_SIZE")}
    monkeypatch.setattr(os, "sysconf", lambda name: pages.get(name) or real(name))


@pytest.mark.usefixtures("little_memory")
@pytest.mark.parametrize("name", ["a.npz", "a.parquet", "a.feather"])
def test_a_file_that_unpacks_to_more_than_memory(name):
    column = np.arange(300_000)
    if name == "a.npz":
        np.savez_compressed(name, x=column)
    else:
        getattr(need("pandas").DataFrame({"x": column}), f"to_{name[2:]}")(name)
    refused(name, "`batchloom convert` makes a data set that is mapped")
    assert main(["convert", name, "out"]) == 0
    np.testing.assert_array_equal(read("out")["x"], column)


@pytest.mark.usefixtures("little_memory")
def test_timing_an_array_that_is_larger_than_memory(capsys):
    np.save("a.npy", np.zeros((300, 1000)))
    assert main(["bench", "a.npy"]) == 2
    assert "pass --mmap" in capsys.readouterr().err
    assert main(["bench", "a.npy", "--mmap", "--seconds", "0.01"]) == 0


def test_archives_that_cannot_be_mapped():
    write("x.npy")
    Path("x.npy.gz").write_bytes(gzip.compress(Path("x.npy").read_bytes()))
    refused("x.npy.gz", "unpack it first")
    Path("x.npy").write_bytes(gzip.decompress(Path("x.npy.gz").read_bytes()))
    assert rows_of(read("x.npy")) == {"x": X}

    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("a.csv", "n\n1\n")
        archive.writestr("b.csv", "n\n2\n")
    refused("a.zip", "unpack it first")
    shutil.unpack_archive("a.zip", "a")
    assert rows_of(read("a")) == {"n": [1, 2]}


def test_files_that_are_not_one_data_set():
    write("plain.npz")
    write("records.jsonl")
    refused(".", "name the files or the folder to read")
    refused(["plain.npz", "records.jsonl"], "read each by itself")
    assert [rows_of(read(name)) for name in ("plain.npz", "records.jsonl")] == [ARRAYS, RECORDS]


def test_one_image():
    expected = write("photos")
    refused("photos/dog/1.png", "give the folder that holds it")
    assert rows_of(read("photos/dog")) == {"image": expected["image"][2:]}


def test_files_that_could_run_code():
    saved = {"x": Fraction(1, 3)}
    Path("a.pkl").write_bytes(pickle.dumps(saved))
    refused("a.pkl", "use pickle.load")
    with Path("a.pkl").open("rb") as file:
        assert pickle.load(file) == saved

    np.save("a.npy", np.array([saved]))
    refused("a.npy", "use numpy.load(..., allow_pickle=True)")
    assert np.load("a.npy", allow_pickle=True).tolist() == [saved]

    need("torch").save(saved, "a.pt")
    refused("a.pt", "use torch.load(..., weights_only=False)")
    assert need("torch").load("a.pt", weights_only=False) == saved


def test_raw_tokens():
    np.arange(300, dtype=np.uint16).tofile("tokens.bin")
    refused("tokens.bin", "map raw tokens with numpy.memmap")
    assert rows_of({"x": np.memmap("tokens.bin", np.uint16)}) == {"x": list(range(300))}


def test_text_with_the_name_of_an_array():
    Path("x.npy").write_text("1,2\n")
    refused("x.npy", "write one with numpy.save")
    np.save("x.npy", X)
    assert rows_of(read("x.npy")) == {"x": X}


def test_a_compressed_file_without_its_suffix():
    Path("a.csv").write_bytes(gzip.compress(b"n\n1\n"))
    refused("a.csv", "give it the suffix .gz")
    assert rows_of(read(Path("a.csv").rename("a.csv.gz"))) == {"n": [1]}


def test_two_columns_of_one_name():
    arrow = need("pyarrow")
    for names in (["a", "a"], ["a", "b"]):
        Path("a.csv").write_text(",".join(names) + "\n1,2\n")
        need("pyarrow.parquet").write_table(arrow.table([[1], [2]], names=names), "a.parquet")
        for path in ("a.csv", "a.parquet"):
            if names[1] == "a":
                refused(path, "rename one")
            else:
                assert rows_of(read(path)) == {"a": [1], "b": [2]}


def test_an_unusual_separator():
    Path("a.txt").write_text("a~b\nx~1\ny~2\n")
    refused("a.txt", "or in a command --separator")
    assert main(["convert", "a.txt", "out", "--separator", "~"]) == 0
    assert rows_of(read("out")) == {"a": ["x", "y"], "b": [1, 2]}


def test_one_object_that_is_too_long(monkeypatch):
    monkeypatch.setattr(values, "MAX_JSON_VALUE", 1000)
    monkeypatch.setattr(values, "_BLOCK", 100)
    records = [{"n": number} for number in range(1000)]
    Path("a.json").write_text(json.dumps({"data": records}))
    refused("a.json", "longer than the limit of 1,000 characters; write its rows as JSON Lines")
    Path("a.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert rows_of(read("a.jsonl")) == {"n": list(range(1000))}


def test_a_column_that_cannot_be_saved(capsys):
    table = need("pyarrow").table({"id": IDS, "blobs": [[b"a"], [], [b"b"]]})
    need("pyarrow.parquet").write_table(table, "a.parquet")
    assert main(["convert", "a.parquet", "out"]) == 2
    assert "leave it out with --columns" in capsys.readouterr().err
    assert main(["convert", "a.parquet", "out", "--columns", "id"]) == 0
    assert rows_of(read("out")) == {"id": IDS}


def test_a_command_in_a_list_of_audio():
    write("sounds")
    Path("wav.scp").write_text("b flac -d -c sounds/b.flac |\n")
    refused("wav.scp", "give its path after the key")
    Path("wav.scp").write_text("b sounds/b.flac\n")
    assert rows_of(read_audio("wav.scp"))["audio"] == SOUNDS[1:2]


def test_chunks_that_are_stored_in_different_dtypes():
    chunks = [bl.Cast(np.array([1], dtype), "f4") for dtype in ("u1", "i2")]
    with pytest.raises(ValueError, match="convert one of them, or make them parts of a Concat"):
        bl.save("set", ({"x": chunk} for chunk in chunks))
    bl.save("parts", {"x": bl.Concat(chunks)})
    bl.save("alike", ({"x": x} for x in [bl.Cast(np.array([1], "i2"), "f4"), chunks[1]]))
    assert rows_of(read("parts")) == rows_of(read("alike")) == {"x": [1, 1]}
