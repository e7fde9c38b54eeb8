"""Each limit of docs/guide/files.md: what lies within it is read, and what is past it refused."""

import gzip
import json
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

from batchloom.io import _text, read
from sample_files import need, rows_of

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def test_a_line():
    Path("a.csv").write_text("a,b\n" + "1," * (2**25 + 1))
    with pytest.raises(ValueError, match="line 2 is longer than the limit of 67,108,864"):
        read("a.csv")


def test_a_cell():
    Path("a.csv").write_text(f"a,b\n1,{'x' * 2**24}\n")
    assert len(rows_of(read("a.csv"))["b"][0]) == 2**24
    Path("a.csv").write_text(f"a,b\n1,{'x' * (2**24 + 1)}\n")
    with pytest.raises(ValueError, match="a cell is longer than the limit of 16,777,216"):
        read("a.csv")


def test_columns():
    Path("a.csv").write_text("1," * 2**17 + "1\n")
    Path("a.jsonl").write_text(json.dumps(dict.fromkeys(range(2**17 + 1))))
    for name in ("a.csv", "a.jsonl"):
        with pytest.raises(ValueError, match="more than the limit of 131,072"):
            read(name)


def test_rows_that_share_few_keys():
    Path("a.jsonl").write_text("".join(f'{{"id": 1, "word {n}": 1}}\n' for n in range(5000)))
    with pytest.raises(ValueError, match=r"share so few of their 5,001 keys.*columns="):
        read("a.jsonl")
    assert rows_of(read("a.jsonl", columns=["id"])) == {"id": [1] * 5000}


@pytest.mark.parametrize("depth", [100, 101, 100_000])
def test_nesting(depth):
    Path("a.jsonl").write_text('{"a":' * depth + '"[[[["' + "}" * depth)
    if depth == 100:
        assert rows_of(read("a.jsonl")) == {".".join("a" * 100): ["[[[["]}
    else:
        with pytest.raises(ValueError, match="nests deeper than the limit of 100"):
            read("a.jsonl")


def test_a_torch_file_that_holds_itself():
    saved = {}
    saved["again"] = saved
    need("torch").save(saved, "a.pt")
    with pytest.raises(ValueError, match="nests deeper than the limit of 100"):
        read("a.pt")


def test_the_unpacked_size():
    Path("a.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 2**18) * 257)
    with pytest.raises(OSError, match="unpacks to more than 268,435,456 bytes"):
        read("a.csv.gz")


def test_a_file_past_that_limit_is_read_once_it_is_unpacked(monkeypatch):
    monkeypatch.setattr(_text, "MAX_UNPACKED", 1000)
    Path("a.csv.gz").write_bytes(gzip.compress(b"7,7\n" * 20_000))
    with pytest.raises(OSError, match="unpack it first"):
        read("a.csv.gz")
    with gzip.open("a.csv.gz") as packed, Path("a.csv").open("wb") as plain:
        shutil.copyfileobj(packed, plain)
    assert len(read("a.csv")["1"]) == 20_000


def test_a_header_that_promises_more_than_the_file_has():
    np.save("a.npy", np.zeros(1_000_000, np.uint8))
    data = Path("a.npy").read_bytes()
    Path("a.npy").write_bytes(data.replace(b"(1000000,), }      ", b"(1000000000000,), }"))
    Path("a.safetensors").write_bytes(struct.pack("<Q", 2**31) + b"{}")
    with pytest.raises(OSError, match=r"cannot read a\.npy"):
        read("a.npy")
    need("safetensors")
    with pytest.raises(OSError, match=r"cannot read a\.safetensors"):
        read("a.safetensors")
